"""The optimiser of the log-linear learners: stochastic gradient descent on a few rows at a time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inner, kernel
from streaming_bls.policies.structure import Rows
from streaming_bls.weights.blocks import add_row
from streaming_bls.weights.table import Table, touch

_ADAGRAD_FLOOR = np.float32(1e-2)  # Keeps a tiny first gradient from taking a full step.
_LARGEST_STEP = np.float32(1e6)  # With steps bounded, no run is long enough to overflow a weight.
_SMALLEST_SCALE = 1e-3
_AT_REST = 1e-9
# A feature's unit settles over its first sightings; after them an outlier barely moves it.
_SETTLING_SIGHTINGS = 20
_OUTLIER = 10.0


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
    velocity: Table  # A row's velocity, with a mark in `squares` while it is listed in `moving`.
    moving: NDArray[np.int32]  # A count, then that many rows.
    schedule: Schedule


@kernel
def descend(
    descent: Descent, rows: NDArray[np.int32], gradient: Rows, spreads: NDArray[np.float64]
) -> float:
    """Take a step against `gradient`, overwriting it, and return its squared norm."""
    table, schedule = descent.table, descent.schedule
    rate = schedule.rate / (1 + descent.steps[0] / schedule.decay_steps) ** schedule.decay_power
    descent.steps[0] += 1
    descent.scale[0] *= max(1 - rate * schedule.l2, _SMALLEST_SCALE)
    if descent.scale[0] < _SMALLEST_SCALE:
        _fold_scale(table, descent.scale)

    flat = gradient.reshape(gradient.size)
    squared_norm = _squared_norm(flat)
    if schedule.adagrad:
        _observe_spreads(descent, rows, spreads, gradient)
        _adapt(table.squares, rows, gradient)
        for slot, spread in enumerate(spreads):
            if spread > 0:
                gradient[slot, 0] /= descent.units.values[rows[slot], 0]

    stored_scale = 1.0 if schedule.momentum else descent.scale[0]
    factor = np.float32(-rate / stored_scale)
    for index in range(len(flat)):
        flat[index] = min(max(flat[index] * factor, -_LARGEST_STEP), _LARGEST_STEP)
    if schedule.momentum:
        _coast(descent, rows, gradient)
    else:
        _add_rows(table, rows, gradient)
    return squared_norm


@inner
def _squared_norm(values: Rows) -> float:
    total = np.float32(0)
    for index in range(len(values)):
        total += values[index] * values[index]
    return min(float(total), 1e38)


@inner
def _add_rows(table: Table, rows: NDArray[np.int32], steps: Rows) -> None:
    for slot in range(len(rows)):
        touch(table, rows[slot])
        add_row(table.values, rows[slot], steps, slot)


@inner
def _fold_scale(table: Table, scale: NDArray[np.float64]) -> None:
    for row in range(len(table.flags)):
        if table.flags[row]:
            touch(table, row)
            for column in range(table.values.shape[1]):
                table.values[row, column] *= scale[0]
    scale[0] = 1.0


@kernel
def _adapt(squares: Rows, rows: NDArray[np.int32], gradient: Rows) -> None:
    """AdaGrad: divide each entry by the root of the sum of its squares so far."""
    latest, sums = np.empty_like(gradient), np.zeros_like(gradient)
    flat, flat_latest, flat_sums = gradient.ravel(), latest.ravel(), sums.ravel()
    for index in range(len(flat)):
        flat_latest[index] = flat[index] * flat[index]
    for slot in range(len(rows)):
        add_row(squares, rows[slot], latest, slot)
        add_row(sums, slot, squares, rows[slot])
    for index in range(len(flat)):
        flat[index] /= np.sqrt(flat_sums[index] + _ADAGRAD_FLOOR)


@inner
def _observe_spreads(
    descent: Descent, rows: NDArray[np.int32], spreads: NDArray[np.float64], gradient: Rows
) -> None:
    """Put each feature's gradient in units of its mean spread, so its scale does not matter."""
    units = descent.units
    for slot, spread in enumerate(spreads):
        if spread == 0:
            continue
        row = rows[slot]
        touch(units, row)
        old, sightings = units.values[row, 0], units.values[row, 1] + 1
        usual = min(spread, _OUTLIER * old) if sightings > _SETTLING_SIGHTINGS else spread
        unit = old + (usual - old) / sightings
        if 0 < 2 * old < unit:
            descent.table.values[row, 0] *= old / unit  # It was learned in too small a unit.
        units.values[row, 0], units.values[row, 1] = unit, sightings
        gradient[slot, 0] *= usual / spread / unit


@inner
def _coast(descent: Descent, rows: NDArray[np.int32], steps: Rows) -> None:
    """Momentum: add `steps` to the velocity, and move every row that is not yet at rest."""
    table, velocity, moving = descent.table, descent.velocity, descent.moving
    _add_rows(velocity, rows, steps)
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
