"""Arithmetic on rows whose width is a multiple of `LANES`. A mask row holds ones and zeros."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined
from streaming_bls.weights.lanes import (
    LANES,
    exp,
    first_at_least,
    largest,
    load,
    maximum,
    prefetch,
    splat,
    store,
    total,
    where,
)

Row = NDArray[np.float32]
_EXCLUDED = 1e30


@inlined
def prefetch_rows(values: NDArray[np.float32], rows: NDArray[np.uint32]) -> None:
    for start in range(0, values.shape[1], 2 * LANES):
        prefetch_column(values, rows, start)


@inlined
def prefetch_column(values: NDArray[np.float32], rows: NDArray[np.uint32], action: int) -> None:
    first = np.int64(values.ctypes.data) + action * values.itemsize
    for row in rows:
        prefetch(first + row * values.strides[0])


@inlined
def add_rows(values: NDArray[np.float32], rows: NDArray[np.uint32], base: Row, out: Row) -> None:
    """out = base + the sum of the rows."""
    start = 0
    # Four independent sums hide the latency of an addition.
    while start + 4 * LANES <= len(out):
        first, second = load(base, start), load(base, start + LANES)
        third, fourth = load(base, start + 2 * LANES), load(base, start + 3 * LANES)
        for row in rows:
            weights = values[row]
            first = first + load(weights, start)
            second = second + load(weights, start + LANES)
            third = third + load(weights, start + 2 * LANES)
            fourth = fourth + load(weights, start + 3 * LANES)
        store(out, start, first)
        store(out, start + LANES, second)
        store(out, start + 2 * LANES, third)
        store(out, start + 3 * LANES, fourth)
        start += 4 * LANES
    while start < len(out):
        first, second, third, fourth = load(base, start), splat(0), splat(0), splat(0)
        for at in range(np.uint64(len(rows) // 4)):
            four = rows[np.uint64(4) * at :]
            first = first + load(values[four[0]], start)
            second = second + load(values[four[1]], start)
            third = third + load(values[four[2]], start)
            fourth = fourth + load(values[four[3]], start)
        for row in rows[len(rows) // 4 * 4 :]:
            first = first + load(values[row], start)
        store(out, start, (first + second) + (third + fourth))
        start += LANES


@inlined
def add_column(values: NDArray[np.float32], rows: NDArray[np.uint32], action: int) -> float:
    """One action's entry in the sum of the rows."""
    score = np.float32(0)
    for row in rows:
        score += values[row, np.uint32(action)]
    return score  # type: ignore[return-value]


@inlined
def fill(row: Row, value: float) -> None:
    for start in range(0, len(row), LANES):
        store(row, start, splat(value))


@inlined
def best_action(scores: Row, mask: Row) -> int:
    """The first allowed action with the highest score."""
    top, best = splat(_highest(scores, mask)), -1
    # From the back, and with no early exit, which the processor would mispredict.
    for start in range(len(scores) - LANES, -1, -LANES):
        lane = first_at_least(_masked(scores, mask, start), top)
        best = start + lane if lane < LANES else best
    if best >= 0 and mask[best]:
        return best
    # Scores have overflowed. An illegal action could lead outside the sentence.
    for action in range(len(scores)):
        if mask[action]:
            return action
    return 0


@inlined
def softmax(scores: Row, mask: Row, sharpness: float, out: Row) -> None:
    """Probabilities in proportion to exp(sharpness * score), over the allowed actions."""
    top, zero = splat(_highest(scores, mask)), splat(0)
    mass = zero
    for start in range(0, len(out), LANES):
        below = maximum(top - load(scores, start), zero)
        weight = exp(below * splat(-sharpness)) * load(mask, start)
        store(out, start, weight)
        mass = mass + weight
    scale = splat(1 / total(mass))
    for start in range(0, len(out), LANES):
        store(out, start, load(out, start) * scale)


@inlined
def probability_of(best: int, scores: Row, mask: Row, sharpness: float) -> float:
    """What `softmax` gives the best action."""
    top, mass = splat(scores[best]), splat(0)
    for start in range(0, len(scores), LANES):
        below = maximum(top - load(scores, start), splat(0))
        mass = mass + exp(below * splat(-sharpness)) * load(mask, start)
    return 1 / total(mass)


@inlined
def keep_cheapest(costs: Row, mask: Row) -> None:
    """Turn a row of costs into the mask of the legal actions that cost least."""
    least = np.inf
    for action in range(len(mask)):
        if mask[action]:
            least = min(least, costs[action])
    for action in range(len(mask)):
        costs[action] = mask[action] * (costs[action] <= least)


@inlined
def _highest(scores: Row, mask: Row) -> float:
    top = splat(-_EXCLUDED)
    for start in range(0, len(scores), LANES):
        top = maximum(top, _masked(scores, mask, start))
    return largest(top)


@inlined
def _masked(scores: Row, mask: Row, start: int) -> Any:
    return where(load(mask, start), load(scores, start), splat(-_EXCLUDED))
