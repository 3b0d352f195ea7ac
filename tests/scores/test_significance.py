import numpy as np
import pytest
from scipy import stats

from streaming_bls.scores.significance import bootstrap_interval, paired_test
from streaming_bls.tasks import metric_for

ACCURACY = metric_for("tag")


def one_token_sentences(right):
    return np.column_stack([right, np.ones(len(right))])


def test_randomisation_agrees_with_the_exact_sign_test():
    first = one_token_sentences([1] * 20 + [0] * 10 + [1] * 70)
    second = one_token_sentences([0] * 20 + [1] * 10 + [1] * 70)
    exact = stats.binomtest(20, 30).pvalue
    assert paired_test(ACCURACY, first, second) == pytest.approx(exact, abs=0.01)
    assert paired_test(ACCURACY, first, first, trials=100) == 1


def test_the_interval_is_as_wide_as_theory_says():
    low, high = bootstrap_interval(ACCURACY, one_token_sentences([1] * 800 + [0] * 200))
    margin = 196 * (0.8 * 0.2 / 1000) ** 0.5
    assert (low, high) == pytest.approx((80 - margin, 80 + margin), abs=0.4)


def test_pairing_finds_a_gain_that_separate_intervals_would_hide():
    better = one_token_sentences([1] * 515 + [0] * 485)
    worse = one_token_sentences([1] * 500 + [0] * 500)
    low, high = bootstrap_interval(ACCURACY, better, worse)
    assert 0 < low < 1.5 < high < 3


def test_systems_must_share_their_sentences():
    with pytest.raises(ValueError, match="same sentences"):
        paired_test(ACCURACY, [(1, 1)], [(1, 1), (0, 1)])
