"""`oracle`: the gold action, which only a simulation knows. Section 3.4."""

from typing import NamedTuple

from streaming_bls.features.templates import END, FIRST
from streaming_bls.policies.search import Search
from streaming_bls.tasks.evidence import Evidence
from streaming_bls.weights.rows import Row, best_action, fill, keep_cheapest


class Oracle(NamedTuple):
    gold: Evidence

    def distribution(self, search: Search, state: int, scores: Row, mask: Row, out: Row) -> None:
        search.system.prepare(self.gold, search.states[state, FIRST], search.states[state, END])
        search.system.costs(search.states, state, self.gold, out)
        keep_cheapest(out, mask)
        action = best_action(scores, out)
        fill(out, 0)
        out[action] = 1
