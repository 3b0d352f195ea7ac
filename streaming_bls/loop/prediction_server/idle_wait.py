"""Waiting for the event loop to go idle, so that a busy server works in batches."""

import asyncio
from time import perf_counter

_IDLE_TURN_S = 50e-6
_LONGEST_WAIT_S = 0.01


async def until_idle(turns: int = 1) -> None:
    """Wait until the event loop has had nothing to do for `turns` in a row, but not for long."""
    now = began = perf_counter()
    idle = 0
    while idle < turns and now - began < _LONGEST_WAIT_S:
        before = now
        await asyncio.sleep(0)
        now = perf_counter()
        idle = idle + 1 if now - before < _IDLE_TURN_S else 0
