"""The acting half of Algorithm 1: exploit, or roll in, deviate at one step and roll out."""

from typing import NamedTuple, Protocol

import numpy as np
from numba import int64
from numpy.typing import NDArray

from streaming_bls.borrowing import borrow
from streaming_bls.compiled import inlined, inlined_methods, kernel
from streaming_bls.policies.rollout import Played, first_step, roll_out
from streaming_bls.policies.search import Scorer, Search, score, with_values
from streaming_bls.weights.random import Random, draw, uniform
from streaming_bls.weights.rows import Row, best_action, softmax

NO_STEP = -1
_LEAST_DOUBT = 1e-3  # Keeps every step possible when they are chosen by uncertainty.
_UNIFORM, _UNCERTAINTY, _REGRET = range(3)
STEP_RULES = {"uniform": _UNIFORM, "uncertainty": _UNCERTAINTY, "regret": _REGRET}

DEVIATION = np.dtype(
    [("step", "i8"), ("step_probability", "f8"), ("probability", "f8"), ("by_reference", "?")],
    align=True,
)


@inlined_methods
class Explorer(Protocol):
    def distribution(self, search: Search, state: int, scores: Row, mask: Row, out: Row) -> None:
        """Write the probability of each action at a state, given the policy's scores."""


class Plan(NamedTuple):
    epsilon: float  # The share of sentences with a deviation.
    step_rule: int
    beta: float  # The share of those that the reference rolls out.
    reference: NDArray[np.float32]
    exploited: NDArray[np.float32]  # The other sentences get one of these tables, drawn uniformly.
    regressors: Scorer  # Only the rule `regret` reads them.


@kernel
def explore_batch(
    search: Search,
    latest: Scorer,
    explorer: Explorer,
    plan: Plan,
    random: Random,
    played: Played,
    deviations: NDArray[np.void],
) -> None:
    search = borrow(search)
    chances = np.empty(len(latest.scores), np.float32)
    weights = np.empty(len(search.states), np.float64)
    for sentence, deviation in enumerate(deviations):
        if uniform(random) >= plan.epsilon:
            drawn = plan.exploited[int(uniform(random) * len(plan.exploited))]
            roll_out(search, with_values(latest, drawn), played, sentence, int64(0))
            deviation.step = NO_STEP
            continue
        roll_out(search, latest, played, sentence, int64(0))
        first, end = first_step(search, sentence), first_step(search, sentence + 1)
        for at in range(first, end):
            weights[at - first] = _worth(search, plan, played, at - first, at)
        step = draw(weights[: end - first], random)
        deviation.step_probability = _share(weights[: end - first], step)
        score(search, latest, step)
        mask = search.system.masks[search.system.legal(search.states, step)]
        explorer.distribution(search, step, latest.scores, mask, chances)
        action = draw(chances, random)
        deviation.step, deviation.probability = step, _share(chances, action)
        deviation.by_reference = uniform(random) < plan.beta
        if action != played.actions[first + step] or deviation.by_reference:
            softmax(latest.scores, mask, latest.sharpness, chances)
            played.actions[first + step], played.probabilities[first + step] = (
                action,
                chances[action],
            )
            rest = plan.reference if deviation.by_reference else latest.values
            roll_out(search, with_values(latest, rest), played, sentence, step + 1)


@inlined
def _worth(search: Search, plan: Plan, played: Played, step: int, at: int) -> float:
    """In proportion to the chance that a step is chosen. `at` is its place in `played`."""
    doubt = 1 - played.probabilities[at] + _LEAST_DOUBT
    if plan.step_rule != _REGRET:
        return doubt if plan.step_rule == _UNCERTAINTY else 1.0
    # The regressors learn from every token, and so know before the policy where it is wrong.
    scores = plan.regressors.scores
    score(search, plan.regressors, step)
    best = best_action(scores, search.system.masks[search.system.legal(search.states, step)])
    regret = max(min(scores[best], 1.0) - min(max(scores[played.actions[at]], 0.0), 1.0), 0.0)
    return (regret + doubt) ** 3


@inlined
def _share(weights: NDArray[np.floating], index: int) -> float:
    total = 0.0
    for weight in weights:
        total += weight
    return weights[index] / total
