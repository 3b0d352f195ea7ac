"""The task `rerank`, from a request to what it learns."""

import numpy as np
import pytest

from simulators.support.learning import learn
from streaming_bls.errors import EventError
from streaming_bls.events.decision import Input
from streaming_bls.events.example import Example
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.prediction import Candidate, Request
from streaming_bls.weights.random import new_random
from streaming_bls.weights.state import all_finite
from tests.support.loglinear import CANDIDATES, new_learner


def decide(learner, candidates, random=None):
    decision = learner.read(Request(candidates=candidates), "d", 0)
    learner.decide([decision], random)
    return decision


def lists(count, seed, units=(1, 1, 1)):
    """Lists of five candidates, each with its loss, which two of the three features explain."""
    for values in np.random.default_rng(seed).random((count, 5, 3)):
        named = [dict(zip(("good", "bad", "noise"), row, strict=True)) for row in values * units]
        candidates = [Candidate(str(place), features) for place, features in enumerate(named)]
        yield candidates, (2 - 2 * values[:, 0] + values[:, 1]) / 3


def teach(learner, stream):
    random = new_random(0)
    for candidates, losses in stream:
        decision = decide(learner, candidates, random)
        feedback = Feedback("d", loss=losses[decision.output.ranking[0]])
        if decision.second:
            better = feedback.loss <= losses[decision.second.ranking[0]]
            feedback = Feedback("d", preferred="a" if better else "b")
        learner.check_feedback(decision, feedback)
        learn(learner, [(decision, feedback)])


def share_best(learner, units=(1, 1, 1)):
    return np.mean(
        [
            decide(learner, candidates).output.ranking[0] == losses.argmin()
            for candidates, losses in lists(300, 9, units)
        ]
    )


def test_an_untrained_model_keeps_the_generators_order():
    learner = new_learner("rerank")
    (answer,) = learner.task.respond([decide(learner, CANDIDATES.candidates)], logged=True)
    assert (answer.chosen, answer.ranking, answer.tokens) == ("a", ["a", "b", "c", "d"], None)


def test_a_pair_holds_two_whole_rankings():
    learner = new_learner("rerank", "pr")
    decision = decide(learner, CANDIDATES.candidates, new_random(0))
    (answer,) = learner.task.respond([decision], logged=True)
    assert [each.id for each in answer.pair] == ["a", "b"]
    assert answer.chosen == answer.pair[0].chosen
    for each in answer.pair:
        assert each.ranking[0] == each.chosen
        assert sorted(each.ranking) == ["a", "b", "c", "d"]


@pytest.mark.parametrize("name", ["el", "pr", "ce"])
@pytest.mark.parametrize("units", [(1, 1, 1), (1e-4, 30, 1e6)])
def test_it_learns_which_to_show_whatever_the_units(name, units):
    learner = new_learner("rerank", name)
    teach(learner, lists(3000, 0, units))
    assert share_best(learner, units) > 0.75


@pytest.mark.parametrize(("position", "value"), [(0, 1e-7), (50, 1e15)])
def test_one_list_in_odd_units_does_no_lasting_harm(position, value):
    learner, stream = new_learner("rerank"), list(lists(3000, 0))
    stream.insert(position, next(lists(1, 5, (value, value, value))))
    teach(learner, stream)
    assert all_finite(learner.state.export())
    assert share_best(learner) > 0.75


def test_references_give_a_warm_start():
    words = [f"w{number}" for number in range(40)]
    examples = []
    for candidates, losses in lists(300, 0):
        for candidate, loss in zip(candidates, losses, strict=True):
            right = round(40 * (1 - loss))
            candidate.text = " ".join(words[:right] + ["x"] * (40 - right))
        examples.append(Example(Input(candidates=candidates), references=[" ".join(words)]))
    learner = new_learner("rerank")
    learner.fit(examples)
    assert share_best(learner) > 0.9


@pytest.mark.parametrize("at", [0, 3, 19])
def test_one_early_outlier_does_not_cripple_its_feature(at):
    learner, stream = new_learner("rerank"), list(lists(3000, 0))
    stream[at][0][0].features["good"] = 1e15
    teach(learner, stream)
    assert share_best(learner) > 0.8


def test_a_lone_candidate_without_features_is_served_and_learned():
    learner = new_learner("rerank")
    before = learner.weights
    teach(learner, [([Candidate("only", {})], [1.0])])
    np.testing.assert_array_equal(learner.weights, before)


@pytest.mark.parametrize(
    ("fields", "code", "cause"),
    [
        ({"tokens": ["a"]}, "invalid_request", "needs one or more `candidates`"),
        ({"candidates": []}, "invalid_request", "needs one or more `candidates`"),
        ({"candidates": [Candidate("a", {})], "text": "a"}, "invalid_request", "`text`"),
        ({"candidates": [Candidate("a", {})] * 2}, "invalid_request", "two candidates"),
        ({"candidates": [Candidate("a", {"lm": np.nan})]}, "invalid_request", "'lm' of .*'a'"),
        ({"candidates": [Candidate("a", {"lm": -np.inf})]}, "invalid_request", "finite"),
        ({"candidates": [Candidate("a", {"lm": 1e300})]}, "invalid_request", "within"),
        ({"candidates": [Candidate("a", {"x" * 2000: 1})]}, "too_large", "feature name"),
        ({"candidates": [Candidate("a", {})] * 10_001}, "too_large", "10001 candidates"),
        (
            {"candidates": [Candidate("a", dict.fromkeys(map(str, range(200)), 1))] * 6000},
            "too_large",
            "feature values",
        ),
    ],
)
def test_a_bad_request_is_refused(fields, code, cause):
    with pytest.raises(EventError, match=cause) as refusal:
        new_learner("rerank").read(Request(**fields), "d", 0)
    assert refusal.value.code == code


def test_marks_are_refused():
    learner = new_learner("rerank")
    with pytest.raises(EventError, match="no tokens to mark"):
        learner.check_feedback(decide(learner, CANDIDATES.candidates), Feedback("d", wrong=[0]))
