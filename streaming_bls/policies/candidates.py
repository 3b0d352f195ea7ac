"""An n-best list as a log-linear structure: each candidate is a part, and an output is one."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.policies.sparse import SparseFeatures, score_sparse, sum_sparse
from streaming_bls.policies.structure import Parts, PerPart, Rows
from streaming_bls.weights.random import Random, draw

_SLOPE = 0.01


class Candidates(NamedTuple):
    """Its chart is each candidate's probability."""

    rows: NDArray[np.int32]
    features: SparseFeatures
    ranges: NDArray[np.float64]  # Of each row's feature over the candidates.
    tried: float = 0.0  # About this share of the probability is spread evenly.

    def spreads(self) -> NDArray[np.float64]:
        return self.ranges

    def score_parts(self, weights: Rows) -> PerPart:
        """Raising the lowest scores keeps their order. The gradient takes no notice of it."""
        scores = score_sparse(self.features, self.rows, weights)
        if self.tried == 0:
            return scores
        least = scores.max() + np.log(self.tried / len(scores))
        return np.maximum(scores, least + _SLOPE * (scores - least))

    def sum_features(self, amounts: PerPart, width: int) -> Rows:
        return sum_sparse(self.features, self.rows, amounts)

    def inside(self, scores: PerPart) -> tuple[float, PerPart]:
        highest = scores.max()
        masses = np.exp(scores - highest)
        total = masses.sum()
        return highest + np.log(total), masses / total

    def sample(self, chart: PerPart, random: Random) -> Parts:
        return np.full(1, draw(chart, random), np.int32)

    def expect(self, chart: PerPart) -> PerPart:
        return chart.copy()

    def decode(self, scores: PerPart) -> Parts:
        return np.full(1, scores.argmax(), np.int32)
