"""The latest changes to the policy, kept for prediction servers that are a little behind."""

from collections import deque
from typing import NamedTuple

from streaming_bls.weights.state import Tensors

_HISTORY_BYTES = 16 * 2**20
_HISTORY_DELTAS = 256


class Delta(NamedTuple):
    base: int
    tensors: Tensors
    feedback_times_ms: list[int]
    size: int


class DeltaHistory:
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
