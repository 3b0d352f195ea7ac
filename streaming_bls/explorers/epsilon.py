"""`epsilon`: any legal action, uniformly. Epsilon itself is the share of sentences that deviate."""

from typing import NamedTuple

from streaming_bls.policies.search import Search
from streaming_bls.weights.rows import Row, softmax


class Uniform(NamedTuple):
    sharpness: float = 0.0

    def distribution(self, search: Search, state: int, scores: Row, mask: Row, out: Row) -> None:
        softmax(scores, mask, self.sharpness, out)
