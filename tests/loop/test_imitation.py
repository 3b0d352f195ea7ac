"""Imitation in a loop: what reaches the journal, and what becomes of it."""

import numpy as np
import pytest
from msgspec.structs import replace

from simulators.support.stepped_loop import SteppedLoop, inverted_user
from streaming_bls.corpora.generated import generate
from streaming_bls.events.decision import GivenOutput
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.prediction import Request, Shown
from streaming_bls.learners.reference import train_reference
from streaming_bls.loop.ingestor import imitation_feed
from streaming_bls.loop.ingestor.ingestor import Ingestor
from streaming_bls.loop.log.journal import read_journal
from streaming_bls.loop.log.names import digests
from streaming_bls.loop.log.records import Batch
from streaming_bls.scores.evaluation import evaluate_outputs
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.log import LogSettings
from streaming_bls.spec import Spec
from streaming_bls.storage.model_file import write_model
from tests.support.data_plane import STREAM, Plane
from tests.support.serving import LocalLoop, metric, wait_for, wait_until_served

LABELS = {label for example in STREAM for label in example.labels}


def blank():
    spec = Spec(task="tag", base="request", settings=LearningSettings(bits=12))
    return train_reference(spec, [], LABELS)


@pytest.fixture
def start(tmp_path):
    planes = []

    def start(**settings):
        planes.append(Plane(LogSettings(**settings), tmp_path, blank()))
        planes[-1].model = blank()
        return planes[-1]

    yield start
    planes[-1].close()


def serve(plane, count, has_base=True, **fields):
    decisions = []
    for example in (STREAM * (1 + count // len(STREAM)))[:count]:
        base = Shown(example.labels) if has_base else None
        request = Request(tokens=example.input.tokens, base=base, **fields)
        version = plane.parameter_server.status().policy_version
        decisions.append(plane.model.read(request, f"{len(decisions)}-{fields}", version))
    plane.model.decide(decisions, None)
    plane.log_decisions(*decisions)
    return decisions


def imitated(plane):
    for _ in range(3):
        plane.step()
    return plane.parameter_server.status().checks.imitated


def test_each_answer_with_a_base_is_imitated_once_whatever_restarts(start):
    plane = start()
    blank_weights = plane.weights
    serve(plane, 30)
    serve(plane, 20, has_base=False)
    assert imitated(plane) == 30
    weights, status = plane.weights, plane.parameter_server.status()
    assert weights != blank_weights and status.counts.received == 0
    plane.restart_ingestor()
    plane.restart_parameter_server()
    assert (imitated(plane), plane.weights) == (30, weights)
    plane.parameter_server.snapshot()
    plane.restart_parameter_server()
    assert plane.parameter_server.status().checks == status.checks


def test_nothing_is_imitated_under_no_imitate(start):
    plane = start(imitate=False)
    serve(plane, 10)
    assert imitated(plane) == 0


def test_the_answers_of_a_pause_and_of_the_forgotten_never_reach_the_journal(start):
    plane = start()
    plane.control.pause()
    serve(plane, 10)
    plane.step()
    plane.control.resume(False)
    plane.control.forget(*digests("ann", None, None))
    serve(plane, 7, subject="ann")
    serve(plane, 3, subject="bob")
    assert imitated(plane) == 3
    batches = [it.body for it in read_journal(plane.log) if isinstance(it.body, Batch)]
    assert sum(len(batch.imitated) for batch in batches) == 3


def test_feedback_passes_a_flood_of_answers_and_imitation_says_that_it_samples(start, monkeypatch):
    monkeypatch.setattr(imitation_feed, "MOST_WAITING", 600)
    plane = start()
    plane.ingestor.close()
    has_applied = lambda offset: plane.parameter_server.wait_applied(offset, 0)  # noqa: E731
    plane.ingestor = Ingestor(plane.settings, plane.state, has_applied=has_applied)
    plane.ingestor.recover()
    last = serve(plane, 2_000)[-1]
    for _ in range(5):  # The learner is busy.
        plane.ingestor.step()
    plane.send({"id": last.id, "wrong": []})
    plane.ingestor.step()
    batches = [it.body for it in read_journal(plane.log) if isinstance(it.body, Batch)]
    assert [bool(batch.imitated) for batch in batches].count(True) == 1 and batches[-1].joined
    assert 0 < plane.ingestor.status().imitated_share < 0.3
    wait_for(lambda: imitated(plane) == 600, 30)
    assert plane.ingestor.status().imitated_share == 1


def test_a_hold_keeps_what_was_imitated_before_any_feedback(tmp_path):
    stream, held_out = generate("chat", "tag", 600), generate("chat", "tag", 50, seed=1)
    with SteppedLoop(blank(), LogSettings(), tmp_path) as loop:
        for start in range(0, 600, 100):
            loop.play([based(it, it.labels) for it in stream[start : start + 100]], lambda *_: None)
        loop.play(stream[:100], inverted_user)
        assert loop.guard.holding
        served = loop.predictor.learner.exploit([each.input for each in held_out])
        assert evaluate_outputs(loop.learner.task.metric, held_out, served).score > 85


@pytest.mark.parametrize("sends_clean_events", [True, False])
def test_correcting_a_base_s_classes_causes_no_hold(tmp_path, sends_clean_events):
    stream = generate("chat", "classify", 600)
    labels = sorted({each.labels[0] for each in stream})
    spec = Spec(task="classify", base="request", settings=LearningSettings(bits=12))
    stream = [based(it, it.labels if at % 3 else labels[:1]) for at, it in enumerate(stream)]

    def user(shown, example):
        if sends_clean_events or shown.output.labels != example.labels:
            return Feedback(shown.id, label=example.labels[0])
        return None

    with SteppedLoop(train_reference(spec, [], labels), LogSettings(), tmp_path) as loop:
        for start in range(0, 600, 300):
            loop.play(stream[start : start + 300], user)
        assert not loop.guard.raised["shift"]


def based(example, labels):
    return replace(example, input=replace(example.input, base=GivenOutput(labels)))


def test_status_tells_how_well_the_loop_does_without_the_base(tmp_path):
    write_model(tmp_path / "model", blank())
    stream, held_out = generate("chat", "tag", 1000), generate("chat", "tag", 300, seed=1)
    requests = [{"tokens": it.input.tokens, "base": {"labels": it.labels}} for it in stream]
    with LocalLoop(tmp_path / "model", tmp_path / "state") as loop:
        client = loop.client
        assert client.status()["base"] == {"imitated": 0, "agreement": None, "share": 1}
        client.predict(requests[:50], learn=False)
        for count in range(100, 1001, 100):
            client.predict(requests[count - 100 : count])
            wait_for(lambda count=count: client.status()["base"]["imitated"] == count, 60)
        status = wait_until_served(client, 0)
        alone = client.predict([{"tokens": it.input.tokens} for it in held_out], learn=False)
        assert metric(client, "imitated_total") == 1000
    right = np.concatenate([it.labels for it in alone]) == np.concatenate(
        [it.labels for it in held_out]
    )
    assert 90 < 100 * right.mean() == pytest.approx(status["base"]["agreement"], abs=2)
    assert len(status["doubt"]) > 3
