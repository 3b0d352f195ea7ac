import shutil
import threading
from contextlib import closing

import numpy as np
import pytest
from msgspec.structs import replace

from streaming_bls.errors import FileError, SettingsError
from streaming_bls.loop import startup
from streaming_bls.loop.ingestor import ingestor
from streaming_bls.loop.ingestor.ingestor import Ingestor
from streaming_bls.loop.log.event_log import LogUnavailableError
from streaming_bls.loop.log.journal import SupersededError, cursor_at
from streaming_bls.loop.log.records import JournalError
from streaming_bls.loop.parameter_server.parameter_server import ParameterServer
from streaming_bls.loop.protocol import Holdings
from streaming_bls.loop.startup import prepare_loop
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.storage.model_file import decode_model
from streaming_bls.weights.state import all_finite
from tests.support.data_plane import reference, weights


def snapshot_path(plane, name):
    return plane.state / "snapshots" / f"{name}.model"


def test_restarts_change_neither_weights_nor_counts(start, log_settings):
    plane = start(log_settings)
    plane.teach(20)
    plane.parameter_server.snapshot()
    repeated = plane.predict()
    plane.send(repeated)
    plane.expect(learned=21)
    before, status = plane.weights, plane.parameter_server.status()

    plane.restart_ingestor()
    plane.restart_parameter_server()
    after = plane.parameter_server.status()
    assert (after.policy_version, after.statistics) == (status.policy_version, status.statistics)
    plane.send(repeated)
    plane.expect(learned=21, duplicate=1)
    assert plane.weights == before


@pytest.mark.parametrize("fate", ["kept", "lost", "damaged"])
def test_the_join_remembers_whatever_becomes_of_its_cache(start, monkeypatch, fate):
    plane = start()
    first, second, unjudged = plane.predict(), plane.predict(), plane.predict()
    plane.send(first)
    with monkeypatch.context() as patch:
        patch.setattr(ingestor, "_CHECKPOINT_S", 0)
        plane.step()
    plane.send(second)
    plane.expect(learned=2)
    plane.parameter_server.snapshot()
    plane.ingestor.close()
    if fate == "lost":
        shutil.rmtree(plane.state / "join")
    if fate == "damaged":
        next((plane.state / "join").glob("*.db")).write_bytes(b"junk" * 4096)
    plane.restart_ingestor()
    plane.send(first, second, unjudged)
    plane.expect(learned=3, duplicate=2)


@pytest.mark.parametrize("topic", ["journal", "rejected"])
@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("restart", [False, True])
def test_an_append_of_unknown_outcome_loses_and_repeats_nothing(
    start, monkeypatch, topic, stored, restart
):
    plane = start()
    plane.send(plane.predict(), b"junk")
    append = plane.ingestor._log.append

    def time_out(to, values):
        if to != topic or stored:
            record = append(to, values)
        if to == topic:
            raise LogUnavailableError("timed out")
        return record

    with monkeypatch.context() as patch:
        patch.setattr(plane.ingestor._log, "append", time_out)
        for _ in range(2):
            with pytest.raises(LogUnavailableError):
                plane.ingestor.step()
    if restart:
        plane.restart_ingestor()
    plane.expect(learned=1, invalid=1)
    assert len(plane.joined()) == 1
    assert {each["event"] for each in plane.rejected()} == {"junk"}


def test_a_stale_ingestor_writes_in_vain_and_retires(start, log_settings, monkeypatch):
    plane = start(log_settings)
    stale, plane.ingestor = plane.ingestor, None
    plane.send(plane.predict())
    append = stale._log.append

    def overtaken(topic, values):
        plane.restart_ingestor()
        plane.step()
        return append(topic, values)

    monkeypatch.setattr(stale._log, "append", overtaken)
    with closing(stale), pytest.raises(SupersededError):
        stale.step()
    plane.teach(2)
    plane.expect(learned=3)
    assert len(plane.joined()) == 3
    plane.restart_ingestor()
    assert len(list((plane.state / "join").glob("*.db"))) == 1


def test_a_stale_parameter_server_only_repeats_the_work_and_prunes_nothing(start):
    plane = start(keep_snapshots=2)
    with closing(ParameterServer(plane.settings, plane.state)) as stale:
        stale.recover()
        plane.teach(5)
        stale.step()
        assert weights(stale.applier.learner) == plane.weights
        plane.teach(5)
        plane.control.pin(pinned := plane.parameter_server.snapshot())
        for _ in range(3):
            plane.teach(5)
            plane.parameter_server.snapshot()
        assert stale.update_for(Holdings(plane.parameter_server.status().policy_version), 0) is None
        stale.snapshot()
    assert snapshot_path(plane, pinned).exists()


def test_a_truncated_snapshot_gives_way_to_the_one_before_loudly(start, clock, caplog):
    plane = start(window=1, grace=0, retention=0, keep_snapshots=2)
    for _ in range(5):
        clock.now_s += 60
        plane.teach(5)
        newest = plane.parameter_server.snapshot()
    assert cursor_at(plane.log, 0).offset > 0
    assert plane.log.offsets_at("decisions", 0) == plane.log.offsets_at("feedback", 0) == {0: 3}
    assert [each.policy_version for each in plane.control.snapshots()] == [0, 4, 5]

    before, path = plane.weights, snapshot_path(plane, newest)
    path.write_bytes(path.read_bytes()[:-100])
    shutil.rmtree(plane.state / "join")
    plane.restart_parameter_server()
    plane.restart_ingestor()
    assert (plane.weights, plane.parameter_server.status().damaged_snapshots) == (before, 1)
    assert f"snapshot {newest} is damaged" in caplog.text
    plane.teach(1)
    plane.expect(learned=26)

    for each in plane.control.snapshots()[1:]:
        snapshot_path(plane, each.name).unlink()
    with pytest.raises(JournalError, match="no longer holds offset 0"):
        plane.restart_parameter_server()


