"""Words' vectors as dense features: which of them a state reads, and the arithmetic on their rows.

Each slot has a row of weights for every dimension. These rows follow the hashed ones in the same
table, so they are published, saved and rolled back like any other.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined, inner
from streaming_bls.features.templates import END, FIRST, POSITION
from streaming_bls.weights.adagrad import NEGLIGIBLE, AdaGrad
from streaming_bls.weights.lanes import LANES, load, minimum, splat, sqrt, store, total
from streaming_bls.weights.rows import Row
from streaming_bls.weights.table import CHANGED, Table, touch

_DAMPING = 1.0


class Slot(NamedTuple):
    """The word at an offset from a field of the state. `pace` is a factor on the learning rate."""

    field: int
    offset: int
    pace: float


class Vectors(NamedTuple):
    """The first `fixed` slots read the position alone, so their scores can be reused."""

    of_words: NDArray[np.float32]  # A row for each token of a batch.
    slots: NDArray[np.float32]  # A `Slot` in each row.
    fixed: int
    first_row: int


def new_vectors(slots: Sequence[Slot], dimensions: int, first_row: int) -> Vectors:
    """Vectors for no words yet."""
    ordered = sorted(slots, key=lambda slot: slot.field != POSITION)
    return Vectors(
        np.empty((0, dimensions), np.float32),
        np.array(ordered, np.float32).reshape(-1, len(Slot._fields)),
        sum(slot.field == POSITION for slot in slots),
        first_row,
    )


NO_VECTORS = new_vectors((), 0, 0)


@inner
def add_vectors(
    vectors: Vectors, values: NDArray[np.float32], state: NDArray[np.int32], fixed: bool, out: Row
) -> None:
    """Add the scores of the fixed slots, or of the others."""
    dimensions = vectors.of_words.shape[1]
    for slot in range(vectors.fixed) if fixed else range(vectors.fixed, len(vectors.slots)):
        token = _token(vectors, slot, state)
        if token < 0:
            continue
        vector, rows = vectors.of_words[token], values[vectors.first_row + slot * dimensions :]
        for start in range(0, len(out), LANES):
            # Two independent sums hide some of the latency of an addition.
            even, odd = load(out, start), splat(0)
            for at in range(0, dimensions - 1, 2):
                even = even + load(rows[at], start) * splat(vector[at])
                odd = odd + load(rows[at + 1], start) * splat(vector[at + 1])
            if dimensions % 2:
                odd = odd + load(rows[dimensions - 1], start) * splat(vector[dimensions - 1])
            store(out, start, even + odd)


@inner
def score_vectors(
    vectors: Vectors, values: NDArray[np.float32], state: NDArray[np.int32], action: int
) -> float:
    """What all the slots add to one action's score."""
    dimensions, score = vectors.of_words.shape[1], 0.0
    for slot in range(len(vectors.slots)):
        token, first = _token(vectors, slot, state), vectors.first_row + slot * dimensions
        for at in range(dimensions if token >= 0 else 0):
            score += values[first + at, action] * vectors.of_words[token, at]
    return score


@inner
def descend_vectors(
    vectors: Vectors, table: Table, state: NDArray[np.int32], gradient: Row, optimiser: AdaGrad
) -> None:
    """Step against a gradient. Whitened dimensions are alike, so a slot's first row holds one sum
    of squares for each action, which all its rows share."""
    dimensions = vectors.of_words.shape[1]
    for slot in range(len(vectors.slots)):
        token, first = _token(vectors, slot, state), vectors.first_row + slot * dimensions
        if token < 0:
            continue
        rate = splat(optimiser.rate * optimiser.dense_pace * vectors.slots[slot, 2])
        vector, rows = vectors.of_words[token], table.values[first:]
        for start in range(0, len(gradient), LANES):
            slope = load(gradient, start)
            if not NEGLIGIBLE < total(slope * slope) < np.inf:
                continue
            seen = load(table.squares[first], start) + slope * slope
            store(table.squares[first], start, minimum(seen, splat(optimiser.ceiling)))
            step = rate * slope / sqrt(seen + splat(_DAMPING + optimiser.shared_damping))
            for at in range(dimensions):
                store(rows[at], start, load(rows[at], start) - step * splat(vector[at]))
        if not table.flags[first] & CHANGED:
            for row in range(first, first + dimensions):
                touch(table, row)


@inlined
def _token(vectors: Vectors, slot: int, state: NDArray[np.int32]) -> int:
    """The word in a slot, or -1 if it would lie outside the sentence."""
    anchor = state[int(vectors.slots[slot, 0])]
    token = anchor + int(vectors.slots[slot, 1])
    return token if anchor >= 0 and state[FIRST] <= token < state[END] else -1
