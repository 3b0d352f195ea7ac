"""The one file format of models and snapshots: safetensors, with a checksummed JSON header.

A snapshot is a model whose `extra` holds the loop's journal position and counts.
"""

import hashlib
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec
import numpy as np

from streaming_bls.encoders.encoder import GRAPH, Encoder, load_encoder, loaded_encoder
from streaming_bls.errors import EncoderFileError, FileError, NewerFormatError, SettingsError
from streaming_bls.files import open_atomically
from streaming_bls.learners import build_learner, complete_spec, learner_class
from streaming_bls.learners.base import Learner
from streaming_bls.protocols import Predicting
from streaming_bls.spec import EncoderSpec, Spec
from streaming_bls.storage.container import encode_index, read_metadata, view_tensors
from streaming_bls.storage.migrations import migrated_spec, migrated_tensors
from streaming_bls.weights.state import (
    Rows,
    State,
    Tensors,
    Views,
    all_finite,
    constant_tensors,
    constants_in,
    is_constant,
)

FORMAT_VERSION = 3  # Earlier ones have the same layout, with other settings and tensors.
_HEADER_KEY = "streaming-bls"
_ENCODERS = "encoders"

ReadStored = Callable[[str], bytes]  # Gives a file of a snapshot store, by name.


class Stored(NamedTuple):
    learner: Learner
    extra: dict[str, Any]


class _Header(msgspec.Struct):
    version: int
    checksum: int = 0
    spec: msgspec.Raw = msgspec.Raw()
    extra: msgspec.Raw = msgspec.Raw()


def encode_model(spec: Spec, tensors: Views, extra: dict[str, Any] | None = None) -> bytes:
    """The file for `learner.spec` and `learner.state.views()`. The same state, the same bytes."""
    dump_model(file := io.BytesIO(), spec, tensors, extra)
    return file.getvalue()


def dump_model(file: IO[bytes], spec: Spec, tensors: Views, extra: dict[str, Any] | None) -> bool:
    """Write a model into an empty file, a piece at a time. False if a weight is not finite."""
    header = _Header(
        FORMAT_VERSION,
        spec=msgspec.Raw(msgspec.json.encode(spec)),
        extra=msgspec.Raw(msgspec.json.encode(extra or {})),
    )
    return _dump(file, header, tensors)


def fingerprint(data: bytes, name: str | Path) -> str:
    """A digest of a file's model, leaving out its `extra`.

    It is taken of the spec and tensors as they are stored, so it stays the same when a later
    release loads them with more settings or tensors. Loops store it.
    """
    header = _read_header(data, name)
    header.extra = msgspec.Raw(b"{}")
    _dump(file := io.BytesIO(), header, view_tensors(data))
    return hashlib.sha256(file.getbuffer()).hexdigest()


def _dump(file: IO[bytes], header: _Header, tensors: Views) -> bool:
    header.checksum = 2**32 - 1  # The longest, which leaves room for the real one.

    def index(size: int = 0) -> bytes:
        return encode_index(tensors, {_HEADER_KEY: msgspec.json.encode(header).decode()}, size)

    size = file.write(index())
    header.checksum, finite = _scan(header, tensors, file.write)
    file.seek(0)
    file.write(index(size))
    return finite


def decode_model(data: bytes, name: str | Path, read: ReadStored | None = None) -> Stored:
    """Verify and load the bytes of the file `name`. A snapshot's encoder comes from `read`, or
    from the folder that the file is in."""
    with _verified(data, name) as (spec, tensors, extra):
        return Stored(build_learner(spec, _with_encoder(spec, tensors, name, read)), extra)


def decode_policy(
    data: bytes, name: str | Path, read: ReadStored | None = None
) -> tuple[Spec, Tensors]:
    """The whole policy of a file, with none of the memory that the rest of a learner takes."""
    with _verified(data, name) as (spec, tensors, _):
        constants = constants_in(_with_encoder(spec, tensors, name, read))
        blank = learner_class(spec)(complete_spec(spec), State(constants))
        shared = constant_tensors(blank.state.constants)
        served = (blank.state.whole_policy().keys() - shared.keys()) & tensors.keys()
        return blank.spec, shared | {each: tensors[each].copy() for each in served}


