"""Retrying a step while the event log is down."""

import logging
import threading
from collections.abc import Callable

from streaming_bls.loop.log.event_log import LogUnavailableError

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 2.0
logger = logging.getLogger(__name__)


class Retry:
    """`fault` is why the last attempt failed, until one succeeds. Any thread may read it."""

    def __init__(self) -> None:
        self.fault: str | None = None

    def until_done(self, work: Callable[[], object], stop: threading.Event) -> bool:
        """Call `work` until the log lets it finish. False if `stop` was set first."""
        pause_s = _FIRST_PAUSE_S
        while not stop.is_set():
            try:
                work()
            except LogUnavailableError as error:
                if str(error) != self.fault:
                    logger.warning("waiting for the event log: %s", error)
                self.fault = str(error)
                stop.wait(pause_s)
                pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
            else:
                if self.fault is not None:
                    logger.warning("the event log is back")
                self.fault = None
                return True
        return False
