"""What a base, the team's own model, adds to the scores of a policy. These are never learned."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inner
from streaming_bls.features.templates import POSITION
from streaming_bls.tasks.evidence import Evidence
from streaming_bls.tasks.transitions import States, TransitionSystem
from streaming_bls.weights.rows import Row


class BaseScores(NamedTuple):
    """A base's view of a batch. What does not suit the task is empty."""

    given: bool
    of_labels: NDArray[np.float32]  # For each token, a score for each label.
    heads: Evidence  # An action is charged for each of these heads that it puts out of reach.
    costs: Row  # Room for those charges.


def _no_base() -> BaseScores:
    numbers, floats = np.empty(0, np.int32), np.empty(0, np.float32)
    nothing = Evidence(numbers, floats, np.empty(0, np.bool_), numbers, numbers)
    return BaseScores(False, np.empty((0, 0), np.float32), nothing, floats)


NO_BASE = _no_base()


@inner
def add_base(
    base: BaseScores, system: TransitionSystem, states: States, state: int, scores: Row
) -> None:
    if len(base.of_labels):
        for action in range(len(scores)):
            scores[action] += base.of_labels[states[state, POSITION], action]
    else:
        system.costs(states, state, base.heads, base.costs)
        for action in range(len(scores)):
            scores[action] -= base.costs[action]
