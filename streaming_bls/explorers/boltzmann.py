"""`boltzmann`: each action in proportion to exp(-cost / temperature). Section 2.4."""

from typing import NamedTuple

from streaming_bls.policies.search import Search
from streaming_bls.weights.rows import Row, softmax


class Boltzmann(NamedTuple):
    temperature: float

    def distribution(self, search: Search, state: int, scores: Row, mask: Row, out: Row) -> None:
        softmax(scores, mask, min(1 / self.temperature, 1e12), out)
