"""`marginal`: raise the total probability of the outputs that agree with the feedback.

Any feedback becomes evidence about each token. At every state that the posterior passes through,
the gradient is the policy's distribution over actions minus the posterior's.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import int64
from numpy.typing import NDArray

from streaming_bls.compiled import inlined, kernel
from streaming_bls.events.decision import CONFIDENCE, CONFIDENCE_STEPS, Decision, Input, Judged
from streaming_bls.events.feedback import Feedback
from streaming_bls.features.lexicon import credit_of_dissent
from streaming_bls.features.templates import POSITION
from streaming_bls.learners.bounds import (
    COUNTED_FROM,
    MEMORISED_FROM,
    UNBOUNDED,
    Balance,
    Bounds,
    bounded,
    bounds_of,
    one_sided,
    share_of,
    trust_at,
)
from streaming_bls.learners.cold_start import MANY_LABELS, gumbel_noise, temperature_after
from streaming_bls.learners.corrections import Memory, memorise
from streaming_bls.learners.discovery import TRIAL_BITS, count_trials, favour_untried
from streaming_bls.learners.misses import (
    Misses,
    count_misses,
    new_misses,
    report_rate,
    reread_gaps,
    weigh_gaps,
)
from streaming_bls.learners.noise import (
    CERTAIN,
    Tallies,
    flip_rate,
    new_tallies,
    tally,
    weigh_marks,
)
from streaming_bls.learners.ratings import (
    NO_LOSS,
    READINGS,
    Ratings,
    new_histograms,
    says_only_imperfect,
    weigh_rating,
)
from streaming_bls.learners.reviewers import Reviewers
from streaming_bls.learners.search import Explored, SearchLearner
from streaming_bls.learners.training_batch import (
    SKIP_BELOW,
    TrainingBatch,
    calibrate_by_marks,
    is_audited,
    update_lexicon,
    update_policy_by,
)
from streaming_bls.policies.calibration import confidence
from streaming_bls.policies.posterior import (
    NO_EDGE,
    Lattice,
    build_lattice,
    new_lattice,
    outlook,
    weigh_actions,
)
from streaming_bls.policies.rollout import best_derivations, roll_out
from streaming_bls.spec import Spec
from streaming_bls.tasks.documents import SentenceFeedback
from streaming_bls.tasks.evidence import RIGHT, UNKNOWN_VALUE, Evidence, new_evidence
from streaming_bls.weights.random import Random
from streaming_bls.weights.rows import Row
from streaming_bls.weights.state import State
from streaming_bls.weights.table import Table, new_table

_BEAM = 8
_PRUNE_BELOW = 1e-3
_SETTLED_BELIEF = 1 - SKIP_BELOW / 2
_HISTORY = 2  # The labels that a state remembers.


class Users(NamedTuple):
    """What is known of those who judged a batch."""

    guarded: bool  # Whether the safeguards are on.
    shares: NDArray[np.float64]  # For each sentence, the most of its weight that it may have.
    one_sided: NDArray[np.bool_]
    shown: Row  # The confidence that each token was shown with.
    tallies: Tallies
    misses: Misses
    balance: Balance


class Marginal(SearchLearner):
    """Learns from marks, corrections or a loss. Once it knows anything, it shows its best output.

    >>> from streaming_bls import Model
    >>> model = Model.train(task="tag", labels=["NOUN", "VERB"], learner="marginal")
    >>> model.learn(model.predict(["bark"]), wrong=[0])
    >>> model.predict(["bark"], learn=False).labels
    ['VERB']
    """

    feedback_kinds = ("marks", "loss", "corrections")
    family = "softmax"
    breadth = _BEAM

    def __init__(self, spec: Spec, state: State) -> None:
        super().__init__(spec, state)
        self.tallies = new_tallies(state)
        self.histograms = state.array("ratings", new_histograms(), served=False)
        self.misses = state.array("misses", new_misses(), served=False)
        self.balance = state.array("balance", np.zeros(2), served=False)
        self.cold = state.array("cold", np.zeros(1), served=True)  # The temperature of its guesses.
        self.reviewers = Reviewers(state)
        self.trials = new_table(0, 0, 0)
        if self.task.labels_words:
            rows, width = 1 << min(self.bits, TRIAL_BITS), 2 * self.policy.values.shape[1]
            self.trials = state.table("trials", rows, width, served=False)

    @classmethod
    def defaults(cls, spec: Spec) -> dict[str, Any]:
        return super().defaults(spec) | {"safeguards": True}

    def begin_stream(self) -> None:
        is_blank = self.spec.base is None and not self.policy.flags.any()
        if is_blank and self.spec.task == "tag" and len(self.spec.labels) >= MANY_LABELS:
            self.cold[0] = temperature_after(0)

    def explore_sentences(self, inputs: Sequence[Input], random: Random) -> Explored:
        if not self.cold[0] or self.spec.settings.epsilon:
            return super().explore_sentences(inputs, random)
        search, values = self.answering(inputs), self.policy.values
        noise = gumbel_noise(search.words.starts[-1], values.shape[1], self.cold[0], random)
        search = search._replace(base=search.base._replace(given=True, of_labels=noise))
        played = best_derivations(search, values, self.sharpness)
        return [(output, None) for output in self.outputs(search.words, played)]

    def share_of(self, decision: Decision, feedback: Feedback) -> float:
        if not self.spec.settings.safeguards:
            return 1.0
        event = [(decision, feedback)]
        return share_of(self.task.marks(event), _confidences(event))

    def distrusted_reviewers(self) -> list[str]:
        return self.reviewers.distrusted()

    def study(self, batch: TrainingBatch, events: Sequence[Judged]) -> None:
        shown, starts = _confidences(events), batch.search.words.starts
        losses, shares = np.full((len(events), 2), NO_LOSS, float), np.ones(len(events))
        partial, guarded = np.zeros(len(events), bool), bool(self.spec.settings.safeguards)
        for at, (decision, feedback) in enumerate(events):
            if not feedback.judges_tokens:
                losses[at] = feedback.loss, self.task.loss_per_error(decision.output)
            if type(feedback) is SentenceFeedback:
                shares[at] = feedback.share
            if feedback.complete is False or feedback.part is not None:
                partial[at] = feedback.right is feedback.confirm is feedback.reviewed is None
            if feedback.reviewer is not None and guarded:
                own, number = slice(starts[at], starts[at + 1]), batch.earlier_events + at
                verdicts = batch.marks.verdicts[own]
                shares[at] *= self.reviewers.believes(
                    feedback.reviewer, verdicts, shown[own], number
                )
        ratings = Ratings(losses, READINGS[self.spec.task], self.histograms)
        users = Users(guarded, shares, partial, shown, self.tallies, self.misses, self.balance)
        _study(batch, ratings, users, self.trials, self.corrections)
        if self.cold[0]:
            self.cold[0] = temperature_after(batch.earlier_events + len(events))


def _confidences(events: Sequence[Judged]) -> Row:
    """What each token was shown with. Another system's output has none."""
    found = []
    for decision, _ in events:
        packed, size = decision.output.packed_confidence, 2 * len(decision.input.tokens)
        found.append(packed if len(packed) == size else bytes(size))
    return np.frombuffer(b"".join(found), CONFIDENCE) / np.float32(CONFIDENCE_STEPS)


