"""The optimiser of the log-linear learners: stochastic gradient descent on a few rows at a time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inner, kernel
from streaming_bls.policies.structure import CROWDED, Rows
from streaming_bls.weights.lanes import (
    LANES,
    load,
    maximum,
    minimum,
    prefetch,
    splat,
    sqrt,
    store,
    total,
)
from streaming_bls.weights.table import Table, touch

_ADAGRAD_FLOOR = 1e-2  # Keeps a tiny first gradient from taking a full step.
# Many full first steps at once would make one output certain, and nothing else would be tried.
_CROWDED_FLOOR = 4.0
_LARGEST_STEP = 1e6  # With steps bounded, no run is long enough to overflow a weight.
_LARGEST_FLOAT = 1e38
_SMALLEST_SCALE = 1e-3
_AT_REST = 1e-9
# A feature's unit settles over its first sightings; after them an outlier barely moves it.
_SETTLING_SIGHTINGS = 20
_OUTLIER = 10.0
# A young unit that dwarfs so many spreads in a row came from an outlier, and settles anew.
_DWARFING, _DWARFED_SIGHTINGS = 100.0, 10


class Schedule(NamedTuple):
    """Step t has the rate `rate / (1 + t / decay_steps) ** decay_power`."""

    rate: float
    decay_power: float = 0.0
    decay_steps: float = 1.0
    momentum: float = 0.0
    l2: float = 0.0
    adagrad: bool = True


class Descent(NamedTuple):
    """The weights are `scale[0] * table.values`, so that L2 shrinks them all at no cost."""

    table: Table
    scale: NDArray[np.float64]
    steps: NDArray[np.int64]
    units: Table  # A row's mean spread and its sightings, where a structure reports spreads.
    dwarfed: Table  # How many of a row's latest spreads were far below its unit.
    velocity: Table  # A row's velocity, with a mark in `squares` while it is listed in `moving`.
    moving: NDArray[np.int32]  # A count, then that many rows.
    schedule: Schedule


@kernel
def descend(
    descent: Descent, rows: NDArray[np.int32], gradient: Rows, spreads: NDArray[np.float64]
) -> float:
    """Take a step against `gradient`, and return its squared norm."""
    table, schedule = descent.table, descent.schedule
    rate = schedule.rate / (1 + descent.steps[0] / schedule.decay_steps) ** schedule.decay_power
    descent.steps[0] += 1
    descent.scale[0] *= max(1 - rate * schedule.l2, _SMALLEST_SCALE)
    if descent.scale[0] < _SMALLEST_SCALE:
        _fold_scale(table, descent.scale)

    # With momentum a step goes into the velocity, which is stored at its true scale.
    target = descent.velocity if schedule.momentum else table
    factor = -rate if schedule.momentum else -rate / descent.scale[0]
    if gradient.shape[1] == 1:
        squared_norm = _step_weights(descent, target, rows, gradient, factor, spreads)
    else:
        squared_norm = _step_rows(descent, target, rows, gradient, factor)
    if schedule.momentum:
        _coast(descent, rows)
    return min(squared_norm, _LARGEST_FLOAT)


@inner
def _step_rows(
    descent: Descent, target: Table, rows: NDArray[np.int32], gradient: Rows, factor: float
) -> float:
    """Add `factor` times the gradient to `target`, for a width that is a multiple of `LANES`."""
    adagrad, squares, norm = descent.schedule.adagrad, descent.table.squares, splat(0)
    for row in rows:
        touch(target, row)
        if adagrad:
            prefetch(squares[np.uint32(row)].ctypes.data)
    for start in range(0, gradient.shape[1], LANES):
        for slot in range(len(rows)):
            row, entry = np.uint32(rows[slot]), load(gradient[slot], start)
            norm = norm + entry * entry
            if adagrad:
                so_far = load(squares[row], start) + entry * entry
                store(squares[row], start, so_far)
                entry = entry / sqrt(so_far + splat(_ADAGRAD_FLOOR))
            step = minimum(
                maximum(entry * splat(factor), splat(-_LARGEST_STEP)), splat(_LARGEST_STEP)
            )
            store(target.values[row], start, load(target.values[row], start) + step)
    return total(norm)


@inner
def _step_weights(
    descent: Descent,
    target: Table,
    rows: NDArray[np.int32],
    gradient: Rows,
    factor: float,
    spreads: NDArray[np.float64],
) -> float:
    """The same for rows of one weight, whose features may come in any units."""
    squares, norm = descent.table.squares, 0.0
    for slot, row in enumerate(rows):
        entry, unit = np.float64(gradient[slot, 0]), 1.0
        norm += entry * entry
        if descent.schedule.adagrad:
            if len(spreads) and spreads[slot] > 0:
                unit = _update_unit(descent, row, spreads[slot])
                entry /= max(unit, spreads[slot] / _OUTLIER)
            floor = _CROWDED_FLOOR if len(spreads) and spreads[slot] == CROWDED else _ADAGRAD_FLOOR
            squares[row, 0] = min(squares[row, 0] + entry * entry, _LARGEST_FLOAT)
            entry /= np.sqrt(squares[row, 0] + floor) * unit
        touch(target, row)
        target.values[row, 0] += min(max(entry * factor, -_LARGEST_STEP), _LARGEST_STEP)
    return norm


@inner
def _update_unit(descent: Descent, row: int, spread: float) -> float:
    """A feature's unit is its mean spread. Steps measured in it do not depend on its scale."""
    units = descent.units
    old, sightings = units.values[row, 0], units.values[row, 1] + 1
    is_dwarfed = sightings <= 3 * _SETTLING_SIGHTINGS and _DWARFING * spread < old
    dwarfed = descent.dwarfed.values[row, 0] + 1 if is_dwarfed else 0
    if dwarfed >= _DWARFED_SIGHTINGS:
        old, sightings, dwarfed = 0, 1, 0
    if dwarfed != descent.dwarfed.values[row, 0]:
        touch(descent.dwarfed, row)
        descent.dwarfed.values[row, 0] = dwarfed
    if sightings > _SETTLING_SIGHTINGS:
        spread = min(spread, _OUTLIER * old)
    unit = old + (spread - old) / sightings
    if 0 < 2 * old < unit:
        descent.table.values[row, 0] *= old / unit  # It was learned in too small a unit.
    touch(units, row)
    units.values[row, 0], units.values[row, 1] = unit, sightings
    return unit


@inner
def _fold_scale(table: Table, scale: NDArray[np.float64]) -> None:
    for row in range(len(table.flags)):
        if table.flags[row]:
            touch(table, row)
            for column in range(table.values.shape[1]):
                table.values[row, column] *= scale[0]
    scale[0] = 1.0


@inner
def _coast(descent: Descent, rows: NDArray[np.int32]) -> None:
    """Momentum: move `rows`, and every other row that is not yet at rest, by its velocity."""
    table, velocity, moving = descent.table, descent.velocity, descent.moving
    for row in rows:
        if not velocity.squares[row, 0]:
            velocity.squares[row, 0] = 1
            moving[0] += 1
            moving[moving[0]] = row
    listed, moving[0] = moving[0], 0
    for index in range(1, listed + 1):
        row, fastest = moving[index], 0.0
        touch(table, row)
        for column in range(table.values.shape[1]):
            table.values[row, column] += velocity.values[row, column] / descent.scale[0]
            velocity.values[row, column] *= descent.schedule.momentum
            fastest = max(fastest, abs(velocity.values[row, column]))
        if fastest > _AT_REST:
            moving[0] += 1
            moving[moving[0]] = row
        else:
            velocity.squares[row, 0] = 0
