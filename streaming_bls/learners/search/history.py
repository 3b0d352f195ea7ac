"""Earlier policies: the reference, the average of all past policies, and a uniform sample of them.

Algorithm 1 keeps every past policy. Here they are seen at checkpoints, each a tenth further into
the stream than the last, and each stands for the policies since the one before.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import kernel
from streaming_bls.events.judgement import Judgement
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.weights.state import State
from streaming_bls.weights.table import Table, touch, used_rows

RESERVOIR = 4
_FIRST_CHECKPOINT = 16


class History:
    """Holds only the tables that the settings call for; the latest policy stands in for others."""

    def __init__(self, settings: LearningSettings, state: State, policy: Table) -> None:
        self._policy, self._settings = policy, settings
        rows, width = policy.values.shape
        self._reference = self._exploited = policy
        if settings.beta:
            self._reference = state.table("reference", rows, width, served=True)
        if settings.exploit in ("averaged", "past"):
            copies = RESERVOIR if settings.exploit == "past" else 1
            self._exploited = state.table(settings.exploit, copies * rows, width, served=True)

    @property
    def reference(self) -> NDArray[np.float32]:
        return self._reference.values

    @property
    def exploited(self) -> NDArray[np.float32]:
        """The tables that answer when there is no deviation, stacked."""
        return self._exploited.values.reshape(-1, *self._policy.values.shape)

    def begin(self, *, afresh: bool = False) -> None:
        """Start what is still empty, or everything, as a copy of the policy."""
        for table in (self._reference, self._exploited):
            if table is not self._policy and (afresh or not table.flags.any()):
                for copy in range(len(table.flags) // len(self._policy.flags)):
                    _blend(self._policy, used_rows(self._policy), table, copy, 1.0)

    def pieces(self, events: Sequence[Judgement], earlier: int) -> Iterator[Sequence[Judgement]]:
        """Cut a batch at the checkpoints, and take each once its piece has been learned."""
        if self._exploited is self._policy:
            yield events
            return
        start, last, due = 0, 0, _FIRST_CHECKPOINT
        while due <= earlier + len(events):
            if due > earlier:
                yield events[start : due - earlier]
                start = due - earlier
                self._checkpoint(due, share=1 - last / due)
            last, due = due, due + max(_FIRST_CHECKPOINT, due // 10)
        yield events[start:]

    def _checkpoint(self, events: int, share: float) -> None:
        rows = used_rows(self._policy)
        if self._settings.exploit == "averaged":
            _blend(self._policy, rows, self._exploited, 0, share)
            return
        draws = np.random.default_rng([self._settings.seed or 0, events]).random(RESERVOIR)
        for copy in np.flatnonzero(draws < share).tolist():
            _blend(self._policy, rows, self._exploited, copy, 1.0)


@kernel
def _blend(source: Table, rows: NDArray[np.int32], target: Table, copy: int, share: float) -> None:
    for row in rows:
        into = copy * len(source.flags) + row
        for action in range(source.values.shape[1]):
            kept = (1 - share) * target.values[into, action]
            target.values[into, action] = kept + share * source.values[row, action]
        touch(target, into)
