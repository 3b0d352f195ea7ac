"""Estimates of the constants in Ghadimi and Lan's bound on the iterations that SGD needs."""

from collections.abc import Sequence
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from simulators.support.bandit import (
    Problem,
    Settings,
    User,
    loop_for,
    play_once,
    shuffled_passes,
    stages,
)
from streaming_bls.learners.loglinear.descent import Descent
from streaming_bls.learners.loglinear.gradients import GradientEstimator
from streaming_bls.learners.loglinear.learner import LogLinearLearner
from streaming_bls.policies.structure import Rows, Structure
from streaming_bls.weights.random import Random, new_random


class Constants(NamedTuple):
    squared_norm: float  # E|s|^2 at the last weights.
    lipschitz: float  # The largest |E s(w) - E s(w')| / |w - w'| over successive checkpoints.
    variance: float  # E|s - E s|^2, averaged over the checkpoints.


class _Probe(NamedTuple):
    """The stochastic gradient at fixed weights.

    A mean of samples is noisy, which inflates its norm. The product of two independent means
    estimates the squared norm without that bias.
    """

    weights: Rows
    means: tuple[Rows, Rows]
    squared_norm: float


def estimate(
    problem: Problem, settings: Settings, horizon: int, checkpoints: int = 4, samples: int = 8_000
) -> Constants:
    """Learn for `horizon` iterations, drawing twice `samples` gradients at each checkpoint."""
    learner = problem.build(settings)
    probe = _probe(problem, learner, samples)
    slopes, variances = [0.0], []
    for _ in stages(problem, learner, horizon, checkpoints):
        previous, probe = probe, _probe(problem, learner, samples)
        moved = probe.weights - previous.weights
        change = _dot(probe.means[0] - previous.means[0], probe.means[1] - previous.means[1])
        if moved.any():
            slopes.append((max(change, 0.0) / _dot(moved, moved)) ** 0.5)
        variances.append(probe.squared_norm - _dot(*probe.means))
    return Constants(probe.squared_norm, max(slopes), float(np.mean(variances)))


def _probe(problem: Problem, learner: LogLinearLearner, samples: int) -> _Probe:
    weights, add_up = learner.weights, loop_for(problem.user, _add_up)
    estimator = learner.estimator._replace(history=learner.estimator.history.copy())
    means, squares = (np.zeros_like(weights), np.zeros_like(weights)), 0.0
    for half, mean in enumerate(means):
        # The same inputs and random numbers at every checkpoint, so that noise cancels in a change.
        indices, random = shuffled_passes(len(problem.stream), samples, half), new_random(half, 1)
        squares += add_up(
            indices, problem.stream, problem.user, estimator, learner.descent, random, mean
        )
        mean /= samples
    return _Probe(weights, means, squares / (2 * samples))


def _add_up(
    indices: NDArray[np.int32],
    stream: Sequence[Structure],
    user: User,
    estimator: GradientEstimator,
    descent: Descent,
    random: Random,
    total: Rows,
) -> float:
    """Add each input's gradient to `total`, and return the sum of their squared norms."""
    squares = 0.0
    for index in indices:
        structure = stream[index]
        gradient = play_once(structure, index, user, estimator, descent, random)
        squares += _add_gradient(structure.rows, gradient, total)
    return squares


@numba.njit
def _add_gradient(rows: NDArray[np.int32], gradient: Rows, total: Rows) -> float:
    squares = 0.0
    for slot in range(len(gradient)):
        for column in range(gradient.shape[1]):
            total[rows[slot], column] += gradient[slot, column]
            squares += gradient[slot, column] ** 2
    return squares


def _dot(left: Rows, right: Rows) -> float:
    return float(np.einsum("ij,ij->", left, right, dtype=np.float64))
