import numpy as np
import pytest
from numba import njit

from streaming_bls.weights import rows
from streaming_bls.weights.adagrad import AdaGrad, descend
from streaming_bls.weights.random import draw, new_random
from streaming_bls.weights.table import new_table, take_changed_rows, used_rows


@njit
def score(values, chosen, base, mask, sharpness):
    scores, chances, cheapest = np.empty_like(base), np.empty_like(base), np.floor(base)
    rows.add_rows(values, chosen, base, scores)
    rows.softmax(scores, mask, sharpness, chances)
    rows.keep_cheapest(cheapest, mask)
    best = rows.best_action(scores, mask)
    return scores, chances, cheapest, best, rows.probability_of(best, scores, mask, sharpness)


@njit
def step(table, chosen, paces, gradient, optimiser):
    return descend(table, chosen, paces, chosen % 2 == 1, gradient, optimiser)


@njit
def draws(weights, random, count):
    return np.bincount(np.array([draw(weights, random) for _ in range(count)]))


@pytest.mark.parametrize("width", [8, 24, 32, 56, 72])
@pytest.mark.parametrize("sharpness", [0.0, 1.0, 30.0])
def test_scoring_equals_numpy(width, sharpness):
    chance = np.random.default_rng(width)
    values = chance.normal(size=(50, width)).astype(np.float32)
    chosen, allowed = chance.integers(50, size=20).astype(np.uint32), chance.random(width) < 0.6
    scores, chances, cheapest, best, chance_of_best = score(
        values, chosen, values[0], allowed.astype(np.float32), sharpness
    )
    expected = values[0] + values[chosen].sum(axis=0, dtype=float)
    weights = allowed * np.exp(np.minimum(sharpness * (expected - expected[allowed].max()), 0))
    costs = np.floor(values[0])
    assert scores == pytest.approx(expected, abs=1e-4)
    assert chances == pytest.approx(weights / weights.sum(), abs=1e-4)
    assert not chances[~allowed].any()
    assert best == np.where(allowed, expected, -np.inf).argmax()
    assert chance_of_best == pytest.approx(chances[best], rel=1e-5)
    assert (cheapest == (allowed & (costs == costs[allowed].min()))).all()


def test_adagrad_equals_numpy():
    chance, table = np.random.default_rng(0), new_table(16, 16, 16)
    values, squares = np.zeros((2, 16, 16))
    paces = np.array([1, 2, 0.5], np.float32)
    for _ in range(40):
        chosen = chance.integers(12, size=3).astype(np.uint32)
        gradient = chance.normal(size=16).astype(np.float32)
        norm = step(table, chosen, paces, gradient, AdaGrad(0.1, 0.5, 4.0, shared_damping=7.0))
        assert norm == pytest.approx(3 * (gradient**2).sum(), rel=1e-5)
        for row, pace in zip(chosen, paces, strict=True):
            damping = 0.5 + 7 * (row % 2)
            values[row] -= 0.1 * pace * gradient / np.sqrt(squares[row] + gradient**2 + damping)
            squares[row] = np.minimum(squares[row] + gradient**2, 4.0)
    assert table.values == pytest.approx(values, abs=1e-5)
    assert sorted(take_changed_rows(table)) == list(used_rows(table)) == list(range(12))
    assert not len(take_changed_rows(table))


@pytest.mark.parametrize("rate", [0.01, 0.3, 100.0])
def test_a_normalised_step_is_the_limit_of_many_small_ones(rate):
    table, chosen, paces = new_table(3, 8, 8), np.arange(3, dtype=np.uint32), np.float32([1, 2, 1])
    table.squares[:] = squares = np.random.default_rng(0).uniform(0, 3, (3, 8))
    error = np.linspace(-1, 1, 8, dtype=np.float32)
    step(table, chosen, paces, error, AdaGrad(rate, 0.5, 9.0, normalised=True))
    values, sizes = np.zeros((3, 8)), paces[:, None] / np.sqrt(squares + error**2 + 0.5)
    for _ in range(4_000):
        values -= rate / 4_000 * sizes * (error + values.sum(axis=0))
    assert table.values == pytest.approx(values, abs=1e-3)


@pytest.mark.parametrize("size", [1e18, 1e30, np.inf, np.nan])
def test_no_gradient_moves_a_weight_by_more_than_the_rate(size):
    table, one = new_table(1, 8, 8), np.ones(1, np.float32)
    step(table, np.zeros(1, np.uint32), one, np.full(8, size, np.float32), AdaGrad(0.1, 0.5, 4.0))
    assert np.abs(table.values).max() <= 0.1001


def test_draws_follow_their_weights():
    counts = draws(np.array([0, 1, 0, 3, 0.0]), new_random(0), 40_000)
    assert counts[[0, 2]].tolist() == [0, 0]
    assert counts / 40_000 == pytest.approx([0, 0.25, 0, 0.75], abs=0.01)
