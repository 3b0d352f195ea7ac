"""The experiments' loop and estimates, against the live loop and exact values."""

import numpy as np
import pytest

from simulators.support.bandit import Problem, run, shuffled_passes, stages, tune
from simulators.support.convergence import estimate
from simulators.support.learning import learn
from simulators.support.noun_phrases import LABELS, POSTER_MODEL, Corpus, chunking_problem
from streaming_bls.events.decision import Decision, Input
from streaming_bls.events.example import Example
from streaming_bls.events.feedback import Feedback
from streaming_bls.scores import Tally
from streaming_bls.scores.spans import labels_of, spans_of
from streaming_bls.tasks import metric_for
from streaming_bls.weights.random import new_random
from tests.support.loglinear import listed

LOSSES = np.array([0.9, 0.1, 0.5, 0.7])


class ListUser:
    def loss(self, index, parts):
        return LOSSES[parts[0]]


def list_problem():
    case = listed("rerank", None)
    return case, Problem(
        lambda settings: listed("rerank", None, **settings).learner,
        [case.structure],
        ListUser(),
        lambda weights: -case.probabilities(1, weights) @ LOSSES,
    )


def random_sentences(count):
    generator = np.random.default_rng(0)
    for length in generator.integers(1, 8, count):
        words = generator.choice(list("abcde"), length).tolist()
        labels = labels_of(spans_of(generator.choice(LABELS, length).tolist()), length)
        yield Example(Input(words, [words]), labels)


def test_the_compiled_loop_learns_what_the_live_loop_does():
    examples = list(random_sentences(40))
    problem = chunking_problem(Corpus(examples, [], []), POSTER_MODEL | {"bits": 10})
    compiled, live = (problem.build({"learner": "pr"}) for _ in "ab")
    list(stages(problem, compiled, 200, 3))

    random, tally = new_random(0), Tally(metric_for("chunk"))
    for index in shuffled_passes(40, 200, 0):
        example = examples[index]
        (pair,) = live.explore([example.input], random)
        losses = {name: tally.add(example, shown) for name, shown in zip("ab", pair, strict=True)}
        learn(live, [(Decision("d", 0, example.input, *pair), Feedback("d", losses=losses))])
    assert np.abs(live.weights).max() > 0.1
    np.testing.assert_allclose(compiled.weights, live.weights, atol=1e-5)


def test_a_run_keeps_the_weights_that_did_best_on_dev():
    _, problem = list_problem()
    scores, seen = iter([0, 1, 5, 2, 3]), []

    def dev_score(weights):
        seen.append(weights)
        return next(scores)

    result = run(problem._replace(dev_score=dev_score), {}, 40, checks=4)
    assert (result.iterations, result.dev_score) == (20, 5)
    np.testing.assert_array_equal(result.weights, seen[2])
    assert not np.array_equal(result.weights, seen[-1])


def test_tuning_carries_each_choice_into_the_next():
    choices = {"learning_rate": (1e-4, 0.1), ("l2", "momentum"): [(0.0, 0.0), (5.0, 0.0)]}
    best, tried = tune(list_problem()[1], {"plain": True, "l2": 1.0}, choices, 400)
    assert best == {"plain": True, "learning_rate": 0.1, "l2": 0.0, "momentum": 0.0}
    assert len(tried) == 4


def test_the_estimated_constants_match_the_exact_ones():
    case, problem = list_problem()
    settings = {"plain": True, "learning_rate": 0.01}
    first, learner = case.learner.weights, problem.build(settings)
    list(stages(problem, learner, 200, 1))

    def moments(weights):
        chances, features = case.probabilities(1, weights), case.features[:, :, 0]
        gradients = LOSSES[:, None] * (features - chances @ features)
        return chances @ gradients, chances @ (gradients**2).sum(axis=1)

    mean, square = moments(learner.weights)
    slope = np.linalg.norm(mean - moments(first)[0]) / np.linalg.norm(learner.weights - first)
    found = estimate(problem, settings, 200, checkpoints=1, samples=10_000)
    assert found == pytest.approx((square, slope, square - mean @ mean), rel=0.1)
