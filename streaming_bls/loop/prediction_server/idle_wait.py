"""Waiting for the event loop to go idle, so that a busy server works in batches."""

import asyncio
from time import perf_counter

_IDLE_TURN_S = 50e-6
_LONGEST_WAIT_S = 0.01
_BUSY_FROM = 12  # Items in a batch.


class Gatherer:
    """A batch saves work only if more is coming, which the size of the last one tells."""

    def __init__(self, turns: int = 1) -> None:
        self.last_size = 0
        self._turns = turns

    async def wait(self) -> None:
        """Under load, until the event loop has been idle for `turns` in a row, but not for long."""
        now = began = perf_counter()
        idle = 0 if self.last_size >= _BUSY_FROM else self._turns
        while idle < self._turns and now - began < _LONGEST_WAIT_S:
            before = now
            await asyncio.sleep(0)
            now = perf_counter()
            idle = idle + 1 if now - before < _IDLE_TURN_S else 0
