import numpy as np
import pytest
from msgspec.structs import replace

from streaming_bls.errors import FileError, SettingsError
from streaming_bls.learners import build_learner
from streaming_bls.loop.log.records import Pause, encode_record
from streaming_bls.loop.parameter_server import delta_history
from streaming_bls.loop.prediction_server.replica import Replica
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.storage.snapshots import SnapshotStore
from tests.support.data_plane import reference, weights
from tests.support.serving import wait_for


def refresh(replica, plane):
    update = plane.parameter_server.update_for(replica.held, 0)
    replica.apply(update)
    live = plane.parameter_server.applier.learner
    np.testing.assert_equal(replica.learner.state.whole_policy(), live.state.whole_policy())
    assert replica.held.counts == plane.parameter_server.status().counts
    return update


def test_a_replica_gets_deltas_unless_it_is_new_or_far_behind(start, monkeypatch):
    monkeypatch.setattr(delta_history, "_HISTORY_DELTAS", 2)
    plane, replica = start(), Replica()
    first = refresh(replica, plane)
    assert first.base is None
    assert plane.parameter_server.update_for(replica.held, 0) is None

    plane.teach(1)
    plane.teach(1)
    update = refresh(replica, plane)
    assert (update.base, len(update.tensors), len(update.feedback_times_ms)) == (0, 2, 2)
    size, whole = (sum(a.nbytes for a in u.tensors[0].values()) for u in (update, first))
    assert size < whole / 3
    replica.apply(first)
    assert replica.held.version == 2

    plane.send(b"junk")
    plane.step()
    assert refresh(replica, plane).tensors == []
    for _ in range(3):
        plane.teach(5)
    assert refresh(replica, plane).base is None


def test_the_trusted_policy_is_sent_once(start):
    plane, replica = start(control_after=0), Replica()
    assert refresh(replica, plane).trusted is not None
    plane.teach(1)
    assert refresh(replica, plane).trusted is None
    assert replica.trusted.spec == plane.model.spec


def test_a_rollback_restores_weights_alone_and_survives_a_restart(start, log_settings):
    plane, replica = start(log_settings), Replica()
    plane.teach(10)
    plane.parameter_server.snapshot()
    good = plane.weights
    plane.teach(10)
    refresh(replica, plane)
    offset = plane.control.rollback("1")
    assert not plane.parameter_server.wait_applied(offset, 0)
    plane.expect(learned=20)
    assert plane.parameter_server.wait_applied(offset, 0)
    assert (plane.weights, refresh(replica, plane).version) == (good, 3)

    plane.teach(10)
    after = plane.weights
    plane.parameter_server.close()
    for each in plane.control.snapshots()[1:]:
        (plane.state / "snapshots" / f"{each.name}.model").unlink()
    plane.restart_parameter_server()
    assert plane.weights == after


def test_an_imported_model_takes_over_and_a_misfit_is_refused(start):
    plane, old = start(), reference().spec
    open_decision = plane.predict()
    other = build_learner(replace(old, labels=("A", "B")))
    plane.control.import_model(weights(other))
    plane.step()
    assert plane.weights == weights(other)
    plane.send({"id": open_decision["id"], "corrections": {"0": "B"}})
    plane.expect(learned=1)

    with pytest.raises(SettingsError, match="input columns"):
        plane.control.import_model(weights(build_learner(replace(old, columns=2))))
    with pytest.raises(FileError, match="not a streaming-bls model"):
        plane.control.import_model(b"junk")
    with pytest.raises(FileError, match="no snapshot"):
        plane.control.rollback("../../lock")


@pytest.mark.parametrize("discard", [False, True])
def test_a_pause_holds_feedback_across_restarts(start, clock, discard):
    plane = start(window=60)
    plane.control.pause()
    plane.teach(3)
    plane.parameter_server.snapshot()
    plane.restart_ingestor()
    plane.restart_parameter_server()
    clock.now_s += 86_400
    plane.expect()
    assert plane.parameter_server.status().paused
    plane.control.resume(discard)
    clock.now_s += 1
    plane.teach(1)
    plane.expect(learned=1 if discard else 4, invalid=3 if discard else 0)


