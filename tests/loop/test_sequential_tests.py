"""The test against the control group, on losses drawn from known distributions."""

import random

import pytest

from streaming_bls.loop.state.sequential_tests import Bet, WorseTest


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
