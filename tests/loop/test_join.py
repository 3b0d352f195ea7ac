import base64
import json
import random
import shutil

import pytest

from simulators.support.learning import learn
from streaming_bls.events.decision import Input
from streaming_bls.events.example import Example
from streaming_bls.loop.ingestor import ingestor, join, join_state
from streaming_bls.settings.log import LogSettings
from tests.support.data_plane import STREAM, reference, weights

DAY = 86_400


def test_every_event_has_one_outcome_on_either_log(start, log_settings):
    plane = start(log_settings, grace=0.3)
    good, other = plane.predict(), plane.predict()
    beyond, stranger = {"id": other["id"], "wrong": [999]}, {"id": "nobody", "loss": 1}
    plane.send(good, good, beyond, other, stranger, b"\xff\x00", b"{oops", b"[]")
    plane.expect(learned=2, duplicate=1, invalid=4, unknown=1)

    assert [each.id for each in plane.joined()] == [good["id"], other["id"]]
    rejected = plane.rejected()
    assert [(each["reason"], each["id"], each["offset"], each["event"]) for each in rejected] == [
        ("duplicate", good["id"], 1, good),
        ("invalid", other["id"], 2, beyond),
        ("invalid", None, 5, "\ufffd\x00"),
        ("invalid", None, 6, "{oops"),
        ("invalid", None, 7, []),
        ("unknown", "nobody", 4, stranger),
    ]
    assert "999" in rejected[1]["message"]
    assert base64.b64decode(rejected[2]["event_base64"]) == b"\xff\x00"


def test_early_feedback_waits_for_its_decision_and_blocks_nothing(start, log_settings):
    plane = start(log_settings, grace=600)
    decision, early = plane.decide()
    plane.send(early, early, plane.predict())
    plane.expect(learned=1, pending=2)
    plane.restart_ingestor()
    plane.log_decisions(decision)
    plane.expect(learned=2, duplicate=1)


def test_the_loop_learns_what_the_learner_would_by_itself(start):
    plane = start()
    for count in (1, 40, 7):
        plane.teach(count)
    plane.expect(learned=48)
    alone = reference()
    learn(alone, [each.decode() for each in plane.joined()])
    assert plane.weights == weights(alone) != weights(reference())
    statistics = plane.parameter_server.status().statistics
    assert statistics.losses == 48
    assert sum(statistics.label_judged.values()) == sum(len(e.labels) for e in STREAM[:48])


def test_the_window_is_in_log_time_so_an_outage_expires_nothing(start, clock):
    plane = start(window=60)
    timely, tardy = plane.predict(), plane.predict()
    decision, early = plane.decide()
    plane.send(early)
    clock.now_s += 5
    plane.log_decisions(decision)
    clock.now_s += 55
    plane.send(timely)
    clock.now_s += 1
    plane.send(tardy)
    clock.now_s += DAY
    plane.restart_ingestor()
    plane.expect(learned=2, late=1)
    assert [each["id"] for each in plane.rejected()] == [tardy["id"]]


def test_a_backlog_holds_log_time_back(start, clock, monkeypatch):
    monkeypatch.setattr(join, "_BATCH_BYTES", 1)
    monkeypatch.setattr(ingestor, "_CHECKPOINT_S", 0)
    plane = start(window=60, accept_silence=True)
    plane.send([plane.predict() for _ in range(10)])
    clock.now_s += DAY
    plane.expect(learned=10)
    assert not any(each.silent for each in plane.joined())


def test_a_decision_that_comes_after_the_grace_is_too_late(start, clock):
    plane = start(grace=10)
    decision, early = plane.decide()
    plane.send(early)
    clock.now_s += 11
    plane.log_decisions(decision)
    plane.expect(unknown=1)


def test_an_id_may_be_retried_or_used_after_the_window_but_not_reused_within_it(start, clock):
    plane = start(window=60)
    retried = plane.predict("retried", STREAM[0])
    plane.predict("reused", STREAM[0])
    plane.send(plane.predict("recycled", STREAM[0]), retried)
    clock.now_s += 30
    plane.predict("retried", STREAM[0])
    plane.send(plane.predict("reused", STREAM[1]))
    clock.now_s += 45
    plane.send(retried, plane.predict("recycled", STREAM[2]))
    plane.expect(learned=3, duplicate=1, invalid=1)
    learned = [(each.id, each.decode()[0].input) for each in plane.joined()]
    assert learned[2] == ("recycled", STREAM[2].input)
    assert "differing inputs" in plane.rejected()[0]["message"]


def test_feedback_on_a_retried_request_judges_the_last_answer(start, clock):
    plane, chance, last = start(), random.Random(0), {}
    for name in map(str, range(30)):
        for _ in range(chance.randint(1, 4)):
            last[name], _ = plane.decide(name, STREAM[int(name)])
            chance.shuffle(last[name].output.labels)
            plane.log_decisions(last[name])
            clock.now_s += chance.randint(0, 1)
        plane.send([{"id": name, "wrong": [0]}] * 2)
        clock.now_s += 1
    plane.expect(learned=30, duplicate=30)
    assert {each.id: each.decode()[0] for each in plane.joined()} == last