def read_model(path: str | Path) -> Stored:
    return decode_model(read_model_bytes(path), path)


def read_model_bytes(path: str | Path) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise FileError(path, f"cannot read the model: {error.strerror}") from error


def write_model(path: str | Path, learner: Learner, extra: dict[str, Any] | None = None) -> None:
    with open_atomically(Path(path)) as file:
        dump_model(file, learner.spec, learner.state.views(), extra)


def without_encoder(learner: Predicting) -> Views:
    """The tensors of a snapshot, whose store keeps the encoder apart."""
    left_out = constant_tensors(learner.encoder.files if learner.encoder else {})
    return {name: view for name, view in learner.state.views().items() if name not in left_out}


def encoder_name(spec: EncoderSpec) -> str:
    """Where an encoder lies among snapshots."""
    return f"{_ENCODERS}/{spec.digest}"


def read_encoder(spec: EncoderSpec, read: ReadStored) -> Encoder:
    if (encoder := loaded_encoder(spec)) is not None:
        return encoder
    name = encoder_name(spec)
    try:
        with _verified(read(name), name) as (_, tensors, _):
            return load_encoder(spec, constants_in(tensors))
    except FileError as error:
        raise EncoderFileError(
            f"{name}.model",
            f"the snapshots' encoder, {spec.source}, is missing or damaged ({error.cause}); "
            "`serve --model` puts it back, given the model that brought it",
        ) from error


def _with_encoder(
    spec: Spec, tensors: Tensors, name: str | Path, read: ReadStored | None
) -> Tensors:
    def read_beside(stored: str) -> bytes:
        return read_model_bytes(Path(name).parent / f"{stored}.model")

    if spec.encoder is None or any(is_constant(it) and it.endswith(GRAPH) for it in tensors):
        return tensors
    return tensors | constant_tensors(read_encoder(spec.encoder, read or read_beside).files)


@contextmanager
def _verified(data: bytes, name: str | Path) -> Iterator[tuple[Spec, Tensors, dict[str, Any]]]:
    header = _read_header(data, name)
    try:
        tensors = view_tensors(data)
        checksum, finite = _scan(header, tensors)
        if checksum != header.checksum:
            raise ValueError("its checksum does not match")
        if not finite:
            raise ValueError("it holds weights that are not finite")
        extra = msgspec.json.decode(header.extra, type=dict[str, Any])
        spec = _read_spec(header, name)
        yield spec, migrated_tensors(spec, tensors, header.version), extra
    except (SettingsError, ValueError, KeyError, MemoryError) as error:
        raise FileError(name, f"the model is damaged or incomplete: {error}") from error


def _read_spec(header: _Header, name: str | Path) -> Spec:
    """The checksum has matched, so a spec that does not fit was written that way."""
    try:
        spec = msgspec.json.decode(header.spec, type=Spec)
    except msgspec.ValidationError as error:
        raise NewerFormatError(
            name,
            f"this release does not know the model's settings ({error}); upgrade streaming-bls",
        ) from error
    return migrated_spec(spec, header.version)


def _read_header(data: bytes, name: str | Path) -> _Header:
    try:
        header = msgspec.json.decode(read_metadata(data)[_HEADER_KEY], type=_Header)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise FileError(name, "not a streaming-bls model, or a truncated one") from error
    if header.version > FORMAT_VERSION:
        raise NewerFormatError(
            name,
            f"the model has format version {header.version} and this release reads up to "
            f"{FORMAT_VERSION}; upgrade streaming-bls",
        )
    return header


def _scan(
    header: _Header, tensors: Views, write: Callable[[memoryview], object] | None = None
) -> tuple[int, bool]:
    """One pass over the data: its checksum, and whether every weight is finite."""
    checksum, finite = zlib.crc32(bytes(header.spec) + bytes(header.extra)), True
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name} {tensor.dtype} {tensor.shape}".encode(), checksum)
        for piece in tensor.pieces() if isinstance(tensor, Rows) else [tensor]:
            data = np.ascontiguousarray(piece).reshape(-1).data
            checksum, finite = zlib.crc32(data, checksum), finite and all_finite({name: piece})
            if write is not None:
                write(data)
    return checksum, finite
