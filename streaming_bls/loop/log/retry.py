"""Retrying a step while the event log is down."""

import logging
import threading
from collections.abc import Callable

from streaming_bls.loop.log.event_log import LogUnavailableError

_RETRY_S = 0.25
logger = logging.getLogger(__name__)


def retry(work: Callable[[], object], stop: threading.Event) -> bool:
    """Call `work` until the log lets it finish. False if `stop` was set first."""
    down = False
    while not stop.is_set():
        try:
            work()
        except LogUnavailableError as error:
            if not down:
                logger.warning("waiting for the event log: %s", error)
            down = True
            stop.wait(_RETRY_S)
        else:
            if down:
                logger.warning("the event log is back")
            return True
    return False
