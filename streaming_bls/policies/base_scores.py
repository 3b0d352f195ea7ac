"""What is added to the scores of a policy and never learned: a base's view, and pins."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined, inner
from streaming_bls.features.templates import POSITION
from streaming_bls.tasks.evidence import Evidence, Pins, new_evidence
from streaming_bls.tasks.transitions import States, TransitionSystem
from streaming_bls.weights.rows import Row


class BaseScores(NamedTuple):
    """For one batch. What is not in use is empty."""

    given: bool
    of_labels: NDArray[np.float32]  # For each token, a base's score for each label.
    heads: Evidence  # An action is charged for each of a base's heads that it puts out of reach.
    pins: Evidence  # And likewise for the answers that rules and remembered corrections ask for.
    costs: Row  # Room for those charges.


def _no_base() -> BaseScores:
    numbers, floats = np.empty(0, np.int32), np.empty(0, np.float32)
    nothing = Evidence(numbers, floats, np.empty(0, np.bool_), numbers, numbers)
    return BaseScores(False, np.empty((0, 0), np.float32), nothing, nothing, floats)


NO_BASE = _no_base()


def with_pins(base: BaseScores, pins: Pins, width: int) -> BaseScores:
    if not len(pins.named):
        return base
    return base._replace(given=True, pins=new_evidence(*pins), costs=np.empty(width, np.float32))


@inner
def prepare_base(base: BaseScores, system: TransitionSystem, first: int, end: int) -> None:
    for evidence in (base.heads, base.pins):
        if len(evidence.named):
            system.prepare(evidence, first, end)


@inlined
def has_say(base: BaseScores, system: TransitionSystem, position: int) -> bool:
    """Few tokens have a pin, and that of a label bears on its own token alone."""
    if not base.given:
        return False
    only_pins = system.steps_per_token == 1 and not len(base.of_labels)
    return not only_pins or (len(base.pins.named) > 0 and base.pins.weights[position] != 0)


@inner
def add_base(
    base: BaseScores, system: TransitionSystem, states: States, state: int, scores: Row
) -> None:
    if len(base.of_labels):
        for action in range(len(scores)):
            scores[action] += base.of_labels[states[state, POSITION], action]
    for evidence in (base.heads, base.pins):
        if len(evidence.named):
            system.costs(states, state, evidence, base.costs)
            for action in range(len(scores)):
                scores[action] -= base.costs[action]
