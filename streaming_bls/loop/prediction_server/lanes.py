"""Threads for work that would hold up the event loop, kept apart by the size of the work.

A request waits only behind those of about its own size, so long texts never delay a short one.
"""

import asyncio
import os
from bisect import bisect_left
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

_LARGEST_BYTES = (2**9, 2**11, 2**13, 2**15, 2**17)  # Of each lane but the last.
_THREADS = max(2, (os.cpu_count() or 1) // 2)
_lanes = [ThreadPoolExecutor(_THREADS, "lane") for _ in range(len(_LARGEST_BYTES) + 1)]


async def in_lane(request_bytes: int, work: Callable[[], Result]) -> Result:
    lane = _lanes[bisect_left(_LARGEST_BYTES, request_bytes)]
    return await asyncio.get_running_loop().run_in_executor(lane, work)
