"""The stochastic gradients of the log-linear learners (Sokolov et al. 2016), and one step on each.

Every bandit gradient is a number, which an `Objective` makes from the feedback, times the gradient
of the log-probability of what was shown: phi(y) - E[phi] for an output y.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import compiled_methods, kernel
from streaming_bls.learners.loglinear.descent import Descent, descend
from streaming_bls.policies.inference import (
    Distribution,
    distribution_of,
    log_probability,
    part_scores,
)
from streaming_bls.policies.structure import Parts, PerPart, Rows, Structure

_BASELINE_MEMORY = 0.999


class Trial(NamedTuple):
    """What was shown, and what it cost. Without a pair, the second output repeats the first."""

    first: Parts
    second: Parts
    first_loss: float
    second_loss: float
    logged: float  # The log-probability of all that was shown, when it was drawn.


@compiled_methods
class Objective(Protocol):
    """A NamedTuple of a learner's settings, whose method numba compiles."""

    @property
    def paired(self) -> bool:
        """Whether a second output is drawn, under -w."""

    def weigh(self, trial: Trial, importance: float) -> tuple[float, float]:
        """A value and a weight, whose product multiplies the gradient of the log-probability.

        `importance` is the trial's probability now over its logged probability, clipped.
        """


class GradientEstimator(NamedTuple):
    objective: Objective
    max_importance: float
    use_baseline: bool
    history: NDArray[np.float64]  # Decaying sums of past weighted values, and of their weights.


@kernel
def distributions(
    structure: Structure, weights: Rows, scale: float, paired: bool
) -> tuple[Distribution, Distribution]:
    """Those that a trial's first and second outputs come from."""
    scores = part_scores(structure, weights, scale)
    first = distribution_of(structure, scores)
    return first, distribution_of(structure, -scores) if paired else first


@kernel
def trial_log_probability(
    both: tuple[Distribution, Distribution], first: Parts, second: Parts, paired: bool
) -> float:
    return log_probability(both[0], first) + (log_probability(both[1], second) if paired else 0.0)


@kernel
def bandit_gradient(
    structure: Structure,
    both: tuple[Distribution, Distribution],
    trial: Trial,
    estimator: GradientEstimator,
    width: int,
) -> Rows:
    """The poster's s_t, with a row for each of `structure.rows`, or with none if it is zero."""
    objective, history = estimator.objective, estimator.history
    current = trial_log_probability(both, trial.first, trial.second, objective.paired)
    importance = min(np.exp(current - trial.logged), estimator.max_importance)
    value, weight = objective.weigh(trial, importance)
    factor = value * weight
    if estimator.use_baseline:
        # This term has mean zero, since the baseline comes from earlier trials alone.
        factor -= importance * history[0] / (history[1] + 1)
        history[0] = _BASELINE_MEMORY * history[0] + value * weight
        history[1] = _BASELINE_MEMORY * history[1] + weight
    if factor == 0:
        return np.empty((0, width), np.float32)

    amounts = np.zeros(len(both[0].scores))
    _add_surprise(amounts, factor, trial.first, structure.expect(both[0].chart))
    if objective.paired:
        _add_surprise(amounts, -factor, trial.second, structure.expect(both[1].chart))
    return structure.sum_features(amounts, width)


@kernel
def step(structure: Any, descent: Descent, gradient: Rows) -> float:
    """Descend, and return the gradient's squared norm. L2 and momentum act even if it is zero."""
    count = len(gradient)
    return descend(descent, structure.rows[:count], gradient, structure.spreads()[:count])


@kernel
def learn_trial(
    structure: Structure, trial: Trial, estimator: GradientEstimator, descent: Descent
) -> float:
    weights = descent.table.values
    both = distributions(structure, weights, descent.scale[0], estimator.objective.paired)
    gradient = bandit_gradient(structure, both, trial, estimator, weights.shape[1])
    return step(structure, descent, gradient)


@kernel
def learn_target(structure: Structure, target: PerPart, descent: Descent) -> float:
    """A supervised step, on the cross-entropy of the model to the target."""
    weights = descent.table.values
    chart = distribution_of(structure, part_scores(structure, weights, descent.scale[0])).chart
    amounts = structure.expect(chart)
    for part in range(len(amounts)):
        amounts[part] -= target[part]
    return step(structure, descent, structure.sum_features(amounts, weights.shape[1]))


@kernel
def _add_surprise(amounts: PerPart, factor: float, shown: Parts, expected: PerPart) -> None:
    for part in range(len(amounts)):
        amounts[part] -= factor * expected[part]
    for part in shown:
        amounts[part] += factor
