"""`marginal`: raise the total probability of the outputs that agree with the feedback.

Any feedback becomes evidence about each token. At every state that the posterior passes through,
the gradient is the policy's distribution over actions minus the posterior's.
"""

from collections.abc import Sequence

import numpy as np

from streaming_bls.compiled import inlined, inner, kernel
from streaming_bls.events.decision import Judged
from streaming_bls.learners.discovery import TRIAL_BITS, count_trials, favour_untried
from streaming_bls.learners.lesson import (
    SKIP_BELOW,
    Lesson,
    audit,
    is_audited,
    update_lexicon,
    update_policy,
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
from streaming_bls.learners.search import SearchLearner
from streaming_bls.policies.posterior import (
    NO_EDGE,
    Lattice,
    build_lattice,
    new_lattice,
    outlook,
    weigh_actions,
)
from streaming_bls.spec import Spec
from streaming_bls.tasks.evidence import Evidence, new_evidence
from streaming_bls.weights.state import State
from streaming_bls.weights.table import Table, new_table

_BEAM = 8
_PRUNE_BELOW = 1e-3


class Marginal(SearchLearner):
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

    def study(self, lesson: Lesson, events: Sequence[Judged]) -> None:
        losses = [
            (NO_LOSS, 0.0)
            if feedback.judges_tokens
            else (feedback.loss, self.task.loss_per_error(decision.output))
            for decision, feedback in events
        ]
        ratings = Ratings(np.array(losses, float), READINGS[self.spec.task], self.histograms)
        _study(lesson, ratings, self.tallies, self.trials, self.breadth, _PRUNE_BELOW)


@kernel
def _study(
    lesson: Lesson, ratings: Ratings, tallies: Tallies, trials: Table, beam: int, threshold: float
) -> None:
    search, starts, named = lesson.search, lesson.search.words.starts, lesson.marks.named
    steps = len(search.states) // beam
    lattice = new_lattice(steps, len(lesson.scorer.scores), beam, threshold)
    evidence = new_evidence(named, np.empty(len(named), np.float32))
    scratch = np.empty((4, steps))
    for sentence in range(len(starts) - 1):
        rejected = says_only_imperfect(ratings, sentence)
        if ratings.losses[sentence, 0] != NO_LOSS:
            weigh_rating(lesson, ratings, sentence, scratch, evidence)
        else:
            if is_audited(lesson, sentence):
                audit(lesson, sentence, flip_rate(tallies))
                tally(lesson, sentence, tallies)
            weigh_marks(lesson, sentence, flip_rate(tallies), evidence)
        _learn_sentence(lesson, evidence, sentence, rejected, lattice, trials)


@inner
def _learn_sentence(
    lesson: Lesson,
    evidence: Evidence,
    sentence: int,
    rejected: bool,
    lattice: Lattice,
    trials: Table,
) -> None:
    search, starts = lesson.search, lesson.search.words.starts
    if rejected:
        for token in range(starts[sentence], starts[sentence + 1]):
            evidence.weights[token] = CERTAIN
    search.system.prepare(evidence, starts[sentence], starts[sentence + 1])
    nodes = build_lattice(search, lesson.scorer, evidence, sentence, lattice)
    # With P the probability of the output, the gradient of log(1 - P) is that of log P, times this.
    scale = -_odds(lattice, nodes) if rejected else 1.0
    for node in range(nodes):
        # Among many untried labels, crossing out the best moves little, and still matters.
        enough = min(SKIP_BELOW, lattice.nodes[node].favourite / 2)
        if abs(scale) * _disagreement(lattice, node) > enough:
            _move_to_posterior(lesson, evidence, lattice, node, scale, trials)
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
    lesson: Lesson, evidence: Evidence, lattice: Lattice, node: int, scale: float, trials: Table
) -> None:
    here, gradient, posterior = lattice.nodes[node], lattice.policy, lattice.posterior
    weigh_actions(lesson.search, lesson.scorer, evidence, node, lattice)
    index = here.last_edge
    while index != NO_EDGE:
        edge = lattice.edges[index]
        posterior[edge.action] *= min(outlook(lattice, edge.target) / here.future, 1e30)
        index = edge.previous
    if len(trials.flags):
        favour_untried(lesson.search, trials, evidence, node, posterior)
    total = np.float32(0)
    for action in range(len(posterior)):
        total += posterior[action]
    mass, share = np.float32(scale * here.mass), np.float32(1 / total)
    for action in range(len(posterior)):
        gradient[action] = mass * (gradient[action] - share * posterior[action])
    update_policy(lesson, node, gradient)
