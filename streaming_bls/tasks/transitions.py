"""The few operations that a search learner needs from a task.

A transition system is a NamedTuple with these methods. numba compiles each kernel once for each
system that it meets, with the methods inlined.
"""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined_methods
from streaming_bls.tasks.evidence import Evidence
from streaming_bls.weights.rows import Row

States = NDArray[np.int32]


@inlined_methods
class TransitionSystem(Protocol):
    """A state is a row of `states`, named by its index. It may point to its ancestors' rows."""

    @property
    def masks(self) -> NDArray[np.float32]:
        """The sets of legal actions, as rows of ones and zeros."""

    @property
    def steps_per_token(self) -> int:
        """A derivation is finished after this many steps for each token."""

    @property
    def state_size(self) -> int:
        """The number of fields in a state."""

    def start(self, states: States, state: int, first: int, end: int) -> None:
        """Write the initial state of the sentence whose tokens are `first` to `end`."""

    def legal(self, states: States, state: int) -> int:
        """The row of `masks` that holds here."""

    def forced_action(self, states: States, state: int) -> int:
        """The only legal action, if that is cheap to tell, or NO_ACTION."""

    def apply(self, states: States, state: int, action: int, successor: int) -> None:
        """Write the state that an action leads to."""

    def decides(self, states: States, state: int, action: int) -> tuple[int, int]:
        """The token that an action gives a value, or NO_TOKEN, and that value."""

    def at_stake(self, states: States, state: int) -> tuple[int, int]:
        """The tokens, or NO_TOKEN, whose confidence depends on the choice here."""

    def signature(self, states: States, state: int) -> int:
        """Equal for states of one step that have the same futures, at the same costs."""

    def prepare(self, evidence: Evidence, first: int, end: int) -> None:
        """Index a sentence's evidence before `costs` reads it."""

    def settled_action(self, states: States, state: int, evidence: Evidence) -> int:
        """The action that a settled token calls for here, to be taken unscored, or NO_ACTION."""

    def costs(self, states: States, state: int, evidence: Evidence, out: Row) -> None:
        """The oracle: what each legal action adds to the cost of the best reachable output."""
