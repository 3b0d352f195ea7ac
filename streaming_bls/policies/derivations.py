"""A translation forest as a log-linear structure: its parts are edges, its outputs derivations."""

from typing import NamedTuple

import numpy as np

from streaming_bls.policies.sparse import SparseFeatures, score_sparse, sum_sparse
from streaming_bls.policies.structure import Parts, PerPart, Rows
from streaming_bls.translation.arrays import Ints
from streaming_bls.translation.forest import Forest, inside, outside, sample, viterbi
from streaming_bls.weights.random import Random


class Derivations(NamedTuple):
    """Its chart is each edge's probability given its head."""

    rows: Ints  # The language model's is the first.
    forest: Forest
    features: SparseFeatures  # Of `forest.rules`.

    def score_parts(self, weights: Rows) -> PerPart:
        of_rules = score_sparse(self.features, self.rows, weights)
        weight = np.float64(weights[self.rows[0], 0])
        scores = np.empty(len(self.forest.rule))
        for edge, rule in enumerate(self.forest.rule):
            scores[edge] = of_rules[rule] + weight * self.forest.language_model[edge]
        return scores

    def sum_features(self, amounts: PerPart, width: int) -> Rows:
        of_rules, language_model = np.zeros(len(self.forest.rules)), 0.0
        for edge, rule in enumerate(self.forest.rule):
            of_rules[rule] += amounts[edge]
            language_model += amounts[edge] * self.forest.language_model[edge]
        sums = sum_sparse(self.features, self.rows, of_rules)
        sums[0, 0] += language_model
        return sums

    def inside(self, scores: PerPart) -> tuple[float, PerPart]:
        return inside(self.forest, scores)

    def sample(self, chart: PerPart, random: Random) -> Parts:
        return sample(self.forest, chart, random)

    def expect(self, chart: PerPart) -> PerPart:
        return outside(self.forest, chart)

    def decode(self, scores: PerPart) -> Parts:
        return viterbi(self.forest, scores)