@pytest.mark.parametrize("lose_cache", [False, True])
def test_the_highest_revision_within_the_settling_time_is_learned(start, clock, lose_cache):
    plane = start(settle=30)
    plane.predict("edited")
    for revision, wrong in ((1, [0]), (3, [1]), (2, [0, 1]), (9, [999])):
        plane.send({"id": "edited", "wrong": wrong, "revision": revision})
        clock.now_s += 5
    plane.expect(pending=1, duplicate=2, invalid=1)
    if lose_cache:
        shutil.rmtree(plane.state / "join")
    plane.restart_ingestor()
    clock.now_s += 11
    plane.send({"id": "edited", "wrong": [], "revision": 4})
    plane.expect(learned=1, duplicate=3, invalid=1)
    assert json.loads(plane.joined()[0].feedback) == {"id": "edited", "wrong": [1], "revision": 3}


def test_a_revision_that_is_replaced_and_learned_in_one_batch_stays_learned(start, clock):
    plane = start(settle=5)
    plane.predict("edited")
    plane.step()
    plane.send([{"id": "edited", "wrong": [], "revision": it} for it in (1, 2)])
    clock.now_s += 6
    plane.restart_ingestor()
    for _ in range(2):
        plane.expect(learned=1, duplicate=1)
        assert plane.ingestor.outcome("edited").outcome == "learned"
        shutil.rmtree(plane.state / "join")
        plane.restart_ingestor()


def test_silence_is_acceptance_once_but_not_after_a_complaint(start, clock):
    plane = start(window=60, accept_silence=True)
    quiet, judged, garbled = (plane.predict(name) for name in ("quiet", "judged", "garbled"))
    plane.send(judged, garbled | {"wrong": [999]})
    clock.now_s += 59
    plane.expect(learned=1, invalid=1)
    assert len(plane.joined()) == 1
    clock.now_s += 2
    plane.send(quiet)
    plane.expect(learned=1, invalid=1, late=1)
    plane.restart_ingestor()
    plane.step()
    assert [json.loads(each.feedback) for each in plane.joined() if each.silent] == [
        {"id": "quiet", "wrong": []}
    ]
    assert plane.parameter_server.status().statistics.silent == 1


def test_old_decisions_are_forgotten(start, clock, monkeypatch):
    monkeypatch.setattr(ingestor, "_CHECKPOINT_S", 0)
    plane = start(window=60, grace=0)
    old = plane.predict()
    clock.now_s += 2 * 3600
    recent = plane.predict()
    plane.step()
    assert plane.ingestor.status().open_decisions == 1
    plane.send(old, recent)
    plane.expect(learned=1, unknown=1)


def test_forgetting_keeps_up_with_any_traffic(start, clock, monkeypatch):
    monkeypatch.setattr(ingestor, "_CHECKPOINT_S", 0)
    monkeypatch.setattr(join_state, "_FORGET_DECISIONS", 1)
    plane = start(window=60)
    for _ in range(5):
        clock.now_s += 2 * 3600
        plane.log_decisions(*(plane.decide()[0] for _ in range(50)))
        plane.step()
    assert plane.ingestor.status().open_decisions <= 100


def test_a_large_decision_is_decoded_once_however_often_it_is_judged(start, monkeypatch):
    plane, decoded, decode = start(), [], join.decode_decision
    monkeypatch.setattr(join, "decode_decision", lambda data: decoded.append(data) or decode(data))
    plane.send([plane.predict(example=Example(Input(["word" * 100] * 200), ["NN"] * 200))] * 20)
    plane.expect(learned=1, duplicate=19)
    assert len(decoded) == 1


def test_a_restart_in_the_middle_of_an_array_goes_on_from_the_next_item(start, monkeypatch):
    monkeypatch.setattr(join, "_BATCH_BYTES", 1)
    plane = start()
    events = [plane.predict() for _ in range(5)]
    plane.send(events)
    for _ in events:
        plane.ingestor.step()
        plane.restart_ingestor()
    plane.expect(learned=5)
    assert [each.id for each in plane.joined()] == [each["id"] for each in events]


def test_hostile_records_stop_nothing(start):
    plane = start()
    plane.log.append("decisions", [b"", b"\x01junk", b"\x09later"])
    plane.log.append("journal", [b"junk"])
    deep, huge = b'{"id":"x","loss":0,"meta":' + b"[" * 50_000, b'{"id":"' + b"x" * 2**21 + b'"}'
    plane.send(deep, huge, b"", b"null", [1, [2]], b'{"id":"\\ud800","loss":0}', plane.predict())
    plane.expect(learned=1, invalid=7)
    assert len(plane.rejected()) == 7


def test_a_throttled_loop_leaves_its_backlog_in_the_log(start):
    plane = start(LogSettings(learn_rate_limit=1e-3))
    plane.teach(3)
    plane.expect(learned=1)
    assert plane.ingestor.status().feedback_lag == 1


def test_the_backlog_is_counted_in_events(start, log_settings, monkeypatch):
    monkeypatch.setattr(join, "_BATCH_BYTES", 1)
    plane = start(log_settings)
    plane.send([plane.predict() for _ in range(5)])
    plane.ingestor.step()  # It stops inside the array.
    plane.control.pause()
    for size, backlog in ((7, 11), (1, 12)):
        plane.send([plane.predict() for _ in range(size)])
        plane.expect(learned=1)
        assert plane.ingestor.status().unread_events == backlog
    plane.control.resume()
    plane.ingestor.step()
    status = plane.ingestor.status()
    assert (status.unread_events, status.logged_events) == (11, 13)
    plane.expect(learned=13)
    assert plane.ingestor.status().unread_events == 0
