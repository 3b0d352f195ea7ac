"""64-bit hashing of strings and their combinations, the same on every machine."""

import numpy as np

from streaming_bls.compiled import inlined

MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@inlined
def mix(state: np.uint64 | int, value: np.uint64 | int) -> np.uint64:
    """Fold one more value into a hash. The order of values matters."""
    mixed = (np.uint64(state) + np.uint64(value) + np.uint64(1)) * MULTIPLIER
    return (mixed ^ (mixed >> np.uint64(29))) * MULTIPLIER


@inlined
def row_of(feature: np.uint64, rows: int) -> int:
    """The row of a feature in a table whose size is a power of two."""
    return np.int64(feature >> np.uint64(36)) & (rows - 1)  # type: ignore[return-value]
