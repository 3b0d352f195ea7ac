"""The estimators, on a bandit whose true loss is known exactly."""

import numpy as np
import pytest

from streaming_bls.offline.estimators import NoSupportError, Samples, estimate_loss

LOSSES = np.array([0.9, 0.5, 0.1])
ESTIMATORS = ("ips", "self_normalised", "doubly_robust")


def draw(logging, target, events, seed=0, features=None):
    random = np.random.default_rng(seed)
    features = np.eye(3) if features is None else features
    shown = random.choice(3, events, p=logging)
    return Samples(
        np.clip(LOSSES[shown] + random.uniform(-0.1, 0.1, events), 0, 1),
        np.array(target)[shown] / np.array(logging)[shown],
        features[shown],
        np.tile(target @ features, (events, 1)),
    )


@pytest.mark.parametrize("features", [np.eye(3), np.array([[1.0, 0], [1, 1], [1, 0]])])
def test_intervals_hold_the_truth_whether_or_not_the_loss_model_can_be_right(features):
    logging, target = [0.6, 0.3, 0.1], [0.1, 0.3, 0.6]
    runs = [estimate_loss(draw(logging, target, 2000, seed, features)) for seed in range(200)]
    for name in ESTIMATORS:
        estimates, lows, highs = np.array([getattr(run, name) for run in runs]).T
        truth = LOSSES @ target
        assert estimates.mean() == pytest.approx(truth, abs=0.003)
        assert np.mean((lows <= truth) & (truth <= highs)) >= 0.93
        assert np.median(highs - lows) < 0.1


def test_a_good_loss_model_cuts_the_error():
    logging, target = [0.6, 0.3, 0.1], [0.1, 0.3, 0.6]
    runs = [estimate_loss(draw(logging, target, 2000, seed)) for seed in range(50)]
    spread = {name: np.std([getattr(run, name).estimate for run in runs]) for name in ESTIMATORS}
    assert spread["doubly_robust"] < spread["self_normalised"] / 2


def test_outputs_that_the_log_lacks_widen_the_intervals():
    target = [0.15, 0.15, 0.7]
    found = estimate_loss(draw([0, 0.5, 0.5], target, 20_000))
    for name in ESTIMATORS:
        assert getattr(found, name).low <= LOSSES @ target <= getattr(found, name).high


@pytest.mark.parametrize(
    ("logging", "events", "cause"),
    [([0.5, 0.5, 0], 5000, "about 0% of what"), ([0.5, 0.49, 0.01], 5000, "are worth")],
)
def test_no_support_is_refused(logging, events, cause):
    with pytest.raises(NoSupportError, match=cause):
        estimate_loss(draw(logging, [0, 0, 1], events, seed=1))
