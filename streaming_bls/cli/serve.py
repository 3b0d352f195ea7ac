"""The command `serve`, which starts a loop."""

import signal
import time
from pathlib import Path
from typing import Annotated

from streaming_bls.cli.output import note
from streaming_bls.errors import SettingsError
from streaming_bls.settings.fields import about
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.serving import ServingSettings
from streaming_bls.settings.training import File

_WATCH_S = 0.5


class _Stop:
    """Notes SIGTERM and Ctrl-C. Only the first interrupts, and only while the loop starts."""

    def __init__(self) -> None:
        self.asked, self.interrupts = False, True
        signal.signal(signal.SIGTERM, self._ask)
        signal.signal(signal.SIGINT, self._ask)

    def _ask(self, number: int, frame: object) -> None:
        self.asked = True
        if self.interrupts:
            self.interrupts = False
            raise KeyboardInterrupt


def command(
    serving: ServingSettings,
    log: LogSettings,
    learning: LearningSettings,
    *,
    model: Annotated[Path | None, about("The model to start from. A restart needs none.")] = None,
    state: Annotated[Path, about("The directory for the loop's snapshots and embedded log.")],
    holdout: Annotated[
        File | None, about("Labelled data. A snapshot that scores worse on it is never trusted.")
    ] = None,
    detach: Annotated[bool, about("Leave the loop running on --ray-address, and exit.")] = False,
    standby: Annotated[
        bool, about("Serve beside a running deployment of this loop, and take over when it stops.")
    ] = False,
) -> None:
    """Serve predictions over HTTP, and learn from the feedback on them.

    With a --state that holds a snapshot, the loop resumes. SIGTERM or Ctrl-C makes it answer the
    requests in hand, learn what has arrived, write a snapshot and exit with status 0.
    """
    if learning.explorer == "oracle":
        raise SettingsError("the explorer oracle needs gold labels, so only `simulate` can use it")
    stop = _Stop()
    try:
        from streaming_bls.cluster.deployment import running_loop

        with running_loop(
            model,
            state,
            serving,
            log,
            note,
            changes=learning,
            detach=detach,
            standby=standby,
            holdout=holdout,
        ) as loop:
            stop.interrupts = False
            note(f"Serving the loop {log.name} at {loop.url}{' as a standby' * standby}")
            if detach:
                return
            while not stop.asked and loop.pool.is_running():
                time.sleep(_WATCH_S)
    except KeyboardInterrupt:
        if detach:
            raise
    if not stop.asked and serving.ray_address is None:
        raise SystemExit("Error: the embedded Ray has died; start `serve` again to resume")
    note("Stopped")
