"""The one file format of models and snapshots: safetensors, with a checksummed JSON header.

A snapshot is a model whose `extra` holds the loop's journal position and counts.
"""

import os
import tempfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from streaming_bls.errors import FileError, SettingsError
from streaming_bls.learners import build_learner
from streaming_bls.learners.base import Learner
from streaming_bls.spec import Spec
from streaming_bls.weights.state import Tensors, all_finite

FORMAT_VERSION = 1
_HEADER_KEY = "streaming-bls"


class Stored(NamedTuple):
    learner: Learner
    extra: dict[str, Any]


class _Header(msgspec.Struct):
    version: int
    checksum: int = 0
    spec: msgspec.Raw = msgspec.Raw()
    extra: msgspec.Raw = msgspec.Raw()


def encode_model(spec: Spec, tensors: Tensors, extra: dict[str, Any] | None = None) -> bytes:
    """The file for `learner.spec` and `learner.state.export()`. The same state, the same bytes."""
    header = _Header(
        FORMAT_VERSION,
        spec=msgspec.Raw(msgspec.json.encode(spec)),
        extra=msgspec.Raw(msgspec.json.encode(extra or {})),
    )
    header.checksum = _checksum(header, tensors)
    return safetensors.numpy.save(tensors, {_HEADER_KEY: msgspec.json.encode(header).decode()})


def decode_model(data: bytes, name: str | Path) -> Stored:
    """Verify and load the bytes of a file; `name` is for the error if they are not a model."""
    header = _read_header(data, name)
    try:
        tensors = safetensors.numpy.load(data)
        if _checksum(header, tensors) != header.checksum:
            raise ValueError("its checksum does not match")
        if not all_finite(tensors):
            raise ValueError("it holds weights that are not finite")
        learner = build_learner(msgspec.json.decode(header.spec, type=Spec), tensors)
        return Stored(learner, msgspec.json.decode(header.extra, type=dict[str, Any]))
    except (safetensors.SafetensorError, SettingsError, ValueError, KeyError, MemoryError) as error:
        raise FileError(name, f"the model is damaged or incomplete: {error}") from error


def read_model(path: str | Path) -> Stored:
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise FileError(path, f"cannot read the model: {error.strerror}") from error
    return decode_model(data, path)


def write_model(path: str | Path, learner: Learner, extra: dict[str, Any] | None = None) -> None:
    write_atomically(Path(path), encode_model(learner.spec, learner.state.export(), extra))


def write_atomically(path: Path, data: bytes) -> None:
    """After a crash at any moment, `path` holds all of `data` or what it held before."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as scratch:
            partial = Path(scratch, "data")
            with partial.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        directory = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)
    except OSError as error:
        raise FileError(path, f"cannot write: {error.strerror}") from error


def _read_header(data: bytes, name: str | Path) -> _Header:
    size = int.from_bytes(data[:8], "little")
    try:
        metadata = msgspec.json.decode(data[8 : 8 + size])["__metadata__"]
        header = msgspec.json.decode(metadata[_HEADER_KEY], type=_Header)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise FileError(name, "not a streaming-bls model, or a truncated one") from error
    if header.version != FORMAT_VERSION:
        raise FileError(
            name,
            f"the model has format version {header.version} and this release reads version "
            f"{FORMAT_VERSION}; upgrade streaming-bls",
        )
    return header


def _checksum(header: _Header, tensors: Tensors) -> int:
    checksum = zlib.crc32(bytes(header.spec) + bytes(header.extra))
    for name, array in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), checksum)
        checksum = zlib.crc32(np.ascontiguousarray(array).reshape(-1).data, checksum)
    return checksum
