"""The log-linear structure: all the outputs of one input, as `el`, `pr` and `ce` see them.

An output is a list of parts, such as a forest's edges, and its features are the sum of theirs.
So scores are linear in parts, and every gradient is the features of some amount of each part.
"""

from collections.abc import Callable
from functools import wraps
from inspect import isfunction
from typing import Any, Protocol, TypeVar

import numpy as np
from numba import types
from numba.core.typing.collections import NamedTupleAttribute
from numba.extending import infer_getattr, overload_method
from numpy.typing import NDArray

from streaming_bls.compiled import OPTIONS
from streaming_bls.weights.random import Random

Parts = NDArray[np.int32]  # One output. A part is listed as often as it is used.
PerPart = NDArray[np.float64]  # A number for each part of a structure.
Rows = NDArray[np.float32]  # Rows of weights, or of a gradient.
Interface = TypeVar("Interface", bound=type)


@infer_getattr
class _FieldsFirst(NamedTupleAttribute):
    """Without this, a compiled method of any NamedTuple hides every field of the same name."""

    key = types.NamedTuple


def compiled_methods(protocol: Interface) -> Interface:
    """Let kernels call the methods of a protocol on NamedTuples, with its own as defaults."""
    for name, method in vars(protocol).items():
        if isfunction(method) and not name.startswith("_"):
            _compile_method(name, method)
    return protocol


def _compile_method(name: str, declared: Callable[..., Any]) -> None:
    @overload_method(types.BaseNamedTuple, name, jit_options=OPTIONS, strict=False)
    @wraps(declared)  # numba binds a call's arguments by this signature.
    def implementation(owner: Any, *arguments: Any) -> Any:
        return getattr(owner.instance_class, name, declared)


@compiled_methods
class Structure(Protocol):
    """A NamedTuple whose methods numba compiles. They may allocate, and call `inner` functions.

    Only kernels call the methods; `policies/inference.py` has those that Python calls. The
    distribution under -w is that of the negated scores, so scores are always finite, and a
    structure keeps forbidden outputs out by other means.
    """

    @property
    def rows(self) -> NDArray[np.int32]:
        """The distinct rows of the weight table that the parts' features use."""

    def score_parts(self, weights: Rows) -> PerPart:
        """A new array of each part's score under the whole weight table."""

    def sum_features(self, amounts: PerPart, width: int) -> Rows:
        """The sum of each part's features times its amount, with one row for each of `rows`."""

    def inside(self, scores: PerPart) -> tuple[float, Any]:
        """log Z, and a chart of any type for `sample` and `expect`, which leave it unchanged."""

    def sample(self, chart: Any, random: Random) -> Parts:
        """An output, drawn with probability exp(score) / Z."""

    def expect(self, chart: Any) -> PerPart:
        """A new array of the expected number of uses of each part."""

    def decode(self, scores: PerPart) -> Parts:
        """The output with the highest score."""


@compiled_methods
class Scaled(Protocol):
    """What a structure adds if its features come in units that the model does not choose."""

    def spreads(self) -> NDArray[np.float64]:
        """For each of `rows`, how far the feature ranges over the outputs. By default, nothing."""
        return np.empty(0)
