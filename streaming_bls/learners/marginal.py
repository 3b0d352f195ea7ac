"""`marginal`: raise the total probability of the outputs that agree with the feedback.

Any feedback becomes evidence about each token. At every state that the posterior passes through,
the gradient is the policy's distribution over actions minus the posterior's.
"""

from collections.abc import Sequence

import numpy as np

from streaming_bls.compiled import inner, kernel
from streaming_bls.events.decision import Judged
from streaming_bls.learners.imitation import SKIP_BELOW
from streaming_bls.learners.lesson import Lesson, audit, is_audited, update_policy
from streaming_bls.learners.search import SearchLearner, TUNE
from streaming_bls.policies.posterior import (
    NO_EDGE,
    Lattice,
    build_lattice,
    new_lattice,
    outlook,
    weigh_actions,
)
from streaming_bls.policies.search import most_steps
from streaming_bls.tasks.evidence import Evidence, at_face_value

TUNE.update(beam=8, threshold=1e-3, certain=25.0)


class Marginal(SearchLearner):
    feedback_kinds = ("marks", "loss", "corrections")
    family = "softmax"
    breadth = 32

    def study(self, lesson: Lesson, events: Sequence[Judged]) -> None:
        steps = most_steps(lesson.search.system, lesson.search.words)
        lattice = new_lattice(steps, len(lesson.scorer.scores), TUNE["beam"], TUNE["threshold"])
        evidence = at_face_value(lesson.marks)
        evidence.weights[:] *= TUNE["certain"]
        _study(lesson, evidence, lattice)


@kernel
def _study(lesson: Lesson, evidence: Evidence, lattice: Lattice) -> None:
    search, starts = lesson.search, lesson.search.words.starts
    for sentence in range(len(starts) - 1):
        if is_audited(lesson, sentence):
            audit(lesson, sentence, 0.0)
        search.system.prepare(evidence, starts[sentence], starts[sentence + 1])
        for node in range(build_lattice(search, lesson.scorer, evidence, sentence, lattice)):
            if _disagreement(lattice, node) > SKIP_BELOW:
                _move_to_posterior(lesson, evidence, lattice, node)


@inner
def _disagreement(lattice: Lattice, node: int) -> float:
    """How much probability the evidence moves at a node, at most."""
    here = lattice.nodes[node]
    moved, index = 1 - here.agreement, here.last_edge
    while index != NO_EDGE:
        edge = lattice.edges[index]
        moved += edge.share * abs(outlook(lattice, edge.target) / here.future - 1) / 2
        index = edge.previous
    return here.mass * moved


@inner
def _move_to_posterior(lesson: Lesson, evidence: Evidence, lattice: Lattice, node: int) -> None:
    here, gradient, posterior = lattice.nodes[node], lattice.policy, lattice.posterior
    weigh_actions(lesson.search, lesson.scorer, evidence, node, lattice)
    index = here.last_edge
    while index != NO_EDGE:
        edge = lattice.edges[index]
        posterior[edge.action] *= min(outlook(lattice, edge.target) / here.future, 1e30)
        index = edge.previous
    mass = np.float32(0)
    for action in range(len(posterior)):
        mass += posterior[action]
    for action in range(len(posterior)):
        gradient[action] = here.mass * (gradient[action] - posterior[action] / mass)
    update_policy(lesson, node, gradient)
