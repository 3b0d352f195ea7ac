"""Each update's mean, over all that can be shown, is the gradient that the docs state."""

from itertools import product

import numpy as np
import pytest

from simulators.support.learning import learn
from streaming_bls.events.decision import Decision, Output
from streaming_bls.events.example import Example
from streaming_bls.events.feedback import Feedback
from streaming_bls.learners.loglinear.gradients import learn_target
from tests.support.loglinear import listed

PAIR_LOSSES = {
    "signed": lambda excess: excess,
    "shifted": lambda excess: np.minimum(1, 1 + excess),
    "continuous": lambda excess: np.maximum(0, excess),
    "binary": lambda excess: (excess > 0).astype(float),
}
SETTINGS = {"adagrad": False, "learning_rate": 1.0, "max_importance": 1e6, "spread": 0.05}

shapes = pytest.mark.parametrize(("task", "order"), [("tag", 1), ("chunk", 2), ("rerank", None)])
baselines = pytest.mark.parametrize("baseline", [False, True])
delays = pytest.mark.parametrize("late", [False, True])


def losses_of(case):
    return np.random.default_rng(2).random(len(case.outputs))


def serving_weights(case, late):
    """Late feedback is for outputs that other weights drew."""
    weights = case.learner.weights
    return weights + late * np.random.default_rng(3).normal(0, 0.05, weights.shape)


def shown(case, index, probabilities):
    labels, ranking = case.outputs[index].labels, case.outputs[index].ranking
    return Output(labels=labels, ranking=ranking, log_probability=np.log(probabilities[index]))


def update(case, feedback, first, second=None):
    """What one event subtracts from the weights, which are then put back."""
    learner, before = case.learner, case.learner.weights
    learner.estimator.history[:] = 3.0, 4.0
    learn(learner, [(Decision("d", 0, case.given, first, second), feedback)])
    after, learner.descent.table.values[:] = learner.weights, before
    return before - after


def mean_update(case, losses, late):
    served = case.probabilities(weights=serving_weights(case, late))
    return sum(
        chance * update(case, Feedback("d", loss=losses[index]), shown(case, index, served))
        for index, chance in enumerate(served)
    )


def assert_is_gradient(case, found, objective):
    """Compare with central differences of the objective itself."""
    weights = case.learner.weights.astype(float)
    wanted = np.zeros_like(weights)
    for at in zip(*np.nonzero(case.features.any(axis=0)), strict=True):
        nudge = np.zeros_like(weights)
        nudge[at] = 1e-5
        wanted[at] = (objective(weights + nudge) - objective(weights - nudge)) / 2e-5
    assert np.abs(wanted).max() > 0.01
    np.testing.assert_allclose(found, wanted, atol=1e-4)


@shapes
@baselines
@delays
def test_el_descends_on_expected_loss(task, order, baseline, late):
    case = listed(task, order, "el", baseline=baseline, **SETTINGS)
    losses = losses_of(case)
    found = mean_update(case, losses, late)
    assert_is_gradient(case, found, lambda weights: case.probabilities(1, weights) @ losses)


@shapes
@baselines
@delays
@pytest.mark.parametrize("clip", [1e-6, 0.3])
def test_ce_descends_on_cross_entropy_with_clipped_gains(task, order, baseline, late, clip):
    case = listed(task, order, "ce", baseline=baseline, clip=clip, **SETTINGS)
    losses, served = losses_of(case), case.probabilities(weights=serving_weights(case, late))
    gains = (1 - losses) * np.minimum(1, served / clip)
    found = mean_update(case, losses, late)
    assert_is_gradient(case, found, lambda weights: -gains @ np.log(case.probabilities(1, weights)))


@pytest.mark.parametrize(("task", "order"), [("tag", 2), ("rerank", None)])
@pytest.mark.parametrize("form", PAIR_LOSSES)
@pytest.mark.parametrize(("baseline", "late"), [(False, False), (True, True)])
def test_pr_descends_on_the_expected_loss_of_a_pair(task, order, form, baseline, late):
    case = listed(task, order, "pr", baseline=baseline, pair_feedback=form, **SETTINGS)
    losses, weights = losses_of(case), serving_weights(case, late)
    first, second = case.probabilities(1, weights), case.probabilities(-1, weights)
    found = 0
    for a, b in product(range(len(losses)), repeat=2):
        feedback = Feedback("d", losses={"a": losses[a], "b": losses[b]})
        outputs = shown(case, a, first), shown(case, b, second)
        found += first[a] * second[b] * update(case, feedback, *outputs)
    pair_losses = PAIR_LOSSES[form](losses[:, None] - losses)
    assert_is_gradient(
        case, found, lambda w: case.probabilities(1, w) @ pair_losses @ case.probabilities(-1, w)
    )


@shapes
def test_supervision_descends_on_the_negative_log_likelihood(task, order):
    case = listed(task, order, **SETTINGS)
    gold = Example(case.given, labels=case.outputs[2].labels, references=["the cat sat on it"])
    before = case.learner.weights
    target = case.learner.policy.target(case.structure, gold)
    learn_target(case.structure, target, case.learner.descent)
    found, case.learner.descent.table.values[:] = before - case.learner.weights, before
    assert_is_gradient(case, found, lambda weights: -np.log(case.probabilities(1, weights)[2]))


def test_the_weight_of_late_feedback_is_clipped():
    case = listed("rerank", None, plain=True, max_importance=3.0)
    feedback, now = Feedback("d", loss=1.0), case.probabilities()
    prompt = update(case, feedback, shown(case, 1, now))
    for rarity, weight in [(2, 2), (1e300, 3)]:
        late = update(case, feedback, shown(case, 1, now / rarity))
        np.testing.assert_allclose(late, weight * prompt, rtol=1e-3)


def test_the_baseline_cuts_the_variance():
    def mean_square(baseline):
        case = listed("tag", 1, baseline=baseline, **SETTINGS)
        now, losses = case.probabilities(), 0.5 + 0.2 * losses_of(case)
        return sum(
            now[index]
            * np.sum(update(case, Feedback("d", loss=loss), shown(case, index, now)) ** 2)
            for index, loss in enumerate(losses)
        )

    assert mean_square(baseline=True) < mean_square(baseline=False) / 10
