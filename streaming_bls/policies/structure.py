"""The log-linear structure: all the outputs of one input, as `el`, `pr` and `ce` see them.

An output is a list of parts, such as a forest's edges, and its features are the sum of theirs.
So scores are linear in parts, and every gradient is the features of some amount of each part.
"""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import compiled_methods
from streaming_bls.weights.random import Random

Parts = NDArray[np.int32]  # One output. A part is listed as often as it is used.
PerPart = NDArray[np.float64]  # A number for each part of a structure.
Rows = NDArray[np.float32]  # Rows of weights, or of a gradient.
CROWDED = (
    -1.0
)  # The spread of a feature in a fixed scale that comes with many like it, as words do.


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
