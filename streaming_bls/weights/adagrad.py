"""AdaGrad on the rows of a table, with a floor under the step so that it never stops adapting."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined, inner
from streaming_bls.weights.lanes import (
    LANES,
    exp,
    load,
    minimum,
    prefetch,
    splat,
    sqrt,
    store,
    total,
)
from streaming_bls.weights.rows import Row, prefetch_column
from streaming_bls.weights.table import Table, touch

# A block of actions with less squared gradient than this is not worth its cache misses.
NEGLIGIBLE = 1e-5


class AdaGrad(NamedTuple):
    rate: float
    damping: float  # Added to the sum of squares: it tempers a weight's first steps.
    ceiling: float  # The sum of squares stops here.
    dense_pace: float = 0.0  # A factor on the rate, for the weights of an encoder's vectors.
    shared_damping: float = 0.0  # More of it, for the weights that many words share.
    # Whether a step stops short of a squared error's target, however high the rate is
    # (Karampatziakis and Langford 2011).
    normalised: bool = False


@inlined
def slowed(optimiser: AdaGrad, pace: float) -> AdaGrad:
    rate, damping, ceiling, dense_pace, shared_damping, normalised = optimiser
    return AdaGrad(rate * pace, damping, ceiling, dense_pace, shared_damping, normalised)


@inner
def descend(
    table: Table,
    rows: NDArray[np.uint32],
    paces: Row,
    shared: NDArray[np.bool_],
    gradient: Row,
    optimiser: AdaGrad,
) -> float:
    """Step each row against the gradient, and return its squared norm.

    No weight moves by more than the rate times its row's pace, however large the gradient is.
    `shared` marks the rows that many words have, and is empty if none does.
    """
    rate, damping = splat(optimiser.rate), splat(optimiser.damping)
    ceiling = splat(optimiser.ceiling)
    for start in range(0, len(gradient), LANES):
        if total(load(gradient, start) * load(gradient, start)) > NEGLIGIBLE:
            prefetch_column(table.squares, rows, start)
    for row in rows:
        prefetch(table.flags.ctypes.data + row)
    norm = 0.0
    for start in range(0, len(gradient), LANES):
        slope = load(gradient, start)
        square = slope * slope
        size = total(square)
        if not NEGLIGIBLE < size < np.inf:
            continue
        norm += size
        step = rate * slope
        if optimiser.normalised:
            reach = splat(0)  # How far the score moves for each unit of step.
            for index in range(len(rows)):
                seen = load(table.squares[rows[index]], start) + square
                reach = reach + splat(paces[index]) / sqrt(seen + damping)
            step = slope * (splat(1) - exp(splat(0) - rate * reach)) / reach
        for index in range(len(rows)):
            values, squares = table.values[rows[index]], table.squares[rows[index]]
            seen = load(squares, start) + square
            store(squares, start, minimum(seen, ceiling))
            if len(shared) and shared[index]:
                seen = seen + splat(optimiser.shared_damping)
            change = step * splat(paces[index]) / sqrt(seen + damping)
            store(values, start, load(values, start) - change)
    if norm > 0:
        for row in rows:
            touch(table, row)
    return norm * len(rows)
