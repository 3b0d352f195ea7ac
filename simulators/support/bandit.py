"""The poster's loop on structures built in advance, with the live loop's own kernels.

The simulated user alone holds the gold answers: a learner sees nothing but losses.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, Protocol

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from streaming_bls.compiled import OPTIONS
from streaming_bls.learners.loglinear.descent import Descent
from streaming_bls.learners.loglinear.gradients import (
    GradientEstimator,
    Trial,
    bandit_gradient,
    distributions,
    step,
    trial_log_probability,
)
from streaming_bls.learners.loglinear.learner import LogLinearLearner
from streaming_bls.policies.inference import sample_parts
from streaming_bls.policies.structure import Parts, Rows, Structure, compiled_methods
from streaming_bls.weights.random import Random, new_random

Settings = Mapping[str, Any]


@compiled_methods
class User(Protocol):
    """If it is a NamedTuple, numba compiles its method, and the whole loop with it."""

    def loss(self, index: int, parts: Parts) -> float:
        """The loss of an output of the stream's structure `index`."""


class Problem(NamedTuple):
    build: Callable[[Settings], LogLinearLearner]  # A learner with the starting weights.
    stream: Sequence[Structure]  # A `numba.typed.List` if the user is compiled.
    user: User
    dev_score: Callable[[Rows], float]  # Of a table of weights; higher is better.


class Run(NamedTuple):
    """A run, and the weights on it that scored best on the dev set."""

    settings: Settings
    curve: list[tuple[int, float]]  # Iterations so far, and the dev score.
    iterations: int
    dev_score: float
    weights: Rows
    cpu_seconds: float  # Of learning alone.


def run(problem: Problem, settings: Settings, iterations: int, checks: int = 20) -> Run:
    """Learn, scoring the weights `checks` times along the way."""
    learner = problem.build(settings)
    best, curve, seconds = learner.weights, [(0, problem.dev_score(learner.weights))], 0.0
    for done, spent in stages(problem, learner, iterations, checks):
        weights, seconds = learner.weights, seconds + spent
        score = problem.dev_score(weights)
        if score > max(earlier for _, earlier in curve):
            best = weights
        curve.append((done, score))
    chosen, score = max(curve, key=lambda point: point[1])
    return Run(settings, curve, chosen, score, best, seconds)


def tune(
    problem: Problem, start: Settings, choices: Mapping[Any, Sequence[Any]], iterations: int
) -> tuple[Settings, list[tuple[Settings, float]]]:
    """The best settings on the dev set, choosing one at a time, and all that were tried.

    Settings that depend on each other are chosen together: a tuple of names, with tuples of values.
    """
    tried: list[tuple[Settings, float]] = []
    best = start
    for name, values in choices.items():
        for value in values:
            change = {name: value} if isinstance(name, str) else dict(zip(name, value, strict=True))
            settings = {**best, **change}
            if all(settings != earlier for earlier, _ in tried):
                tried.append((settings, run(problem, settings, iterations, checks=4).dev_score))
        best = max(tried, key=lambda attempt: attempt[1])[0]
    return best, tried


def stages(
    problem: Problem, learner: LogLinearLearner, iterations: int, count: int
) -> Iterator[tuple[int, float]]:
    """Learn in `count` stages, giving after each the iterations so far and its CPU seconds."""
    seed = learner.spec.settings.seed or 0
    random, order = new_random(seed), shuffled_passes(len(problem.stream), iterations, seed)
    play, done = loop_for(problem.user, _play), 0
    arguments = (problem.stream, problem.user, learner.estimator, learner.descent, random)
    play(order[:0], *arguments)  # Compiling is not timed.
    for indices in np.array_split(order, count):
        started = time.process_time()
        play(indices, *arguments)
        done += len(indices)
        yield done, time.process_time() - started


def shuffled_passes(size: int, iterations: int, seed: int) -> NDArray[np.int32]:
    generator = np.random.default_rng(seed)
    passes = [generator.permutation(size).astype(np.int32) for _ in range(iterations // size + 1)]
    return np.concatenate(passes)[:iterations]


def loop_for(user: User, loop: Callable[..., Any]) -> Callable[..., Any]:
    return _compiled(loop) if isinstance(user, tuple) else loop


@register_jitable(**OPTIONS)
def play_once(
    structure: Structure,
    index: int,
    user: User,
    estimator: GradientEstimator,
    descent: Descent,
    random: Random,
) -> Rows:
    """Sample, ask the user, and give the gradient."""
    weights, paired = descent.table.values, estimator.objective.paired
    both = distributions(structure, weights, descent.scale[0], paired)
    first = second = sample_parts(structure, both[0], random)
    first_loss = second_loss = user.loss(index, first)
    if paired:
        second = sample_parts(structure, both[1], random)
        second_loss = user.loss(index, second)
    logged = trial_log_probability(both, first, second, paired)
    trial = Trial(first, second, first_loss, second_loss, logged)
    return bandit_gradient(structure, both, trial, estimator, weights.shape[1])


def _play(
    indices: NDArray[np.int32],
    stream: Sequence[Structure],
    user: User,
    estimator: GradientEstimator,
    descent: Descent,
    random: Random,
) -> None:
    for index in indices:
        structure = stream[index]
        step(structure, descent, play_once(structure, index, user, estimator, descent, random))


@cache
def _compiled(loop: Callable[..., Any]) -> Callable[..., Any]:
    # Not cached on disk: the cache would miss a change to a user.
    return numba.njit(**OPTIONS)(loop)
