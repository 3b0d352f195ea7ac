"""Doubt in answers, its levels in `status`, and the review queue."""

import random
from types import SimpleNamespace

import pytest

from streaming_bls import Model
from streaming_bls.corpora.generated import generate
from streaming_bls.errors import EventError
from streaming_bls.loop.ingestor import review_queue
from streaming_bls.loop.log.names import digests
from streaming_bls.loop.state.checks import Check, Checks
from streaming_bls.scores.metrics import Accuracy
from streaming_bls.storage.model_file import write_model
from tests.support.data_plane import STREAM, clock, start  # noqa: F401
from tests.support.serving import LocalLoop, small_reference, teach, wait_for, wait_until_served

DISTINCT = [*{tuple(example.input.tokens): example for example in STREAM}.values()]


@pytest.mark.parametrize("task", ["tag", "chunk", "parse", "classify"])
def test_doubt_is_the_number_of_errors_that_the_confidences_expect(task):
    learner = small_reference(task)
    requests = [learner.task.request_for(each.input) for each in generate("chat", task, 30)]
    for answer in Model(learner).predict_many(requests):
        assert answer.doubt == pytest.approx(sum(1 - each for each in answer.confidence))


def test_a_reranker_doubts_less_as_it_learns():
    model = Model.train(task="rerank", bits=8)
    request = {"candidates": [{"id": name, "features": {name: 1}} for name in "abcd"]}
    before = model.predict(request, learn=False).doubt
    for _ in range(300):
        shown = model.predict(request)
        model.learn(shown, loss=int(shown.chosen != "c"))
    assert model.predict(request, learn=False).doubt < before / 2


@pytest.mark.parametrize("checked_share_of_sure", [1, 0.15])
def test_levels_hold_for_the_traffic_however_the_checks_are_chosen(checked_share_of_sure):
    chance, tokens = random.Random(0), 10
    traffic = [chance.random() for _ in range(1000)]  # Each is its answer's share of errors.
    checked = [it for it in traffic if it > 0.5 or chance.random() < checked_share_of_sure]
    right = [sum(chance.random() > doubt for _ in range(tokens)) for doubt in checked]
    checks = Checks(
        tuple(Check(it, True, (n, *[tokens] * 3)) for it, n in zip(checked, right, strict=True))
    )
    levels = checks.levels(Accuracy(), traffic, 0)
    assert [level.share for level in levels] == [0, 0.1, 0.2, 0.3, 0.5, 0.7]
    for level in levels:
        assert level.score == pytest.approx(100 - 50 * level.above**2, abs=2)


def test_a_score_is_not_made_up_for_doubts_that_nobody_checks():
    traffic = [at / 1000 for at in range(1000)]
    checks = Checks(tuple(Check(it, True, (1, 2, 2, 2)) for it in traffic[500:]))
    assert {level.score for level in checks.levels(Accuracy(), traffic, 0)} == {None}
    assert not checks.levels(Accuracy(), traffic[:50], 0)
    assert Checks(judged_doubts=tuple(traffic[-200:])).favours_doubt(traffic)
    assert not Checks(judged_doubts=tuple(traffic[::5])).favours_doubt(traffic)


def ids(taken):
    return [each.decision.id for each in taken]


def test_the_queue_gives_each_open_input_once_the_most_doubtful_first(start, monkeypatch):  # noqa: F811
    plane = start()
    marks = [plane.predict(f"d{at}", example) for at, example in enumerate(DISTINCT[:20])]
    plane.predict("repeat of the judged", DISTINCT[0])
    plane.predict("newer", DISTINCT[1])
    secret, _ = plane.decide("secret", DISTINCT[20])
    secret.subject = "ann"
    plane.log_decisions(secret)
    plane.control.forget(*digests("ann", None, None))
    plane.send(marks[0])
    plane.step()
    first, second = plane.ingestor.review(5), plane.ingestor.review(100)
    doubts = [each.doubt for each in first + second]
    assert len(first) == 5 and doubts == sorted(doubts, reverse=True)
    assert sorted(ids(first + second)) == sorted(["newer", *(f"d{at}" for at in range(2, 20))])
    assert plane.ingestor.review(100) == []
    later = review_queue.time.monotonic() + review_queue.IN_HAND_S + 1
    monkeypatch.setattr(review_queue, "time", SimpleNamespace(monotonic=lambda: later))
    assert ids(plane.ingestor.review(5)) == ids(first)


def test_an_answer_whose_window_is_closing_is_not_handed_out(start, clock):  # noqa: F811
    plane = start(window=3600)
    plane.predict("old")
    clock.now_s += 3300
    plane.predict("new")
    plane.step()
    assert ids(plane.ingestor.review(10)) == ["new"]


def test_reviewing_over_http(tmp_path):
    write_model(tmp_path / "model", small_reference())
    with LocalLoop(tmp_path / "model", tmp_path / "state", admin_key="k") as loop:
        client = loop.client
        assert loop.request("GET", "/v1/admin/review").status == 401
        with pytest.raises(EventError, match="at most"):
            client.call("GET", "/v1/admin/review?limit=5000")
        theirs = client.predict("so good", shown={"labels": ["X", "X"]})
        (item,) = wait_for(lambda: client.review(3), 20)
        assert (item.prediction.labels, item.prediction.doubt) == (["X", "X"], theirs.doubt)
        assert (item.text, item.offset_unit) == ("so good", "codepoint")
        assert client.predict(item.request, learn=False).labels == theirs.labels

        wrong = teach(client, generate("chat", "tag", 100))
        levels = wait_until_served(client, 100)["doubt"]
        assert levels[0]["score"] == pytest.approx(100 * (1 - wrong), abs=2)
        assert [it["score"] for it in levels] == sorted(it["score"] for it in levels)

        client.predict("very odd", shown={"labels": ["NOUN", "VERB"]}, id="open")
        client.call("POST", "/v1/admin/labels/rename", b'{"old": "NOUN", "new": "N"}')
        (item,) = wait_for(lambda: client.review(3), 20)
        assert item.prediction.labels == ["N", "VERB"]
