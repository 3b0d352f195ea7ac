"""Getting the policy from the parameter server to the prediction servers."""

from collections import deque
from typing import NamedTuple

from streaming_bls.learners import build_learner
from streaming_bls.learners.base import Learner
from streaming_bls.loop.status import Counts
from streaming_bls.spec import Spec
from streaming_bls.weights.state import Tensors

_HISTORY_BYTES = 16 * 2**20
_HISTORY_DELTAS = 256


class Held(NamedTuple):
    """What a prediction server has. The default is nothing."""

    version: int = -1
    counts: Counts | None = None
    trusted_version: int = -1


class Policy(NamedTuple):
    """A whole policy."""

    version: int
    spec: Spec
    tensors: Tensors


class Update(NamedTuple):
    """What brings a prediction server from the version `base`, or from nothing, to `version`."""

    version: int
    base: int | None
    spec: Spec
    tensors: list[Tensors]  # Deltas in order; without a base, one whole policy.
    counts: Counts  # The feedback that `version` reflects.
    feedback_times_ms: list[int]  # Log times of a sample of the feedback in the deltas.
    trusted: Policy | None  # Only when it is new to that server.


class Delta(NamedTuple):
    base: int
    tensors: Tensors
    feedback_times_ms: list[int]
    size: int


class History:
    """The latest deltas, each based on the version that the one before it made."""

    def __init__(self) -> None:
        self._deltas: deque[Delta] = deque()
        self._size = 0

    def add(self, base: int, tensors: Tensors, feedback_times_ms: list[int]) -> None:
        size = sum(array.nbytes for array in tensors.values())
        self._deltas.append(Delta(base, tensors, feedback_times_ms, size))
        self._size += size
        while len(self._deltas) > 1 and (
            self._size > _HISTORY_BYTES or len(self._deltas) > _HISTORY_DELTAS
        ):
            self._size -= self._deltas.popleft().size

    def since(self, version: int) -> list[Delta] | None:
        """The deltas from `version` to the newest, if they are all here."""
        deltas = [delta for delta in self._deltas if delta.base >= version]
        return deltas if deltas and deltas[0].base == version else None


class Replica:
    """A prediction server's copy of the policy. Do not predict during `apply`."""

    def __init__(self) -> None:
        self.held = Held()
        self.learner: Learner | None = None
        self.trusted: Learner | None = None

    def apply(self, update: Update) -> None:
        """Take an update, unless it is stale or made for another base."""
        if update.version < self.held.version:
            return
        if update.base is None:
            self.learner = build_learner(update.spec, update.tensors[0])
        elif self.learner is not None and update.base == self.held.version:
            self.learner.adopt(update.spec)
            for delta in update.tensors:
                self.learner.state.apply(delta)
        else:
            return
        trusted_version = self.held.trusted_version
        if update.trusted is not None:
            self.trusted = build_learner(update.trusted.spec, update.trusted.tensors)
            trusted_version = update.trusted.version
        self.held = Held(update.version, update.counts, trusted_version)
