"""The safetensors container, written a piece at a time and read without a copy.

The library holds three copies of a model at once either way, which would double the memory of the
parameter server. The tests check these files against it.
"""

import math
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from streaming_bls.weights.state import Tensors, Views

_METADATA = "__metadata__"
_TYPES = {
    f"{kind.upper()}{8 * size}": np.dtype(f"<{kind}{size}")
    for kind in "fiu"
    for size in (1, 2, 4, 8)
    if (kind, size) != ("f", 1)
} | {"BOOL": np.dtype(bool)}
_TYPE_NAMES = {dtype: name for name, dtype in _TYPES.items()}


class _Place(msgspec.Struct):
    dtype: str
    shape: tuple[int, ...]
    data_offsets: tuple[int, int]


def encode_index(tensors: Views, metadata: Mapping[str, str], size: int = 0) -> bytes:
    """What comes before the data of `tensors`, in order of name. It is padded to `size` bytes."""
    index: dict[str, Any] = {_METADATA: metadata}
    end = 0
    for name, tensor in sorted(tensors.items()):
        start, end = end, end + math.prod(tensor.shape) * tensor.dtype.itemsize
        index[name] = _Place(_TYPE_NAMES[tensor.dtype], tensor.shape, (start, end))
    text = msgspec.json.encode(index)
    text = text.ljust(max(size - 8, len(text) + -len(text) % 8))
    return len(text).to_bytes(8, "little") + text


def read_metadata(data: bytes) -> dict[str, str]:
    """Raises ValueError or KeyError, like the next."""
    return msgspec.json.decode(_index(data)[0][_METADATA], type=dict[str, str])


def view_tensors(data: bytes) -> Tensors:
    """Read-only arrays over `data`."""
    index, body = _index(data)
    index.pop(_METADATA, None)
    places = {name: msgspec.json.decode(raw, type=_Place) for name, raw in index.items()}
    if sum(place.data_offsets[1] - place.data_offsets[0] for place in places.values()) != len(body):
        raise ValueError("its length is not that of its tensors")
    return {
        name: np.frombuffer(body[slice(*at.data_offsets)], _TYPES[at.dtype]).reshape(at.shape)
        for name, at in places.items()
    }


def _index(data: bytes) -> tuple[dict[str, msgspec.Raw], memoryview]:
    whole, end = memoryview(data), 8 + int.from_bytes(data[:8], "little")
    return msgspec.json.decode(whole[8:end], type=dict[str, msgspec.Raw]), whole[end:]
