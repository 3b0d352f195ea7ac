"""Real-valued sparse features of parts, with one weight to a row."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import kernel
from streaming_bls.policies.structure import PerPart, Rows


class SparseFeatures(NamedTuple):
    """Part p has the entries from `starts[p]` to `starts[p + 1]`."""

    starts: NDArray[np.int32]
    slots: NDArray[np.int32]  # Indices into the structure's `rows`.
    values: NDArray[np.float32]


@kernel
def distinct_rows(rows: NDArray[np.int32]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The distinct rows in order of appearance, and the slot of each given row among them."""
    size = 16
    while size < 2 * len(rows):
        size *= 2
    buckets = np.full(size, -1, np.int32)
    distinct, slots = np.empty_like(rows), np.empty_like(rows)
    count = 0
    for index, row in enumerate(rows):
        bucket = row & (size - 1)
        while buckets[bucket] >= 0 and distinct[buckets[bucket]] != row:
            bucket = (bucket + 1) & (size - 1)
        if buckets[bucket] < 0:
            buckets[bucket], distinct[count] = count, row
            count += 1
        slots[index] = buckets[bucket]
    return distinct[:count].copy(), slots


@kernel
def score_sparse(features: SparseFeatures, rows: NDArray[np.int32], weights: Rows) -> PerPart:
    starts, slots, values = features
    used = np.empty(len(rows))
    for slot, row in enumerate(rows):
        used[slot] = weights[row, 0]
    scores = np.empty(len(starts) - 1)
    for part in range(len(scores)):
        score = 0.0
        for entry in range(starts[part], starts[part + 1]):
            score += used[slots[entry]] * values[entry]
        scores[part] = score
    return scores


@kernel
def sum_sparse(features: SparseFeatures, rows: NDArray[np.int32], amounts: PerPart) -> Rows:
    starts, slots, values = features
    # Summed in double precision: a gradient is a small difference of large sums.
    sums = np.zeros((len(rows), 1))
    for part, amount in enumerate(amounts):
        if amount != 0:
            for entry in range(starts[part], starts[part + 1]):
                sums[slots[entry], 0] += amount * values[entry]
    return sums.astype(np.float32)
