"""Backing a loop up while it runs, and restoring it.

A backup is a zip archive of `backup.json`, the snapshot store with its examples and, if it is
embedded, the log.
"""

import re
import shutil
import sqlite3
import time
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from msgspec.structs import replace

from streaming_bls.errors import FileError, NewerFormatError
from streaming_bls.files import open_atomically
from streaming_bls.loop.examples.parts import EXAMPLES, list_parts
from streaming_bls.loop.log.event_log import Topic
from streaming_bls.loop.state.loop_state import load_newest
from streaming_bls.settings.log import LogSettings
from streaming_bls.storage.snapshots import SnapshotStore, place_of

_FORMAT_VERSION = 1
_MANIFEST = "backup.json"
_MEMBER = re.compile(r"log/\w+\.db|snapshots/(\w+/)?[\w-]+\.(model|part|txt)", re.ASCII)
# Each refers only to what the later ones already held, so frozen in this order they fit together.
_TOPICS: tuple[Topic, ...] = ("journal", "feedback", "decisions", "rejected")
_ATTEMPTS = 5
_HARMLESS_FILES = {"lock", "lost+found"}  # Of a `serve` that was refused, and of a new volume.


class Manifest(msgspec.Struct):
    format: int
    time: float = 0.0
    snapshot: str = ""  # The newest.
    has_log: bool = False


def create_backup(settings: LogSettings, state: Path, out: Path) -> Manifest:
    store = SnapshotStore(settings, state)
    if not store.entries():
        raise FileError(
            store.location,
            "no loop has kept snapshots here; give the --state, --name and --snapshots of `serve`",
        )
    log = None if settings.kafka or not (state / "log").is_dir() else state / "log"
    for _ in range(_ATTEMPTS):
        with _scratch(out.parent) as scratch:
            if (manifest := _copy(settings, store, log, scratch)) is None:
                continue
            with (
                open_atomically(out) as file,
                zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
            ):
                archive.writestr(_MANIFEST, msgspec.json.encode(manifest))
                for path in sorted(scratch.rglob("*")):
                    if _MEMBER.fullmatch(name := path.relative_to(scratch).as_posix()):
                        archive.write(path, name)
            return manifest
    raise FileError(store.location, "no whole snapshot here fits the loop's log")


def restore_backup(file: Path, settings: LogSettings, state: Path) -> Manifest:
    """The archive is unpacked and checked before anything is put in place."""
    store = SnapshotStore(settings, state)
    if state.is_file() or {path.name for path in state.glob("[!.]*")} - _HARMLESS_FILES:
        raise FileError(state, "it is not empty; restore into a new directory")
    if store.entries():
        raise FileError(store.location, "it already holds snapshots; restore into a new place")
    with _scratch(state) as scratch:
        manifest = _unpack(file, scratch)
        unpacked = SnapshotStore(replace(settings, snapshots=None), scratch)
        if manifest.has_log:
            (scratch / "log").rename(state / "log")
        # The oldest snapshot goes last: `serve` would take it alone for a loop that never learned.
        others = [*unpacked.files(EXAMPLES), *unpacked.other_models()]
        for name in [*others, *(it.name for it in reversed(unpacked.entries()))]:
            store.write(name, unpacked.read(name))
    return manifest


def _copy(
    settings: LogSettings, store: SnapshotStore, log: Path | None, scratch: Path
) -> Manifest | None:
    """None if pruning took something that the copy needs."""
    began_s, copy = time.time(), SnapshotStore(replace(settings, snapshots=None), scratch)
    # The examples first, so that they do not reach past the journal.
    if not _copy_files(store, copy, store.files(EXAMPLES)):
        return None
    with ExitStack() as stack:
        frozen = {it: stack.enter_context(_frozen(log / f"{it}.db")) for it in _TOPICS if log}
        first, end = _extent(frozen["journal"]) if log else (0, 2**63)
        snapshots = [it.name for it in reversed(store.entries()) if (place_of(it.name) or 0) <= end]
        others = [name for name in store.other_models() if (place_of(name) or 0) <= end]
        _copy_files(store, copy, [*snapshots, *others])
        if any(part.end < first for part in list_parts(copy)[-1:]):
            return None
        if (newest := load_newest(copy)) is None or newest.loop_state.cursor.offset < first:
            return None
        pruned = set(snapshots) - {it.name for it in copy.entries()}
        if pruned.intersection(newest.loop_state.guard.needed):
            return None
        for topic, source in frozen.items():
            (scratch / "log").mkdir(exist_ok=True)
            with closing(sqlite3.connect(scratch / "log" / f"{topic}.db")) as target:
                source.backup(target)
    return Manifest(_FORMAT_VERSION, began_s, newest.info.name, has_log=log is not None)


def _copy_files(store: SnapshotStore, copy: SnapshotStore, names: Iterable[str]) -> bool:
    """Whether all were still there."""
    is_whole = True
    for name in names:
        try:
            data = store.read(name)
        except FileError as error:
            if not isinstance(error.__cause__, FileNotFoundError):
                raise
            is_whole = False
        else:
            copy.write(name, data)
    return is_whole


@contextmanager
def _frozen(path: Path) -> Iterator[sqlite3.Connection]:
    """A view of a topic as it is now, which holds up no writer."""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True)) as db:
            db.execute("BEGIN")
            _extent(db)
            yield db
    except sqlite3.Error as error:
        raise FileError(path, f"cannot copy the log: {error}") from error


def _extent(db: sqlite3.Connection) -> tuple[int, int]:
    query = "SELECT coalesce((SELECT min(offset) FROM records), next), next FROM topic"
    return db.execute(query).fetchone()


@contextmanager
def _scratch(directory: Path) -> Iterator[Path]:
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with TemporaryDirectory(dir=directory, prefix=".partial-") as scratch:
            yield Path(scratch)
    except OSError as error:
        raise FileError(directory, f"cannot write: {error.strerror}") from error


def _unpack(file: Path, scratch: Path) -> Manifest:
    with ExitStack() as stack:
        try:
            source = stack.enter_context(file.open("rb"))
        except OSError as error:
            raise FileError(file, f"cannot be read: {error.strerror}") from error
        try:
            archive = stack.enter_context(zipfile.ZipFile(source))
            manifest = msgspec.json.decode(archive.read(_MANIFEST), type=Manifest)
            if manifest.format > _FORMAT_VERSION:
                raise NewerFormatError(
                    file, f"the backup has format {manifest.format}; upgrade streaming-bls"
                )
            needed = [f"log/{topic}.db" for topic in _TOPICS if manifest.has_log]
            needed.append(f"snapshots/{manifest.snapshot}.model")
            for name in filter(_MEMBER.fullmatch, {*needed, *archive.namelist()}):
                with archive.open(name) as member, open_atomically(scratch / name) as target:
                    shutil.copyfileobj(member, target)
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError) as error:
            cause = f"it is damaged, or not from `backup create` ({error})"
            raise FileError(file, cause) from error
    return manifest
