"""A loop's snapshots, in a directory or an object store. A file is written whole."""

import hashlib
import io
import re
import shutil
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import fsspec

from streaming_bls.errors import FileError, SettingsError
from streaming_bls.files import open_atomically
from streaming_bls.protocols import Predicting
from streaming_bls.settings.log import LogSettings
from streaming_bls.storage.model_file import (
    Stored,
    decode_model,
    encode_model,
    encoder_name,
    without_encoder,
)
from streaming_bls.weights.state import constant_tensors

_SNAPSHOT = re.compile(r"((\d{10,})-\d{12,})\.model")
_PLACE = re.compile(r"\d{10,}-(\d{12,})|\w+/(\d{12,})-\w+")
RESTORED, STARTS, DRAFTS = "restored", "starts", "drafts"
_PIECE_BYTES = 8 * 2**20
_HOURLY_SNAPSHOTS = 24
_ABANDONED_AFTER_S = 600


def snapshot_name(policy_version: int, journal_offset: int) -> str:
    """Names sort by age."""
    return f"{policy_version:010d}-{journal_offset:012d}"


def place_of(name: str) -> int | None:
    """The offset up to which a stored model has learned the journal. None for an outside one."""
    return int(found[1] or found[2]) if (found := _PLACE.fullmatch(name)) else None


FIRST_SNAPSHOT = snapshot_name(0, 0)  # The model that the loop began with, kept for good.


class SnapshotInfo(NamedTuple):
    name: str
    policy_version: int
    time_s: float
    size: int


