"""Writing what many requests bring to the log in one append."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

from streaming_bls.errors import StreamingBlsError
from streaming_bls.loop.prediction_server.idle_wait import Gatherer

Item = TypeVar("Item")
_PROBE_PAUSE_S = 0.25
logger = logging.getLogger(__name__)


class _Group(Generic[Item]):
    def __init__(self, timeout_s: float) -> None:
        loop = asyncio.get_running_loop()
        self.items: list[Item] = []
        self.written: asyncio.Future[bool] = loop.create_future()
        self._timer = loop.call_later(timeout_s, self.settle, False)

    def settle(self, written: bool) -> None:
        self._timer.cancel()
        if not self.written.done():
            self.written.set_result(written)


class GroupCommit(Generic[Item]):
    """While one group is being appended, in a thread, the next one gathers.

    With `probes`, a failure makes `write` give up at once until an empty append succeeds, so that
    an outage costs callers no time.
    """

    def __init__(
        self, append: Callable[[list[Item]], object], timeout_s: float, *, probes: bool
    ) -> None:
        self.fault: str | None = None  # Why the last append failed.
        self._append, self._timeout_s, self._probes = append, timeout_s, probes
        self._thread = ThreadPoolExecutor(1, "log-writer")
        self._gathering: _Group[Item] | None = None
        self._gatherer = Gatherer(turns=2)  # One more than the requests that it gathers may wait.
        self._writer: asyncio.Task[None] | None = None

    @property
    def up(self) -> bool:
        return self.fault is None

    async def write(self, items: Sequence[Item]) -> bool:
        """Whether the log confirmed the items in time. If not, it may still have them."""
        if self._probes and not self.up:
            return False
        if self._gathering is None or self._gathering.written.done():
            self._gathering = _Group(self._timeout_s)
            if self._writer is None:
                self._writer = asyncio.create_task(self._write_groups())
        self._gathering.items += items
        return await self._gathering.written

    async def _write_groups(self) -> None:
        while self._gathering is not None:
            await self._gatherer.wait()
            group, self._gathering = self._gathering, None
            self._gatherer.last_size = len(group.items)
            if not group.written.done():
                group.settle(await self._appended(group.items))
            while self._probes and not self.up:
                await asyncio.sleep(_PROBE_PAUSE_S)
                await self._appended([])
        self._writer = None

    async def _appended(self, items: list[Item]) -> bool:
        loop = asyncio.get_running_loop()
        overdue = loop.call_later(self._timeout_s, self._went_down, "the log is slow")
        try:
            await loop.run_in_executor(self._thread, self._append, items)
        except StreamingBlsError as error:
            self._went_down(str(error))
            return False
        except Exception as error:
            logger.exception("an append to the log failed")
            self._went_down(repr(error))
            return False
        finally:
            overdue.cancel()
        if not self.up:
            logger.warning("the log is back")
        self.fault = None
        return True

    def _went_down(self, cause: str) -> None:
        if self.up:
            logger.warning("the log is unavailable: %s", cause)
        self.fault = cause
        if self._probes and self._gathering is not None:
            self._gathering.settle(False)
