"""Algorithm 2 of Bandit Learning to Search: what each action at a deviation would have cost."""

from typing import NamedTuple

import numpy as np
from numba import boolean, int32
from numpy.typing import NDArray

from streaming_bls.compiled import inlined, inner
from streaming_bls.learners.search.costs import (
    UNKNOWN_COST,
    Regressors,
    marked_cost,
    predicted_cost,
)
from streaming_bls.learners.search.training_batch import TrainingBatch
from streaming_bls.policies.search import Scorer, score
from streaming_bls.weights.rows import Row, best_action

# Where marks take the place of the regressors: in the whole loss of the action taken, as the paper
# has it; in that action's own cost; or wherever they tell a cost.
WHOLE_LOSS, OWN_MARK, EVERY_MARK = range(3)


class Estimator(NamedTuple):
    rho: Regressors
    reference: Scorer
    marks_used: int
    # The first roll-out from a deviation: each step's state, and the estimated cost from it on.
    signatures: NDArray[np.int64]
    cost_to_go: NDArray[np.float64]


@inlined
def estimate_costs(
    batch: TrainingBatch,
    estimator: Estimator,
    rollout_policy: Scorer,
    actions: NDArray[np.int32],
    step: int,
    costs: Row,
) -> float:
    """Write the cost of the whole sentence after each legal action at the deviation.

    Returns the regressors' own estimate for the action taken.
    """
    search, rho, taken, steps = batch.search, estimator.rho, actions[step], len(actions)
    reuses, roll_in = estimator.marks_used == EVERY_MARK, 0.0
    for earlier in range(step):
        roll_in += _cost(batch, rho, earlier, actions[earlier], reuses)
    # Other roll-outs stop where they rejoin this one.
    rest = _roll_out(batch, estimator, rollout_policy, step, taken, steps, boolean(True))
    modelled = roll_in + predicted_cost(search, rho, step, taken) + rest
    if estimator.marks_used == WHOLE_LOSS:
        costs[taken] = 0
        for played in range(steps):
            costs[taken] += _cost(batch, rho, played, actions[played], boolean(True))
    else:
        costs[taken] = roll_in + _cost(batch, rho, step, taken, boolean(True)) + rest
    mask = search.system.masks[search.system.legal(search.states, step)]
    for action in range(len(mask)):
        if mask[action] and action != taken:
            other = int32(action)
            rest = _roll_out(batch, estimator, rollout_policy, step, other, steps, boolean(False))
            costs[action] = roll_in + _cost(batch, rho, step, other, reuses) + rest
    return modelled


@inlined
def _cost(batch: TrainingBatch, rho: Regressors, state: int, action: int, by_marks: bool) -> float:
    """The regressors' guess, unless the marks are asked and know."""
    cost = marked_cost(batch.search, batch.marks, state, action) if by_marks else UNKNOWN_COST
    return predicted_cost(batch.search, rho, state, action) if cost == UNKNOWN_COST else cost


@inner
def _roll_out(
    batch: TrainingBatch,
    estimator: Estimator,
    policy: Scorer,
    step: int,
    action: int,
    steps: int,
    is_first: bool,
) -> float:
    """The cost of the steps that follow an action. The states go above row `steps`."""
    search, reuses = batch.search, estimator.marks_used == EVERY_MARK
    system, states, cost_to_go = search.system, search.states, estimator.cost_to_go
    state, total = step, 0.0
    for later in range(step + 1, steps):
        system.apply(states, state, action, steps + later)
        state = steps + later
        signature = system.signature(states, state)
        if is_first:
            estimator.signatures[later], cost_to_go[later] = signature, -total
        elif signature == estimator.signatures[later]:
            return total + cost_to_go[later]
        score(search, policy, state)
        action = int32(best_action(policy.scores, system.masks[system.legal(states, state)]))
        total += _cost(batch, estimator.rho, state, action, reuses)
    if is_first:
        for later in range(step + 1, steps):
            cost_to_go[later] += total
    return total