class SnapshotStore:
    """Every method raises `FileError` when the store cannot be reached.

    The name of a model leaves out its suffix, and that of any other file has one.
    """

    def __init__(self, settings: LogSettings, state: Path) -> None:
        shared = settings.snapshots and f"{settings.snapshots.rstrip('/')}/{settings.name}"
        self.location = shared or str(state / "snapshots")
        self._keep = settings.keep_snapshots
        self._local = "://" not in self.location or self.location.startswith("file://")
        try:
            if self._local:
                self._files = fsspec.filesystem("file")
                self._root = str(Path(self.location.removeprefix("file://")).expanduser())
            else:
                self._files, self._root = fsspec.url_to_fs(self.location, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise SettingsError(f"cannot keep snapshots at {self.location}: {error}") from error

    def entries(self) -> list[SnapshotInfo]:
        """Oldest first."""
        return sorted(
            SnapshotInfo(match[1], int(match[2]), _modified_s(info), info["size"])
            for name, info in self._listing(self._root).items()
            if (match := _SNAPSHOT.fullmatch(name))
        )

    def other_models(self) -> list[str]:
        """The names of the encoders, the starts, and the models that the journal restores."""
        return [
            name
            for folder, info in self._listing(self._root).items()
            if info["type"] == "directory" and not folder.startswith(".")
            for name in self.files(folder)
            if "." not in name
        ]

    def files(self, folder: str) -> dict[str, int]:
        """The name and the size of each."""
        return {
            f"{folder}/{name.removesuffix('.model')}": info["size"]
            for name, info in self._listing(f"{self._root}/{folder}").items()
            if not name.startswith(".")
        }

    def resolve(self, wanted: str) -> str:
        """The snapshot with that name, or the newest with that policy version."""
        entries = self.entries()
        for entry in reversed(entries):
            if wanted in (entry.name, str(entry.policy_version)):
                return entry.name
        versions = ", ".join(dict.fromkeys(str(entry.policy_version) for entry in entries))
        raise FileError(self.location, f"no snapshot {wanted!r}; there are versions {versions}")

    def describe(self, name: str) -> str:
        return f"{self.location}/{_file_of(name)}"

    def read(self, name: str) -> bytes:
        with _reaching(self.describe(name)):
            return self._files.cat_file(self._path(name))

    def write(self, name: str, data: bytes | IO[bytes]) -> None:
        """Returns once the file has been read back. It moves in pieces, to spare memory."""
        source, path = io.BytesIO(data) if isinstance(data, bytes) else data, self._path(name)
        source.seek(0)
        if self._local:
            with open_atomically(Path(path)) as file:
                shutil.copyfileobj(source, file)
        else:
            with _reaching(self.describe(name)):
                self._upload(source, path)
        source.seek(0)
        with _reaching(self.describe(name)), self._files.open(path, "rb", _PIECE_BYTES) as file:
            while (piece := file.read(_PIECE_BYTES)) == source.read(_PIECE_BYTES):
                if not piece:
                    return
        raise FileError(self.describe(name), "it reads back differently from what was written")

    def load(self, name: str) -> Stored:
        return decode_model(self.read(name), self.describe(name), self.read)

    def keep_encoder(self, learner: Predicting, *, afresh: bool = False) -> None:
        """Store the encoder that a learner's snapshots refer to. Pruning takes no encoder."""
        if (encoder := learner.encoder) is None:
            return
        name = encoder_name(encoder.spec)
        with _reaching(self.describe(name)):
            is_kept = self._files.exists(self._path(name))
        if afresh or not is_kept:
            self.write(name, encode_model(learner.spec, constant_tensors(encoder.files)))

    def keep_for_restore(self, learner: Predicting, place: int | None) -> str:
        """Store a model that a journal record is to name, apart from what pruning may take."""
        self.keep_encoder(learner)
        data = encode_model(learner.spec, without_encoder(learner))
        self.write(name := _name_in(RESTORED, data, place), data)
        return name

    def keep_draft(self, data: bytes, place: int) -> str:
        """Store a model for someone to fetch, in place of the last such."""
        self.remove(self.files(DRAFTS))
        self.write(name := _name_in(DRAFTS, data, place), data)
        return name

    def remove(self, names: Iterable[str]) -> None:
        self._delete([*map(self._path, names)])

    def _remove_unfinished(self) -> None:
        """What a killed writer has left. A newer file may still be on its way to its name."""
        listed = self._listing(self._root)
        folders = [name for name in listed if listed[name]["type"] == "directory"]
        self._delete(
            info["name"]
            for folder in ["", *(name for name in folders if not name.startswith("."))]
            for name, info in self._listing(f"{self._root}/{folder}").items()
            if name.startswith(".partial-") and _modified_s(info) < time.time() - _ABANDONED_AFTER_S
        )

    def prune(
        self, protected: Collection[str], restores_before_s: float, passing: Collection[str] = ()
    ) -> None:
        """Keep the latest policy versions, one snapshot an hour before them, and `protected`.

        Those that are `passing` count for neither of the first two.
        """
        entries = self.entries()
        by_version = {it.policy_version: it for it in entries if it.name not in passing}
        by_hour = {entry.time_s // 3600: entry for entry in by_version.values()}
        kept = [*by_version.values()][-self._keep :] + [*by_hour.values()][-_HOURLY_SNAPSHOTS:]
        names = {FIRST_SNAPSHOT, *protected, *(entry.name for entry in kept)}
        doomed = [self._path(entry.name) for entry in entries if entry.name not in names]

        # A model may be on its way to the journal record that names it.
        abandoned_s = time.time() - _ABANDONED_AFTER_S
        for name, info in self._listing(f"{self._root}/{RESTORED}").items():
            if f"{RESTORED}/{name.removesuffix('.model')}" in names:
                continue
            if _modified_s(info) < min(restores_before_s - _ABANDONED_AFTER_S, abandoned_s):
                doomed.append(info["name"])
        self._delete(doomed)
        if self._local:
            self._remove_unfinished()

    def _delete(self, paths: Iterable[str]) -> None:
        for path in paths:
            with _reaching(path), suppress(FileNotFoundError):
                if self._local and Path(path).is_dir():
                    self._files.rm(path, recursive=True)
                else:
                    self._files.rm_file(path)

    def _upload(self, source: IO[bytes], path: str) -> None:
        """Closing a file after an error would otherwise publish the pieces sent so far."""
        file = self._files.open(path, "wb", _PIECE_BYTES, autocommit=False)
        try:
            with file:
                shutil.copyfileobj(source, file)
        except BaseException:
            with suppress(Exception):  # The store may be what failed.
                file.discard()
            raise
        file.commit()

    def _path(self, name: str) -> str:
        return f"{self._root}/{_file_of(name)}"

    def _listing(self, directory: str) -> dict[str, dict[str, Any]]:
        with _reaching(self.location), suppress(FileNotFoundError):
            listed = self._files.ls(directory, detail=True)
            return {info["name"].rpartition("/")[2]: info for info in listed}
        return {}


def _file_of(name: str) -> str:
    return name if "." in name else f"{name}.model"


def _name_in(folder: str, data: bytes, place: int | None) -> str:
    prefix = "" if place is None else f"{place:012d}-"
    return f"{folder}/{prefix}{hashlib.sha256(data).hexdigest()[:32]}"


def _modified_s(info: dict[str, Any]) -> float:
    """Each kind of store has its own word for it."""
    modified = info.get("mtime") or info.get("LastModified") or info.get("created") or 0.0
    return modified if isinstance(modified, int | float) else modified.timestamp()


@contextmanager
def _reaching(place: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The clients of object stores share no type of error.
        raise FileError(place, getattr(error, "strerror", None) or str(error)) from error
