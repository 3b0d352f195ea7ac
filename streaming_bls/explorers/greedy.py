"""`greedy`: the policy's own action."""

from typing import NamedTuple

from streaming_bls.policies.search import Search
from streaming_bls.weights.rows import Row, best_action, fill


class Greedy(NamedTuple):
    probability: float = 1.0  # numba needs a field to tell this tuple from the empty one.

    def distribution(self, search: Search, state: int, scores: Row, mask: Row, out: Row) -> None:
        fill(out, 0)
        out[best_action(scores, mask)] = self.probability
