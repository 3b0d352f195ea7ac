"""The guard's tests, on losses drawn from known distributions."""

import random

import pytest

from streaming_bls.loop.state.sequential_tests import Bet, ShiftTest, WorseTest


def ever_worse(seed, live, control, events, alpha):
    """`live` and `control` give the chance of a loss of 1 at each event."""
    chance, test = random.Random(seed), WorseTest()
    for at in range(events):
        is_control = chance.random() < 0.3
        test.add(chance.random() < (control if is_control else live)(at), is_control, 0.0)
        if test.wealth >= 1 / alpha:
            return at
    return None


def test_expected_wealth_stays_at_one_on_the_edge_of_the_hypothesis():
    def expected(bet, rounds):
        if not rounds:
            return bet.wealth
        total = 0.0
        for value, chance in ((1, 0.3), (0, 0.7)):
            after = Bet(bet.rounds, bet.in_play)
            after.play(value, 0.3)
            total += chance * expected(after, rounds - 1)
        return total

    assert expected(Bet(), 10) == pytest.approx(1)


def test_equal_policies_seldom_alarm_however_often_checked_and_however_the_traffic_moves():
    def level(at):
        return 0.1 if at // 300 % 2 else 0.7

    alarms = [ever_worse(seed, level, level, 1500, alpha=0.1) for seed in range(200)]
    assert sum(at is not None for at in alarms) <= 20


def test_a_long_calm_does_not_hide_a_fall():
    found = ever_worse(0, lambda at: 0.05 if at < 50_000 else 0.8, lambda at: 0.2, 51_000, 0.01)
    assert 50_000 < found < 50_500


@pytest.mark.parametrize(
    ("before", "after", "alarms"), [(0.1, 0.9, True), (0.7, 0.0, True), (0.4, 0.5, False)]
)
def test_a_shift_beyond_the_margin_is_found_in_either_direction(before, after, alarms):
    chance, test, most = random.Random(0), ShiftTest(), 0.0
    for _ in range(2000):
        test.add(chance.random() < before, 0.15)
        assert test.wealth < 100
    for _ in range(40):
        test.add(chance.random() < after, 0.15)
        most = max(most, test.wealth)
    assert (most >= 100) == alarms


def test_the_expected_range_stands_in_for_a_history_that_is_too_short():
    blind, told = ShiftTest(), ShiftTest(expected=(0.02, 0.1))
    for _ in range(15):
        blind.add(0.9, 0.15)
        told.add(0.9, 0.15)
    assert blind.wealth == 1
    assert told.wealth > 100
