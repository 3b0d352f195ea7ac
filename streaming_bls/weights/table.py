"""A hashed table of weight rows that knows which rows are in use and which have changed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined, kernel

USED = 1
CHANGED = 2
_CACHE_LINE = 64


class Table(NamedTuple):
    """One row of all actions for each feature. A kernel calls `touch` on each row it writes."""

    values: NDArray[np.float32]
    squares: NDArray[np.float32]  # The optimiser's state for each row; kept in snapshots only.
    flags: NDArray[np.uint8]
    changed: NDArray[np.int32]  # A count, then that many rows.


def new_table(rows: int, width: int, optimiser_width: int) -> Table:
    return Table(
        _aligned_zeros(rows, width),
        _aligned_zeros(rows, optimiser_width),
        np.zeros(rows, np.uint8),
        np.zeros(rows + 1, np.int32),
    )


@inlined
def touch(table: Table, row: int | np.integer) -> None:
    if table.flags[row] != USED | CHANGED:
        table.flags[row] = USED | CHANGED
        table.changed[0] += 1
        table.changed[table.changed[0]] = row


@kernel
def start_at_mean(table: Table, known: NDArray[np.int64], new: NDArray[np.int64]) -> None:
    """Give the `new` columns the mean of the `known`. Their score is then never above all of those,
    as a score of zero may be, and they learn no faster."""
    for row in np.flatnonzero(table.flags):
        for array in (table.values, table.squares):
            if len(known) and array.shape[1]:
                total = 0.0
                for column in known:
                    total += array[row, column]
                for column in new:
                    array[row, column] = total / len(known)
        touch(table, row)


def take_changed_rows(table: Table) -> NDArray[np.int32]:
    """The rows touched since the last call."""
    rows = table.changed[1 : table.changed[0] + 1].copy()
    table.flags[rows] = USED
    table.changed[0] = 0
    return rows


def used_rows(table: Table) -> NDArray[np.int32]:
    return np.flatnonzero(table.flags).astype(np.int32)


def _aligned_zeros(rows: int, width: int) -> NDArray[np.float32]:
    """Zeros that start on a cache line. Their pages cost no memory until they are written."""
    memory = np.zeros(rows * width + _CACHE_LINE // 4, np.float32)
    start = -memory.ctypes.data % _CACHE_LINE // 4
    return memory[start : start + rows * width].reshape(rows, width)
