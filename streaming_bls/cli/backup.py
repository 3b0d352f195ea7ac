"""Back a loop up while it runs, and restore it."""

import os
from pathlib import Path
from typing import Annotated

from streaming_bls.cli.output import check_writable, local_time, note
from streaming_bls.settings.fields import about
from streaming_bls.settings.log import LogSettings

_PRIVATE = 0o077  # The log holds users' text.
_WITHOUT_LOG = "It holds the snapshots only. What came after the newest is in Kafka."


def create(
    log: LogSettings,
    *,
    state: Annotated[Path, about("The --state of `serve`.")],
    out: Annotated[Path, about("The backup to write.")],
) -> None:
    """Write a loop's snapshots and embedded log to one file. The loop may be running."""
    from streaming_bls.loop.backup import create_backup

    os.umask(_PRIVATE)
    check_writable(out)
    manifest = create_backup(log, state, out)
    note(f"Wrote {out}: {out.stat().st_size / 1e6:.1f} MB, up to snapshot {manifest.snapshot}")
    if not manifest.has_log:
        note(_WITHOUT_LOG)


def restore(
    file: Path, log: LogSettings, *, state: Annotated[Path, about("A new or empty directory.")]
) -> None:
    """Unpack a backup, so that `serve` with the same --state resumes from it."""
    from streaming_bls.loop.backup import restore_backup

    manifest = restore_backup(file, log, state)
    note(f"Restored the backup of {local_time(manifest.time)} to {state}")
    if not manifest.has_log:
        note(_WITHOUT_LOG)


command = {"create": create, "restore": restore}
