"""The transition system of `tag` and `chunk`: one label for each token, from left to right."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.features.templates import END, FIRST, NO_TOKEN, POSITION
from streaming_bls.tasks.evidence import NO_ACTION, Evidence
from streaming_bls.weights.lanes import padded
from streaming_bls.weights.rows import Row, fill

PREVIOUS, BEFORE_PREVIOUS = 3, 4
FIELDS = {"previous": PREVIOUS, "before_previous": BEFORE_PREVIOUS}
_NO_LABEL = -1

States = NDArray[np.int32]


class Labelling(NamedTuple):
    """Implements `TransitionSystem`. An action is a label."""

    masks: NDArray[np.float32]  # Row 0 for a sentence's first token, then one for each label.
    steps_per_token: int = 1
    state_size: int = 5

    def start(self, states: States, state: int, first: int, end: int) -> None:
        new = states[state]
        new[POSITION], new[FIRST], new[END] = first, first, end
        new[PREVIOUS] = new[BEFORE_PREVIOUS] = _NO_LABEL

    def legal(self, states: States, state: int) -> int:
        return states[state, PREVIOUS] + 1

    def forced_action(self, states: States, state: int) -> int:
        return NO_ACTION

    def apply(self, states: States, state: int, action: int, successor: int) -> None:
        old, new = states[state], states[successor]
        new[POSITION], new[FIRST], new[END] = old[POSITION] + 1, old[FIRST], old[END]
        new[BEFORE_PREVIOUS], new[PREVIOUS] = old[PREVIOUS], action

    def decides(self, states: States, state: int, action: int) -> tuple[int, int]:
        return states[state, POSITION], action

    def at_stake(self, states: States, state: int) -> tuple[int, int]:
        return states[state, POSITION], NO_TOKEN

    def signature(self, states: States, state: int) -> int:
        return states[state, PREVIOUS] * 65536 + states[state, BEFORE_PREVIOUS]

    def prepare(self, evidence: Evidence, first: int, end: int) -> None:
        """A label's cost depends on its own token alone."""

    def settled_action(self, states: States, state: int, evidence: Evidence) -> int:
        token = states[state, POSITION]
        label = evidence.named[token]
        follows = evidence.settled[token] and self.masks[self.legal(states, state), label] > 0
        return label if follows else NO_ACTION

    def costs(self, states: States, state: int, evidence: Evidence, out: Row) -> None:
        token = states[state, POSITION]
        weight = evidence.weights[token]
        fill(out, max(weight, 0))
        if evidence.named[token] >= 0:
            out[evidence.named[token]] = max(-weight, 0)


def labelling(allowed: NDArray[np.bool_], room: int) -> Labelling:
    """The system in which `allowed[previous + 1, label]` holds, with rows for `room` labels."""
    masks = np.zeros((len(allowed), padded(room)), np.float32)
    masks[:, : allowed.shape[1]] = allowed
    return Labelling(masks)