def test_learning_goes_on_while_snapshots_cannot_be_written(start, monkeypatch, caplog):
    plane = start()

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    plane.teach(3)
    with monkeypatch.context() as patch:
        patch.setattr("streaming_bls.files.os.fsync", full_disk)
        with pytest.raises(FileError, match="No space"):
            plane.parameter_server.snapshot()
    plane.teach(3)
    plane.expect(learned=6)
    status = plane.parameter_server.status()
    assert ("No space" in status.snapshot_error, status.unsaved_events) == (True, 6)
    assert "No space" in plane.parameter_server.health().fault
    assert len(list((plane.state / "snapshots").iterdir())) == 1
    assert "SNAPSHOT FAILED" in caplog.text
    plane.parameter_server.snapshot()
    assert plane.parameter_server.status().snapshot_error is None
    assert plane.parameter_server.health().fault is None


@pytest.mark.parametrize("restart", [False, True])
def test_weights_that_are_not_finite_are_never_published(start, monkeypatch, restart):
    plane = start()
    plane.teach(10)
    plane.parameter_server.snapshot()
    good, learn = plane.weights, type(plane.model).learn

    def diverge(self, events):
        progress = learn(self, events)
        if events[0].decision.id == "poison":
            next(iter(self.state._tables.values())).values[:] = np.nan
        return progress

    monkeypatch.setattr(type(plane.model), "learn", diverge)
    plane.send({**plane.predict("poison"), "wrong": [0, 1]})
    plane.step()
    if restart:
        plane.restart_parameter_server()
    assert not all_finite(plane.parameter_server.applier.learner.state.export())
    assert plane.parameter_server.update_for(Holdings(), 0) is None

    plane.expect(learned=11)
    assert all_finite(plane.parameter_server.update_for(Holdings(), 0).tensors[0])
    assert (plane.weights, plane.parameter_server.status().statistics.divergences) == (good, 1)


def test_a_deleted_file_of_the_embedded_log_is_not_written_in_vain(start):
    plane = start()
    plane.teach(1)
    (plane.state / "log" / "feedback.db").unlink()
    for work in (lambda: plane.send(plane.predict()), plane.ingestor.step):
        with pytest.raises(LogUnavailableError, match=r"feedback\.db: No such file"):
            work()


def test_threads_drain_and_snapshot_when_stopped(start, log_settings):
    plane = start(log_settings)
    plane.ingestor.close()
    parts = [Ingestor(plane.settings, plane.state), ParameterServer(plane.settings, plane.state)]
    stops = [threading.Event() for _ in parts]
    threads = [threading.Thread(target=p.run, args=(s,)) for p, s in zip(parts, stops, strict=True)]
    for thread in threads:
        thread.start()
    try:
        plane.send(plane.predict())
        assert parts[1].update_for(Holdings(1), 60).counts.learned == 1
        if log_settings.kafka:
            with pytest.raises(SettingsError, match="already running"):
                prepare_loop(plane.settings, plane.state / "second", reference())
        plane.send([plane.predict() for _ in range(9)])
    finally:
        for thread, stop in zip(threads, stops, strict=True):
            stop.set()
            thread.join()
    name = prepare_loop(plane.settings, plane.state, reference()).resumed_from
    loop_state = decode_model(snapshot_path(plane, name).read_bytes(), name).extra["ledger"]
    assert loop_state["counts"]["learned"] == 10


def test_a_loop_refuses_a_model_or_a_log_that_is_not_its_own(start, monkeypatch):
    monkeypatch.setattr(startup, "_SILENCE_S", 0)
    plane = start()
    plane.teach(5)
    learned = plane.parameter_server.applier.learner
    with pytest.raises(SettingsError, match="snapshots import"):
        prepare_loop(plane.settings, plane.state, learned)
    with pytest.raises(SettingsError, match="give a --model"):
        prepare_loop(plane.settings, plane.state / "empty", None)

    elsewhere = replace(plane.settings, snapshots=str(plane.state / "elsewhere"))
    with pytest.raises(SettingsError, match="began with another model"):
        prepare_loop(elsewhere, plane.state, learned)
    prepare_loop(elsewhere, plane.state, reference())
    with closing(ParameterServer(elsewhere, plane.state)) as rebuilt:
        rebuilt.recover()
        assert weights(rebuilt.applier.learner) == plane.weights

    shutil.rmtree(plane.state / "log")
    with pytest.raises(FileError, match="another event log"):
        prepare_loop(plane.settings, plane.state, None)


def test_new_settings_apply_from_the_restart_on(start, monkeypatch):
    monkeypatch.setattr(startup, "_SILENCE_S", 0)
    plane = start()
    plane.teach(5)
    before = plane.parameter_server.applier.learner.state.export()
    prepare_loop(plane.settings, plane.state, None, LearningSettings(learning_rate=0.007))
    plane.restart_parameter_server()
    learner = plane.parameter_server.applier.learner
    assert learner.spec.settings.learning_rate == 0.007
    np.testing.assert_equal(learner.state.export(), before)
