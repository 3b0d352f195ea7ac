"""Learning from an oracle along the policy's own path: DAgger (Ross et al. 2011), online."""

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined, inner, kernel
from streaming_bls.learners.lesson import Lesson, audit, is_audited, update_policy
from streaming_bls.policies.search import begin, score
from streaming_bls.tasks.evidence import Evidence
from streaming_bls.weights.rows import Row, best_action, softmax

SKIP_BELOW = 0.01  # A state where the policy is this close to its target is not worth an update.


@kernel
def imitate_all(
    lesson: Lesson,
    evidence: Evidence,
    order: NDArray[np.int64],
    calibrating: bool,
    margin: float,
    own_path: bool,
) -> None:
    rows = np.empty((3, len(lesson.scorer.scores)), np.float32)
    for sentence in order:
        if calibrating and is_audited(lesson, sentence):
            audit(lesson, sentence, 0.0)
        imitate(lesson, evidence, sentence, rows, margin, own_path)


@inner
def imitate(
    lesson: Lesson,
    evidence: Evidence,
    sentence: int,
    rows: NDArray[np.float32],
    margin: float,
    own_path: bool,
) -> None:
    """At each state that the policy reaches, raise the probability of the cheapest actions."""
    search, scorer, system = lesson.search, lesson.scorer, lesson.search.system
    cheapest, gradient, target = rows[0], rows[1], rows[2]
    system.prepare(evidence, search.words.starts[sentence], search.words.starts[sentence + 1])
    for step in range(begin(search, sentence)):
        mask = system.masks[system.legal(search.states, step)]
        score(search, scorer, step)
        action = best_action(scorer.scores, mask)
        system.costs(search.states, step, evidence, cheapest)
        keep_cheapest(cheapest, mask)
        if not own_path:
            action = best_action(scorer.scores, cheapest)
        softmax(scorer.scores, cheapest, 1.0, target)
        for other in range(len(mask)):
            scorer.scores[other] -= margin * cheapest[other]
        softmax(scorer.scores, mask, 1.0, gradient)
        distance = np.float32(0)
        for other in range(len(mask)):
            gradient[other] -= target[other]
            distance += abs(gradient[other])
        if distance > 2 * SKIP_BELOW:
            update_policy(lesson, step, gradient)
        system.apply(search.states, step, action, step + 1)


@inlined
def keep_cheapest(costs: Row, mask: Row) -> None:
    """Turn a row of costs into the mask of the legal actions that cost least."""
    least = np.inf
    for action in range(len(mask)):
        if mask[action]:
            least = min(least, costs[action])
    for action in range(len(mask)):
        costs[action] = mask[action] * (costs[action] <= least)
