"""`thompson`: each action with its posterior probability of costing least. Section 2.4.

An action's cost is linear in the features, with a Gaussian posterior over its weights. The mean is
the policy. The precision is diagonal: one for the prior, plus one for each deviation that took the
action with that feature present.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inner
from streaming_bls.policies.search import Search, find_rows
from streaming_bls.weights.rows import Row, fill
from streaming_bls.weights.table import Table, touch

_INTERVALS = 64
_REACH = 4.5  # In standard deviations.


class Thompson(NamedTuple):
    observations: NDArray[np.float32]
    prior_deviation: float  # Of a cost whose features are all new.
    scratch: NDArray[np.float64]  # Three rows as wide as the scores.

    def distribution(self, search: Search, state: int, scores: Row, mask: Row, out: Row) -> None:
        find_rows(search, state)
        deviations = self.scratch[0]
        for action in range(len(scores)):
            variance = 0.0
            for row in search.rows:
                variance += 1 / (1 + abs(self.observations[row, action]))
            deviations[action] = self.prior_deviation * math.sqrt(variance / len(search.rows))
        chance_of_being_best(scores, mask, self.scratch, out)


@inner
def record_observation(search: Search, observations: Table, state: int, action: int) -> None:
    find_rows(search, state)
    for row in search.rows:
        observations.values[row, action] += 1
        touch(observations, row)


@inner
def chance_of_being_best(means: Row, mask: Row, scratch: NDArray[np.float64], out: Row) -> None:
    """For independent Gaussians with the deviations in `scratch[0]`, by numerical integration.

    The chance that the highest draw falls in an interval is exact. It is shared among the actions
    by how much the log of each one's distribution function rises there.
    """
    deviations, below, rise = scratch[0], scratch[1], scratch[2]
    low = high = -np.inf
    for action in range(len(means)):
        if mask[action]:
            low = max(low, means[action] - _REACH * deviations[action])
            high = max(high, means[action] + _REACH * deviations[action])
    fill(out, 0)
    all_below = 0.0
    for point in range(_INTERVALS + 1):
        # Closer together at the low end, where the narrowest contender lies.
        edge = low + (high - low) * (point / _INTERVALS) ** 2
        log_all_below = total_rise = 0.0
        for action in range(len(means)):
            log_below = 0.0
            if mask[action] and means[action] + _REACH * deviations[action] >= low:
                distance = (means[action] - edge) / (deviations[action] * math.sqrt(2))
                log_below = math.log(math.erfc(distance) / 2 + 1e-300)
            rise[action], below[action] = log_below - below[action] if point else 0, log_below
            log_all_below += log_below
            total_rise += rise[action]
        if total_rise > 0:
            for action in range(len(means)):
                out[action] += (math.exp(log_all_below) - all_below) * rise[action] / total_rise
        all_below = math.exp(log_all_below)
