"""The arrays that hold a system inside a model file, and the checks that make them safe to index.

Kernels do not check bounds, so whatever comes from a file passes through here first.
"""

from collections.abc import Callable, Iterable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int32]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
# In a kernel `int` keeps a number's width, and the tuples in a list must agree in theirs.
wide = cast(Callable[[Any], int], np.int64)

LARGEST_NUMBER = 1e9  # Keeps every sum of products far from overflow.


def pack_words(words: Iterable[str]) -> Bytes:
    return np.frombuffer("".join(f"{word}\n" for word in words).encode(), np.uint8).copy()


def unpack_words(packed: Bytes) -> list[str]:
    check_vector("a word list", packed, np.uint8)
    return packed.tobytes().decode().split("\n")[:-1]


def check_vector(name: str, array: NDArray[Any], dtype: type, size: int | None = None) -> None:
    if array.dtype != dtype or array.ndim != 1 or size not in (None, len(array)):
        raise ValueError(f"{name} has the wrong type or size")
    if array.dtype.kind == "f" and not (np.abs(array) <= LARGEST_NUMBER).all():
        raise ValueError(f"{name} is out of range")


def check_indices(name: str, array: Ints, low: int, stop: int, size: int | None = None) -> None:
    check_vector(name, array, np.int32, size)
    if array.size and not low <= array.min() <= array.max() < stop:
        raise ValueError(f"{name} points outside its table")


def check_starts(name: str, starts: Ints, total: int, parts: int | None = None) -> None:
    """`starts` must cut `total` items into consecutive parts."""
    check_indices(name, starts, 0, total + 1, None if parts is None else parts + 1)
    if not starts.size or starts[0] != 0 or starts[-1] != total or (np.diff(starts) < 0).any():
        raise ValueError(f"{name} is out of order")


def starts_of(sizes: NDArray[np.integer] | list[int]) -> Ints:
    return np.concatenate(([0], np.cumsum(sizes))).astype(np.int32)


def spread(firsts: NDArray[np.integer], sizes: NDArray[np.integer]) -> NDArray[np.int64]:
    """The ranges that begin at `firsts` and have `sizes`, one after another."""
    stops = np.cumsum(sizes, dtype=np.int64)
    return np.repeat(firsts - stops + sizes, sizes) + np.arange(stops[-1] if len(stops) else 0)
