"""Chains and n-best lists against the enumeration of their outputs."""

from collections import Counter

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import chisquare

from streaming_bls.errors import SettingsError
from streaming_bls.events.decision import Input, Output
from streaming_bls.learners import build_learner
from streaming_bls.policies import inference
from streaming_bls.policies.sparse import distinct_rows
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.spec import Spec
from streaming_bls.weights.random import new_random
from tests.support.loglinear import SHAPES, expected_parts, features_of, listed

every_shape = pytest.mark.parametrize(("task", "order"), SHAPES)
every_chain = pytest.mark.parametrize(("task", "order"), SHAPES[:4])
both_signs = pytest.mark.parametrize("sign", [1.0, -1.0])


def distribution(case, sign=1.0):
    scores = inference.part_scores(case.structure, case.learner.weights, sign)
    return inference.distribution_of(case.structure, scores)


@every_shape
@both_signs
def test_log_z_and_each_probability(task, order, sign):
    case = listed(task, order)
    found = distribution(case, sign)
    assert found.log_z == pytest.approx(logsumexp(sign * case.scores()), abs=1e-5)
    logs = [inference.log_probability(found, case.parts(output)) for output in case.outputs]
    np.testing.assert_allclose(np.exp(logs), case.probabilities(sign), rtol=1e-4)


@every_shape
@both_signs
def test_expected_features(task, order, sign):
    case = listed(task, order)
    amounts = expected_parts(case.structure, distribution(case, sign))
    found = features_of(case.structure, amounts, case.learner.policy.width)
    wanted = np.tensordot(case.probabilities(sign), case.features, 1)
    np.testing.assert_allclose(case.whole(found), wanted, atol=1e-4)


@every_shape
@both_signs
def test_sampling_frequencies(task, order, sign):
    case, draws, random = listed(task, order, spread=0.06), 20_000, new_random(0)
    found = distribution(case, sign)
    counts = Counter(
        inference.sample_parts(case.structure, found, random).tobytes() for _ in range(draws)
    )
    observed = [counts[case.parts(output).tobytes()] for output in case.outputs]
    assert sum(observed) == draws, "an illegal output was drawn"
    assert chisquare(observed, draws * case.probabilities(sign)).pvalue > 1e-3


@every_shape
@pytest.mark.parametrize("words", ["one", "dogs bark", "a b c d"])
def test_decoding_finds_the_best_output(task, order, words):
    case = listed(task, order, given=None if task == "rerank" else Input(words.split()))
    (output,) = case.learner.exploit([case.given])
    best = case.outputs[case.scores().argmax()]
    assert list(case.parts(output)) == list(case.parts(best))


@every_chain
def test_confidence_is_the_marginal_under_w_for_both_of_a_pair(task, order):
    case = listed(task, order, "pr")
    for output in case.learner.explore([case.given], new_random(3))[0]:
        agreement = np.array([each.labels for each in case.outputs]) == output.labels
        np.testing.assert_allclose(output.confidence, case.probabilities() @ agreement, atol=6e-5)


@every_chain
@both_signs
def test_huge_weights_on_a_long_sentence_still_give_a_distribution(task, order, sign):
    case = listed(task, order, spread=1e8)
    (trellis,) = case.learner.policy.structures([Input([f"w{n % 37}" for n in range(3000)])])
    found = distribution(case._replace(structure=trellis), sign)
    expected = expected_parts(trellis, found).reshape(3000 + len(trellis.allowed), -1)
    assert np.isfinite(found.log_z)
    np.testing.assert_allclose(expected[:3000].sum(axis=1), 1)


def test_a_span_that_opens_with_an_inside_label_is_read_as_the_scorer_reads_it():
    case = listed("chunk", 1)
    loose, strict = Output(labels=["I-A", "I-A", "I-B"]), Output(labels=["B-A", "I-A", "B-B"])
    assert list(case.parts(loose)) == list(case.parts(strict))
    assert case.parts(Output(labels=["B-C", "O", "O"])) is None


@pytest.mark.parametrize(
    ("labels", "order", "advice"),
    [(45, 2, "use --order 1"), (700, 1, "marginal"), (0, 1, "needs labels")],
)
def test_a_label_set_that_cannot_work_is_refused(labels, order, advice):
    settings = LearningSettings(learner="el", order=order)
    with pytest.raises(SettingsError, match=advice):
        build_learner(Spec(task="tag", settings=settings, labels=tuple(map(str, range(labels)))))


def test_distinct_rows_keeps_the_order_of_first_appearance():
    rows = np.random.default_rng(0).integers(0, 40, 300).astype(np.int32) * 1024
    distinct, slots = distinct_rows(rows)
    assert distinct.tolist() == list(dict.fromkeys(rows.tolist()))
    assert distinct[slots].tolist() == rows.tolist()
