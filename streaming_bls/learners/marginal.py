"""`marginal`: raise the total probability of the outputs that agree with the feedback.

Any feedback becomes evidence about each token. At every state that the posterior passes through,
the gradient is the policy's distribution over actions minus the posterior's.
"""

from collections.abc import Sequence

import numpy as np

from streaming_bls.compiled import inlined, kernel
from streaming_bls.events.decision import CONFIDENCE, CONFIDENCE_STEPS, Judged
from streaming_bls.learners.discovery import TRIAL_BITS, count_trials, favour_untried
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
from streaming_bls.learners.search import SearchLearner
from streaming_bls.learners.training_batch import (
    SKIP_BELOW,
    TrainingBatch,
    audit,
    is_audited,
    update_lexicon,
    update_policy,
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
from streaming_bls.spec import Spec
from streaming_bls.tasks.evidence import RIGHT, Evidence, new_evidence
from streaming_bls.weights.rows import Row
from streaming_bls.weights.state import State
from streaming_bls.weights.table import Table, new_table

_BEAM = 8
_PRUNE_BELOW = 1e-3
_SETTLED_BELIEF = 1 - SKIP_BELOW / 2
_HISTORY = 2  # The labels that a state remembers.


class Marginal(SearchLearner):
    """Learns from marks, corrections or a loss, and shows only its best output.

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
        self.tallies = state.array("tallies", new_tallies(), served=False)
        self.histograms = state.array("ratings", new_histograms(), served=False)
        self.trials = new_table(0, 0, 0)
        if self.task.labels_words:
            rows, width = 1 << min(self.bits, TRIAL_BITS), 2 * self.policy.values.shape[1]
            self.trials = state.table("trials", rows, width, served=False)

    def study(self, batch: TrainingBatch, events: Sequence[Judged]) -> None:
        losses = np.full((len(events), 2), NO_LOSS, float)
        for at, (decision, feedback) in enumerate(events):
            if not feedback.judges_tokens:
                losses[at] = feedback.loss, self.task.loss_per_error(decision.output)
        ratings = Ratings(losses, READINGS[self.spec.task], self.histograms)
        _study(batch, ratings, _confidences(events), self.tallies, self.trials)


def _confidences(events: Sequence[Judged]) -> Row:
    """What each token was shown with. Another system's output has none."""
    found = []
    for decision, _ in events:
        packed, size = decision.output.packed_confidence, 2 * len(decision.input.tokens)
        found.append(packed if len(packed) == size else bytes(size))
    return np.frombuffer(b"".join(found), CONFIDENCE) / np.float32(CONFIDENCE_STEPS)


@kernel
def _study(
    batch: TrainingBatch, ratings: Ratings, shown: Row, tallies: Tallies, trials: Table
) -> None:
    search, starts, named = batch.search, batch.search.words.starts, batch.marks.named
    steps = len(search.states) // _BEAM
    lattice = new_lattice(steps, len(batch.scorer.scores), _BEAM, _PRUNE_BELOW)
    evidence = new_evidence(named, np.empty(len(named), np.float32))
    scratch = np.empty((4, steps))
    for sentence in range(len(starts) - 1):
        rejected = says_only_imperfect(ratings, sentence)
        if ratings.losses[sentence, 0] != NO_LOSS:
            weigh_rating(batch, ratings, sentence, scratch, evidence)
        else:
            if is_audited(batch, sentence):
                audit(batch, sentence, flip_rate(tallies))
                tally(batch, sentence, tallies)
            weigh_marks(batch, sentence, flip_rate(tallies), evidence)
            _settle(batch, sentence, shown, evidence)
        _learn_sentence(batch, evidence, sentence, rejected, lattice, trials)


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
            _move_to_posterior(batch, evidence, lattice, node, scale, trials)
    if not rejected:
        update_lexicon(search, evidence, sentence)
        if len(trials.flags):
            count_trials(search, trials, evidence, sentence)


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
) -> None:
    here, gradient, posterior = lattice.nodes[node], lattice.policy, lattice.posterior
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
    mass, share = np.float32(scale * here.mass), np.float32(1 / total)
    for action in range(len(posterior)):
        gradient[action] = mass * (gradient[action] - share * posterior[action])
    update_policy(batch, node, gradient)