@kernel
def _study(
    batch: TrainingBatch, ratings: Ratings, users: Users, trials: Table, corrections: Memory
) -> None:
    search, marks, starts = batch.search, batch.marks, batch.search.words.starts
    steps = len(search.states) // _BEAM
    lattice = new_lattice(steps, len(batch.scorer.scores), _BEAM, _PRUNE_BELOW)
    evidence = new_evidence(marks.named, np.empty(len(marks.named), np.float32))
    scratch, said = np.empty((4, steps)), marks.verdicts.copy()
    for sentence, most in enumerate(users.shares):
        if not most:
            continue
        first, end = starts[sentence], starts[sentence + 1]
        bounds = UNBOUNDED
        if users.guarded:
            bounds = bounds_of(marks, users.shown, first, end, most)
        biased = users.one_sided[sentence] and bounds.errors > 0
        if biased:
            bounds = one_sided(bounds, marks, first, end, corrections.outside, users.balance)
        if bounds.errors and bounds.share >= MEMORISED_FROM:
            tenant = int64(search.tenants.keys[first] if len(search.tenants.keys) else 0)
            memorise(corrections, search.words, marks, search.lexicon, sentence, tenant)
        rejected = says_only_imperfect(ratings, sentence)
        if ratings.losses[sentence, 0] != NO_LOSS:
            weigh_rating(batch, ratings, sentence, scratch, evidence)
        else:
            counted = bounds.share >= COUNTED_FROM and not biased
            _weigh(batch, users, said, sentence, corrections.outside, counted, evidence)
            _settle(batch, sentence, users.shown, evidence)
        _learn_sentence(batch, evidence, sentence, rejected, lattice, trials, bounds)
        if not rejected and bounds.share >= COUNTED_FROM:
            update_lexicon(batch, evidence, sentence, users.shown[: len(said) * users.guarded])
            if len(trials.flags):
                count_trials(search, trials, evidence, sentence)


