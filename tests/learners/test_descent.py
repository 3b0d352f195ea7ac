"""The sparse optimiser against a dense one."""

import numpy as np
import pytest

from streaming_bls.learners.loglinear.descent import descend
from tests.support.loglinear import new_learner

POWERS = {"constant": 0, "sqrt": 0.5, "linear": 1}


@pytest.mark.parametrize("task", ["tag", "rerank"])
@pytest.mark.parametrize("adagrad", [False, True])
@pytest.mark.parametrize(
    ("decay", "momentum", "l2"),
    [("constant", 0, 0), ("sqrt", 0.5, 0), ("linear", 0, 0.01), ("constant", 0.8, 0.5)],
)
def test_steps_on_a_few_rows_equal_steps_on_all(task, adagrad, decay, momentum, l2):
    settings = {"adagrad": adagrad, "decay": decay, "momentum": momentum, "l2": l2}
    learner = new_learner(task, learning_rate=0.1, decay_steps=20, **settings)
    served = new_learner(task)
    weights, generator = learner.weights.astype(float), np.random.default_rng(0)
    squares, velocity = np.zeros_like(weights), np.zeros_like(weights)
    for step in range(400):
        rows = generator.choice(len(weights), step % 4, replace=False).astype(np.int32)
        gradient = np.zeros_like(weights)
        gradient[rows] = generator.normal(size=(len(rows), weights.shape[1]))
        norm = descend(learner.descent, rows, gradient[rows].astype(np.float32), np.empty(0))
        served.state.apply(learner.state.take_delta())

        assert norm == pytest.approx(np.sum(gradient**2), rel=1e-5)
        rate = 0.1 / (1 + step / 20) ** POWERS[decay]
        if adagrad:
            squares += gradient**2
            gradient /= np.sqrt(squares + 1e-2)
        velocity = momentum * velocity + rate * gradient
        weights = (1 - rate * l2) * weights - velocity
    np.testing.assert_allclose(learner.weights, weights, atol=1e-5)
    np.testing.assert_array_equal(served.weights, learner.weights)
