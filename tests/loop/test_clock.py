"""The log's clock jumps ahead for a moment, and comes back."""

import shutil

import pytest

from streaming_bls.loop.ingestor import ingestor

YEAR = 365 * 86_400


@pytest.mark.parametrize("jump_s", [15, YEAR])
def test_feedback_is_learned_once_after_a_jump(start, clock, monkeypatch, jump_s):
    monkeypatch.setattr(ingestor, "_CHECKPOINT_S", 0)
    plane = start(window=60, grace=1)
    judged, before = plane.predict(), plane.predict()
    plane.send(judged)
    plane.expect(learned=1)

    clock.now_s += jump_s
    during, answered = plane.predict(), plane.predict()
    plane.send(answered, {"id": "nobody", "loss": 1})
    plane.expect(learned=2, pending=1)
    plane.parameter_server.snapshot()
    clock.now_s -= jump_s - 2
    plane.expect(learned=2, unknown=1)

    decision, early = plane.decide()
    plane.send(before, during, judged, answered, plane.predict(), early)
    plane.expect(learned=5, duplicate=2, unknown=1, pending=1)
    plane.log_decisions(decision)
    plane.expect(learned=6, duplicate=2, unknown=1)
    assert plane.ingestor.status().watermark_s <= clock.now_s

    shutil.rmtree(plane.state / "join")
    plane.restart_ingestor()
    plane.send(before, during)
    plane.expect(learned=6, duplicate=4, unknown=1)


def test_what_was_dated_ahead_holds_up_neither_forgetting_nor_pruning(start, clock, monkeypatch):
    monkeypatch.setattr(ingestor, "_CHECKPOINT_S", 0)
    plane = start(window=60, accept_silence=True)
    clock.now_s += YEAR
    plane.predict()
    clock.now_s -= YEAR
    plane.predict("quiet")
    clock.now_s += 2 * 3600
    plane.predict()
    plane.step()
    plane.step()
    assert [each.id for each in plane.joined()] == ["quiet"]
    assert plane.ingestor.status().open_decisions == 1
    plane.log.prune("decisions", (clock.now_s - 3600) * 1000)
    assert plane.log.offsets_at("decisions", 0) == {0: 2}


def test_a_jump_back_gets_no_young_record_pruned(start, clock):
    plane = start()
    for step_s in (0, -YEAR, 0, 0, YEAR):
        clock.now_s += step_s
        plane.predict()
    plane.log.prune("decisions", (clock.now_s - 60) * 1000)
    assert plane.log.offsets_at("decisions", 0) == {0: 0}


def test_feedback_that_comes_before_the_ingestor_sees_the_clock_return(start, clock):
    plane = start(grace=3)
    clock.now_s += 5
    during = plane.predict()
    plane.step()
    clock.now_s -= 5
    plane.send(during)
    plane.step()
    clock.now_s += 10
    plane.expect(learned=1)


def test_a_jump_that_the_ingestor_slept_through(start, clock):
    plane = start(grace=3)
    clock.now_s += 5
    during = plane.predict()
    clock.now_s -= 5
    plane.send(during, plane.predict())
    clock.now_s += 10
    plane.restart_ingestor()
    plane.expect(learned=2)
