"""`State`: all that a learner knows, as named arrays that are saved and published."""

import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.weights.table import USED, Table, new_table, take_changed_rows, used_rows

Tensors = dict[str, NDArray[Any]]
_CONSTANT = "constant."
_PIECE_BYTES = 2**20


class Rows(NamedTuple):
    """Some rows of an array, not yet copied out of it."""

    source: NDArray[Any]
    rows: NDArray[np.int32]

    @property
    def dtype(self) -> np.dtype:
        return self.source.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.rows), *self.source.shape[1:]

    def pieces(self) -> Iterator[NDArray[Any]]:
        step = 1 + _PIECE_BYTES // max(1, self.source[0].nbytes)
        for start in range(0, len(self.rows), step):
            yield self.source.take(self.rows[start : start + step], axis=0)


Views = Mapping[str, NDArray[Any] | Rows]


class State:
    """A learner declares its tables and arrays here, and keeps nothing that it learns elsewhere.

    What is `served` is needed to predict, and reaches the prediction servers. `constants`, such as
    a grammar, never change: they are saved and sent with a whole policy, but in no delta.
    """

    def __init__(self, constants: Mapping[str, NDArray[Any]] | None = None) -> None:
        self.constants: Tensors = dict(constants or {})
        self._tables: dict[str, Table] = {}
        self._arrays: Tensors = {}
        self._served: set[str] = set()
        self.prefix = ""

    def within(self, prefix: str) -> "State":
        """The same state, for a second policy that declares its own tables under a prefix."""
        view = copy.copy(self)
        view.prefix = prefix
        return view

    def table(
        self, name: str, rows: int, width: int, *, served: bool, optimiser_width: int = 0
    ) -> Table:
        name = self.prefix + name
        self._tables[name] = new_table(rows, width, optimiser_width)
        if served:
            self._served.add(name)
        return self._tables[name]

    def array(self, name: str, initial: NDArray[Any], *, served: bool) -> NDArray[Any]:
        """Declare a small array, which is always saved and published whole."""
        name = self.prefix + name
        self._arrays[name] = initial
        if served:
            self._served.add(name)
        return initial

    @property
    def tables(self) -> Mapping[str, Table]:
        return self._tables

    @property
    def table_bytes(self) -> int:
        """What the tables take once every row is in use."""
        return sum(table.values.nbytes + table.squares.nbytes for table in self._tables.values())

    def export(self) -> Tensors:
        """A copy of everything, with only the rows in use."""
        return {
            name: view.source.take(view.rows, axis=0) if isinstance(view, Rows) else view
            for name, view in self.views().items()
        }

    def views(self) -> Views:
        """An export whose tables are not copied, so it holds only until the learner next learns."""
        views: dict[str, NDArray[Any] | Rows] = {**constant_tensors(self.constants)}
        for name, table in self._tables.items():
            rows = views[f"{name}.rows"] = used_rows(table)
            views[f"{name}.values"] = Rows(table.values, rows)
            views[f"{name}.squares"] = Rows(table.squares, rows)
        return views | {name: array.copy() for name, array in self._arrays.items()}

    def whole_policy(self) -> Tensors:
        """A copy of all that is served."""
        return constant_tensors(self.constants) | self._policy(used_rows)

    def take_delta(self) -> Tensors:
        """A copy of what is served and has changed since the last delta."""
        return self._policy(take_changed_rows)

    def apply(self, tensors: Mapping[str, NDArray[Any]]) -> None:
        """Write an export, a whole policy or a delta over this state.

        Raises ValueError if a tensor does not fit. Tensors that this state lacks are passed over.
        """
        for name, table in self._tables.items():
            if (rows := tensors.get(f"{name}.rows")) is None:
                continue
            if rows.dtype != np.int32 or rows.ndim != 1:
                raise ValueError(f"the rows of {name} are not a list of numbers")
            if rows.size and not 0 <= rows.min() <= rows.max() < len(table.flags):
                raise ValueError(f"{name} has a row outside its table")
            for part, target in (("values", table.values), ("squares", table.squares)):
                if (source := tensors.get(f"{name}.{part}")) is not None:
                    _check_fit(name, source, (len(rows), target.shape[1]), target.dtype)
                    target[rows] = source
            table.flags[rows] |= USED
        for name, array in self._arrays.items():
            if name in tensors:
                _check_fit(name, tensors[name], array.shape, array.dtype)
                array[...] = tensors[name]

    def _policy(self, select_rows: Callable[[Table], NDArray[np.int32]]) -> Tensors:
        tensors = {
            name: array.copy() for name, array in self._arrays.items() if name in self._served
        }
        for name, table in self._tables.items():
            if name in self._served:
                rows = tensors[f"{name}.rows"] = select_rows(table)
                tensors[f"{name}.values"] = table.values.take(rows, axis=0)
        return tensors


def constant_tensors(constants: Mapping[str, NDArray[Any]]) -> Tensors:
    """Constants under the names that they have in an export."""
    return {_CONSTANT + name: array for name, array in constants.items()}


def constants_in(tensors: Mapping[str, NDArray[Any]]) -> Tensors:
    """The constants of an export or a whole policy, as the writable arrays that kernels expect."""
    return {
        name.removeprefix(_CONSTANT): np.require(array, requirements=["C", "W", "A"])
        for name, array in tensors.items()
        if is_constant(name)
    }


def is_constant(name: str) -> bool:
    return name.startswith(_CONSTANT)


def all_finite(tensors: Mapping[str, NDArray[Any]]) -> bool:
    return all(
        np.isfinite(array).all()
        for name, array in tensors.items()
        if array.dtype.kind == "f" and not is_constant(name)
    )


def _check_fit(name: str, source: NDArray[Any], shape: tuple[int, ...], dtype: np.dtype) -> None:
    if source.shape != shape or source.dtype != dtype:
        raise ValueError(f"{name} is {source.dtype}{source.shape}, not {dtype}{shape}")