@pytest.mark.parametrize("settings", [{}, {"settle": 5}, {"learn_rate_limit": 0.001}])
def test_discarding_rejects_all_that_is_not_yet_learned(start, clock, settings):
    plane = start(**settings)
    plane.teach(4)
    plane.send([plane.predict() for _ in range(3)])
    learned = plane.parameter_server.status().counts.learned
    plane.control.pause()
    plane.control.rollback("0")
    plane.teach(2)
    plane.control.resume(discard=True)
    plane.settings = replace(plane.settings, learn_rate_limit=None)
    plane.restart_ingestor()
    clock.now_s += 10
    plane.expect(learned=learned, invalid=9 - learned)
    assert plane.weights == weights(reference())
    plane.teach(1)
    clock.now_s += 10
    plane.expect(learned=learned + 1, invalid=9 - learned)
    name = plane.parameter_server.snapshot()
    plane.restart_parameter_server()
    assert plane.parameter_server.status().snapshot == name


def test_a_batch_that_a_pause_and_a_rollback_overtake_is_not_learned(start, monkeypatch):
    plane = start()
    join = plane.ingestor._join_inbox

    def join_slowly(*arguments):
        join(*arguments)
        plane.control.pause()
        plane.control.rollback("0")

    monkeypatch.setattr(plane.ingestor, "_join_inbox", join_slowly)
    plane.teach(3)
    assert plane.weights == weights(reference())
    assert plane.parameter_server.status().statistics.skipped == 3


def test_a_rollback_keeps_the_settings_that_serve_was_given(start):
    plane = start()
    plane.control.retune(LearningSettings(learning_rate=0.003))
    plane.control.retune(LearningSettings(seed=7))
    plane.teach(3)
    plane.control.rollback("0")
    for _ in range(2):
        plane.step()
        settings = plane.parameter_server.applier.learner.spec.settings
        assert (settings.learning_rate, settings.seed) == (0.003, 7)
        plane.restart_parameter_server()


def test_a_rollback_needs_no_room_in_the_store(start, monkeypatch):
    def refuse(self, name, data):
        raise FileError(name, "Read-only file system")

    plane = start(keep_snapshots=2)
    plane.teach(3)
    name, good = plane.parameter_server.snapshot(), plane.weights
    plane.teach(3)
    with monkeypatch.context() as patch:
        patch.setattr(SnapshotStore, "write", refuse)
        plane.control.rollback(name)
        plane.step()
        plane.restart_parameter_server()
        assert plane.weights == good


def test_a_late_copy_of_a_command_is_not_obeyed_again(start):
    plane = start()
    plane.log.append("journal", [pause := encode_record(Pause("once"))])
    plane.control.resume()
    plane.log.append("journal", [pause])
    plane.teach(1)
    plane.expect(learned=1)


def test_a_pinned_snapshot_outlives_pruning(start):
    plane = start(keep_snapshots=2)

    def move_on():
        for _ in range(3):
            plane.teach(1)
            plane.parameter_server.snapshot()
        return [each.name for each in plane.control.snapshots()]

    plane.teach(1)
    plane.control.pin(name := plane.parameter_server.snapshot())
    assert name in move_on()
    plane.control.unpin(name)
    assert name not in move_on()


def test_a_burst_of_edits_evicts_no_snapshot(start):
    plane, kept = start(keep_snapshots=3), []
    for _ in range(3):
        plane.teach(1)
        kept.append(plane.parameter_server.snapshot())
    for number in range(8):
        plane.control.edit(plane.model, [], {f"phrase {number}": plane.model.spec.labels[0]})
        plane.teach(1)
        edited = plane.parameter_server.applier.loop_state.restored_version
        wait_for(lambda: plane.step() or plane.control.snapshots()[-1].policy_version >= edited)  # noqa: B023
    plane.parameter_server.close()
    names = [each.name for each in plane.control.snapshots()]
    assert names[1:-2] == kept
