"""Squared-error regression of costs, for the cost-sensitive policy and for the regressors rho.

A table holds one minus the cost, so zero weights are pessimistic: an action never tried costs 1.
"""

from typing import NamedTuple

import numpy as np
from numba import boolean
from numpy.typing import NDArray

from streaming_bls.borrowing import borrow
from streaming_bls.compiled import inlined, kernel
from streaming_bls.events.judgement import UNJUDGED, WRONG
from streaming_bls.features.templates import NO_TOKEN
from streaming_bls.learners.search.training_batch import TrainingBatch, update_policy
from streaming_bls.policies.search import Scorer, Search, begin, learn_at, score, score_action
from streaming_bls.tasks.evidence import Evidence, Marks
from streaming_bls.weights.adagrad import AdaGrad
from streaming_bls.weights.rows import Row, best_action, fill
from streaming_bls.weights.table import Table

UNKNOWN_COST = -1.0
SUPERVISOR = AdaGrad(0.03, 1.0, np.inf, dense_pace=15.0)
_CLOSE_ENOUGH = 0.05


class Regressors(NamedTuple):
    """rho of section 2.2: for each action, the chance that the user crosses out what it decides."""

    scorer: Scorer
    table: Table
    optimiser: AdaGrad
    gradient: Row


@inlined
def update_one_against_all(batch: TrainingBatch, state: int, costs: Row) -> None:
    """Regress each legal action's score on its cost less the least cost. Overwrites `costs`."""
    regression_errors(batch, state, costs, boolean(False))
    update_policy(batch, state, costs)


@inlined
def regression_errors(batch: TrainingBatch, state: int, costs: Row, capped: bool) -> None:
    """Turn costs into the gradient of that regression.

    If `capped`, an action that costs one error more than the best is as bad as any, and the best
    is held at its target.
    """
    search, scores = batch.search, batch.scorer.scores
    mask = search.system.masks[search.system.legal(search.states, state)]
    least, most = np.inf, -np.inf
    for action in range(len(costs)):
        if mask[action]:
            least, most = min(least, costs[action]), max(most, costs[action])
    score(search, batch.scorer, state)
    bottom, top = (-1.0, 1.0) if capped else (0.0, max(most - least, 1))
    for action in range(len(costs)):
        # A prediction beyond the range of the targets is not an error.
        predicted = min(max(1 - scores[action], bottom), top)
        costs[action] = min(costs[action] - least, top) - predicted if mask[action] else 0


@inlined
def predicted_cost(search: Search, regressors: Regressors, state: int, action: int) -> float:
    """An action that decides no token, such as SHIFT, can get no mark and costs nothing."""
    if search.system.decides(search.states, state, action)[0] == NO_TOKEN:
        return 0.0
    return min(max(1.0 - score_action(search, regressors.table.values, state, action), 0.0), 1.0)


@inlined
def marked_cost(search: Search, marks: Marks, state: int, action: int) -> float:
    """What the marks charge an action: 1 if it gives a token a value that they rule out.

    They always tell it for an action that was played on a judged token.
    """
    token, value = search.system.decides(search.states, state, action)
    if token == NO_TOKEN:
        return 0.0
    verdict, is_named = marks.verdicts[token], value == marks.named[token]
    if verdict == UNJUDGED or (verdict == WRONG and not is_named):
        return UNKNOWN_COST
    return 1.0 if verdict == WRONG or not is_named else 0.0


@inlined
def update_regressors(
    search: Search, regressors: Regressors, marks: Marks, actions: NDArray[np.int32]
) -> None:
    """One training example for each judged step of a derivation whose states are in place."""
    for step, action in enumerate(actions):
        cost = marked_cost(search, marks, step, action)
        if cost == UNKNOWN_COST:
            continue
        error = cost - predicted_cost(search, regressors, step, action)
        if abs(error) > _CLOSE_ENOUGH:
            fill(regressors.gradient, 0)
            regressors.gradient[action] = error
            _descend(search, regressors, step)


@kernel
def fit_policy(batch: TrainingBatch, gold: Evidence, order: NDArray[np.int64]) -> None:
    """A supervised pass: the oracle's costs, capped at 1, along the policy's own path."""
    batch = borrow(batch)
    search, system = batch.search, batch.search.system
    costs = np.empty(len(batch.scorer.scores), np.float32)
    for sentence in order:
        system.prepare(gold, search.words.starts[sentence], search.words.starts[sentence + 1])
        for step in range(begin(search, sentence)):
            system.costs(search.states, step, gold, costs)
            for action in range(len(costs)):
                costs[action] = min(costs[action], 1)
            update_one_against_all(batch, step, costs)
            mask = system.masks[system.legal(search.states, step)]
            system.apply(search.states, step, best_action(batch.scorer.scores, mask), step + 1)


@kernel
def fit_regressors(batch: TrainingBatch, regressors: Regressors, order: NDArray[np.int64]) -> None:
    """A supervised pass: the mark that every legal action would get, along the policy's path."""
    batch = borrow(batch)
    search, system, gradient = batch.search, batch.search.system, regressors.gradient
    for sentence in order:
        for step in range(begin(search, sentence)):
            mask = system.masks[system.legal(search.states, step)]
            score(search, regressors.scorer, step)
            fill(gradient, 0)
            for action in range(len(mask)):
                token, value = system.decides(search.states, step, action)
                if mask[action] and token != NO_TOKEN:
                    predicted = min(max(1 - regressors.scorer.scores[action], 0), 1)
                    gradient[action] = (value != batch.marks.named[token]) - predicted
            _descend(search, regressors, step)
            score(search, batch.scorer, step)
            system.apply(search.states, step, best_action(batch.scorer.scores, mask), step + 1)


@inlined
def _descend(search: Search, rho: Regressors, state: int) -> None:
    learn_at(search, rho.scorer, rho.table, state, rho.gradient, rho.optimiser)
