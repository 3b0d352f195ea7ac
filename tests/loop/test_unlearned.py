"""Events that the journal counts as learned, and that teach the model nothing."""

import pytest

from streaming_bls.errors import EventError
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.prediction import Request
from streaming_bls.learners.loglinear.learner import LogLinearLearner
from streaming_bls.weights.random import new_random
from tests.support.serving import LocalLoop, metric, reference_file, small_reference, wait_for


def test_a_batch_that_fails_is_counted_and_kept(start, monkeypatch):
    plane = start()
    plane.teach(2)
    events = [plane.predict(), plane.predict()]
    with monkeypatch.context() as patch:
        patch.setattr(type(plane.model), "learn", lambda self, events: 1 / 0)
        plane.send(events)
        plane.expect(learned=4)
    plane.teach(1)
    plane.expect(learned=5)
    sums = plane.parameter_server.status().statistics
    assert (sums.failed, sums.skipped) == (2, 0)
    kept = [
        (each["reason"], each["offset"], each["item"], each["event"]) for each in plane.rejected()
    ]
    assert kept == [("failed", 1, at, event) for at, event in enumerate(events)]
    assert "ZeroDivisionError" in plane.rejected()[0]["message"]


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
