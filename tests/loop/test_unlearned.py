"""Events that the journal counts as learned, and that teach the model nothing."""

import random
from itertools import product, takewhile

import pytest

from streaming_bls.errors import EventError
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.prediction import Request
from streaming_bls.judging.reviewers import Reviewers
from streaming_bls.learners.loglinear.learner import LogLinearLearner
from streaming_bls.weights.random import new_random
from tests.support.data_plane import STREAM
from tests.support.serving import LocalLoop, metric, reference_file, small_reference, wait_for


@pytest.mark.parametrize("seed", range(3))
def test_an_event_that_raises_is_lost_alone_and_no_other_is_learned_twice(start, monkeypatch, seed):
    plane, calm, chance = start(), start(), random.Random(seed)
    learn = type(plane.model).learn

    def learn_until_poison(self, events):
        good = list(takewhile(lambda each: "poison" not in each.decision.id, events))
        return learn(self, good) if len(good) == len(events) else (learn(self, good), 1 / 0)

    monkeypatch.setattr(type(plane.model), "learn", learn_until_poison)
    poisons = []
    for turn in range(4):
        names = [f"{chance.choice(['poison', *'abc'])}-{turn}-{at}" for at in range(8)]
        examples = dict(zip(names, chance.sample(STREAM, 8), strict=True))
        poisons += [name for name in names if "poison" in name]
        plane.send([plane.predict(*each) for each in examples.items()])
        calm.send([calm.predict(*each) for each in examples.items() if each[0] not in poisons])
        plane.step()
    calm.expect(learned=32 - len(poisons))
    for _ in range(2):
        plane.expect(learned=32)
        assert plane.weights == calm.weights
        assert plane.parameter_server.status().statistics.failed == len(poisons) > 0
        assert {each["id"] for each in plane.rejected()} == {*poisons}
        assert plane.ingestor.outcome(poisons[0]).outcome == "failed"
        plane.restart_parameter_server()
    assert "ZeroDivisionError" in plane.rejected()[0]["message"]


def test_an_event_that_is_not_believed_never_has_the_outcome_learned(tmp_path, monkeypatch):
    def doubt_mallory(self, task, judgement):
        judgement.distrust = "not believed" if judgement.reviewer == "mallory" else None

    monkeypatch.setattr(Reviewers, "consider", doubt_mallory)
    with LocalLoop(reference_file(tmp_path), tmp_path / "state") as loop:
        client = loop.client
        for reviewers in product(["ann", "mallory"], repeat=2):
            whole, parted = client.predict("He runs"), client.predict("He runs")
            client.feedback(whole, wrong=[0], reviewer=reviewers[0])
            for at, reviewer in enumerate(reviewers):
                client.feedback(parted, wrong=[at], part=str(at), reviewer=reviewer)
            expected = [{"ann": "learned", "mallory": "distrusted"}[each] for each in reviewers]
            outcomes = [client.outcome(each.id) for each in (whole, parted)]
            assert [each.outcome for each in outcomes] == expected
            assert outcomes[1].earlier_learned == (reviewers == ("ann", "mallory"))


def test_an_event_that_the_learner_skips_is_in_the_status_and_a_metric(tmp_path, monkeypatch):
    monkeypatch.setattr(LogLinearLearner, "_trial", lambda *arguments: None)
    with LocalLoop(reference_file(tmp_path, learner="el"), tmp_path / "state") as loop:
        loop.client.feedback(loop.client.predict("He runs"), loss=1)
        wait_for(lambda: loop.client.status()["skipped"])
        status = loop.client.status()
        assert (status["feedback"]["learned"], status["skipped"], status["failed"]) == (1, 1, 0)
        assert metric(loop.client, "unlearned_feedback_total", reason="skipped") == 1


@pytest.mark.parametrize("verdict", [{"preferred": "a"}, {"losses": {"a": 0.0, "b": 1.0}}])
def test_a_search_learner_refuses_late_feedback_on_a_pair(verdict):
    """It would take the loss that is missing for NaN, and make an index of that."""
    replaced = small_reference(learner="pr")
    decision = replaced.read(Request(tokens=["He", "runs"]), "late", 0)
    replaced.decide([decision], new_random(0))
    replaced.check_feedback(decision, Feedback("late", **verdict))
    with pytest.raises(EventError, match="pair"):
        small_reference().check_feedback(decision, Feedback("late", **verdict))