@inlined
def _weigh(
    batch: TrainingBatch,
    users: Users,
    said: NDArray[np.int8],
    sentence: int,
    outside: int,
    counted: bool,
    evidence: Evidence,
) -> None:
    """Turn a sentence's marks into evidence, by what is known of the users."""
    first, end = batch.search.words.starts[sentence], batch.search.words.starts[sentence + 1]
    audited, reported = counted and is_audited(batch, sentence), 1.0
    if audited:
        roll_out(batch.search, batch.scorer, batch.own, sentence, int64(0))
    if outside != UNKNOWN_VALUE:
        if audited and not users.shown[first]:
            _own_confidences(batch, first, end, users.shown)
        if counted:
            count_misses(batch, users.shown, first, end, outside, users.misses)
        reported = report_rate(users.misses) if users.guarded else 1.0
        reread_gaps(batch.marks, first, end, outside, reported)
    if audited:
        unseen = outside if reported < 1 else UNKNOWN_VALUE
        calibrate_by_marks(batch, sentence, flip_rate(users.tallies), unseen)
        tally(batch, sentence, users.tallies)
    weigh_marks(batch, sentence, flip_rate(users.tallies), evidence)
    if reported < 1:
        weigh_gaps(said, batch.marks, first, end, reported, evidence)


@inlined
def _own_confidences(batch: TrainingBatch, first: int, end: int, shown: Row) -> None:
    """Another system's output has no confidences, so take the policy's where it agrees."""
    for token in range(first, end):
        if batch.own.values[token] == batch.marks.shown[token]:
            shown[token] = confidence(batch.calibration, batch.own.belief[token])


@inlined
def _settle(batch: TrainingBatch, sentence: int, shown: Row, evidence: Evidence) -> None:
    """Most tokens were shown with great confidence and confirmed, and need no second look."""
    starts, sure = batch.search.words.starts, confidence(batch.calibration, _SETTLED_BELIEF)
    confirmed = _HISTORY  # After a label in doubt, the state is not the one that was shown.
    for token in range(starts[sentence], starts[sentence + 1]):
        is_right = (batch.marks.verdicts[token] == RIGHT) & (evidence.weights[token] >= CERTAIN)
        confirmed = (confirmed + 1) * is_right
        evidence.settled[token] = (confirmed > _HISTORY) & (shown[token] >= sure)


@inlined
def _learn_sentence(
    batch: TrainingBatch,
    evidence: Evidence,
    sentence: int,
    rejected: bool,
    lattice: Lattice,
    trials: Table,
    bounds: Bounds,
) -> None:
    search, starts = batch.search, batch.search.words.starts
    if rejected:
        for token in range(starts[sentence], starts[sentence + 1]):
            evidence.weights[token] = CERTAIN
    search.system.prepare(evidence, starts[sentence], starts[sentence + 1])
    nodes = build_lattice(search, batch.scorer, evidence, sentence, lattice)
    # With P the probability of the output, the gradient of log(1 - P) is that of log P, times this.
    scale = -_odds(lattice, nodes) if rejected else 1.0
    for node in range(nodes):
        # Among many untried labels, crossing out the best moves little, and still matters.
        enough = min(SKIP_BELOW, lattice.nodes[node].favourite / 2)
        if abs(scale) * _disagreement(lattice, node) > enough:
            _move_to_posterior(batch, evidence, lattice, node, scale, trials, bounds)


@inlined
def _odds(lattice: Lattice, nodes: int) -> float:
    """The policy's odds on the one output that a lattice holds."""
    probability = 1.0
    for node in lattice.nodes[:nodes]:
        probability *= node.agreement**node.mass
    return probability / (max(1 - probability, 0.0) + 1e-3)


@inlined
def _disagreement(lattice: Lattice, node: int) -> float:
    """How much probability the evidence moves at a node, at most."""
    here = lattice.nodes[node]
    moved, index = 1 - here.agreement, here.last_edge
    while index != NO_EDGE:
        edge = lattice.edges[index]
        moved += edge.share * abs(outlook(lattice, edge.target) / here.future - 1) / 2
        index = edge.previous
    return here.mass * moved


@inlined
def _move_to_posterior(
    batch: TrainingBatch,
    evidence: Evidence,
    lattice: Lattice,
    node: int,
    scale: float,
    trials: Table,
    bounds: Bounds,
) -> None:
    here, gradient, posterior = lattice.nodes[node], lattice.policy, lattice.posterior
    search, credit = batch.search, 1.0
    if len(search.lexicon.entries.flags):
        token = search.states[node, POSITION]
        credit = credit_of_dissent(
            search.lexicon, search.words.attributes[token], batch.marks.shown[token]
        )
    trust = trust_at(bounds, here.favourite, here.agreement, credit)
    weigh_actions(batch.search, batch.scorer, evidence, node, lattice)
    index = here.last_edge
    while index != NO_EDGE:
        edge = lattice.edges[index]
        posterior[edge.action] *= min(outlook(lattice, edge.target) / here.future, 1e30)
        index = edge.previous
    if len(trials.flags):
        favour_untried(batch.search, trials, evidence, node, posterior)
    total = np.float32(0)
    for action in range(len(posterior)):
        total += posterior[action]
    mass, share = np.float32(scale * here.mass * math.sqrt(trust)), np.float32(1 / total)
    for action in range(len(posterior)):
        gradient[action] = mass * (gradient[action] - share * posterior[action])
    update_policy_by(batch, node, gradient, bounded(batch.optimiser, bounds, trust))
