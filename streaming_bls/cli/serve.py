"""`streaming-bls serve`."""

import signal
import time
from pathlib import Path
from typing import Annotated, NoReturn

from streaming_bls.cli.output import note
from streaming_bls.errors import SettingsError
from streaming_bls.settings.fields import about
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.serving import ServingSettings

_STOPPING_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_WATCH_S = 1.0


class _Stopped(BaseException):
    """Unwinds `serve` from wherever a signal finds it, starting or running."""


def command(
    serving: ServingSettings,
    log: LogSettings,
    learning: LearningSettings,
    *,
    model: Annotated[Path | None, about("The model to start from. A restart needs none.")] = None,
    state: Annotated[Path, about("The directory for the loop's snapshots and embedded log.")],
    detach: Annotated[bool, about("Leave the loop running on --ray-address, and exit.")] = False,
) -> None:
    """Serve predictions over HTTP, and learn from the feedback on them.

    With a --state that holds a snapshot, the loop resumes. SIGTERM or Ctrl-C makes it answer the
    requests in hand, learn what has arrived, write a snapshot and exit with status 0.
    """
    if learning.explorer == "oracle":
        raise SettingsError("the explorer oracle needs gold labels, so only `simulate` can use it")
    for number in _STOPPING_SIGNALS:
        signal.signal(number, _stop)
    try:
        from streaming_bls.cluster.deployment import running_loop

        with running_loop(
            model, state, serving, log, note, changes=learning, detach=detach
        ) as loop:
            note(f"Serving the loop {log.name} at {loop.url}")
            while not detach and loop.crew.is_running():
                time.sleep(_WATCH_S)
    except _Stopped:
        pass
    if not detach:
        note("Stopped")


def _stop(number: int, frame: object) -> NoReturn:
    # Draining is bounded in time, and a second Ctrl-C must not cut the snapshot short.
    for each in _STOPPING_SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    raise _Stopped
