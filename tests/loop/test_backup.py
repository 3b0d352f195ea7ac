import json
import threading
import zipfile
from contextlib import closing

import pytest

from streaming_bls import Model
from streaming_bls.cli import main
from streaming_bls.corpora.generated import generate
from streaming_bls.errors import FileError
from streaming_bls.loop import startup
from streaming_bls.loop.backup import create_backup, restore_backup
from streaming_bls.settings.log import LogSettings
from tests.support.data_plane import Plane
from tests.support.serving import LocalLoop, reference_file, wait_for


@pytest.fixture(autouse=True)
def no_wait_for_silence(monkeypatch):
    monkeypatch.setattr(startup, "_SILENCE_S", 0)
    monkeypatch.setattr("os.umask", lambda mask: 0)


def test_backups_under_load_hold_all_that_was_acknowledged(tmp_path):
    model, state = reference_file(tmp_path), tmp_path / "state"
    log = LogSettings(batch_interval=0.01, snapshot_interval=0.05, keep_snapshots=2)
    texts = [{"tokens": each.input.tokens} for each in generate("chat", "tag", 5)]
    acknowledged, stop, promised = [], threading.Event(), []

    def stream():
        while not stop.is_set():
            events = [{"id": each.id, "wrong": [0]} for each in loop.client.predict(texts)]
            acknowledged.extend(each.id for each in loop.client.feedback(events))

    with LocalLoop(model, state, log) as loop:
        still_open = loop.client.predict("Judged after the restore")
        (streaming := threading.Thread(target=stream)).start()
        for number in range(3):
            wait_for(lambda: len(acknowledged) > 50 * (len(promised) + 1))
            promised.append(set(acknowledged))
            out = tmp_path / f"{number}.backup"
            assert main(["backup", "create", f"--state={state}", f"--out={out}"]) == 0
        stop.set()
        streaming.join()
    for number, ids in enumerate(promised):
        restored = tmp_path / f"restored-{number}"
        assert (
            main(["backup", "restore", f"{tmp_path}/{number}.backup", f"--state={restored}"]) == 0
        )
        with closing(Plane(log, restored, model)) as plane:
            plane.send({"id": still_open.id, "wrong": []})
            wait_for(lambda: plane.step() or not plane.ingestor.status().feedback_lag)
            learned = [each.id for each in plane.joined()]
            assert ids | {still_open.id} <= set(learned)
            assert len(set(learned)) == plane.parameter_server.status().counts.received


def test_a_restore_gives_the_same_weights_after_a_rollback(start, log_settings, tmp_path):
    plane = start(log_settings)
    plane.teach(5)
    first = plane.parameter_server.snapshot()
    plane.teach(5)
    plane.control.rollback(first)
    plane.log.append("journal", [b"junk"])
    manifest = create_backup(plane.settings, plane.state, tmp_path / "backup")
    assert manifest.has_log == (log_settings.kafka is None)
    plane.step()
    plane.ingestor.close()
    restore_backup(tmp_path / "backup", plane.settings, tmp_path / "restored")
    with closing(Plane(plane.settings, tmp_path / "restored")) as restored:
        restored.expect(learned=10)
        assert restored.weights == plane.weights


def test_what_is_no_whole_backup_is_refused_and_leaves_nothing(start, tmp_path):
    plane, backup, target = start(), tmp_path / "backup", tmp_path / "target"
    create_backup(plane.settings, plane.state, backup)
    whole = backup.read_bytes()
    with pytest.raises(FileError, match="not empty"):
        restore_backup(backup, plane.settings, plane.state)
    with pytest.raises(FileError, match="no loop has kept"):
        create_backup(plane.settings, tmp_path / "absent", backup)
    middle = len(whole) // 2
    for data in (b"", whole[:middle], whole[:middle] + b"damage" + whole[middle + 6 :]):
        backup.write_bytes(data)
        with pytest.raises(FileError, match="damaged"):
            restore_backup(backup, plane.settings, target)
    with zipfile.ZipFile(backup, "w") as archive:
        archive.writestr("backup.json", json.dumps({"format": 2}))
    with pytest.raises(FileError, match="upgrade streaming-bls"):
        restore_backup(backup, plane.settings, target)
    assert not list(target.iterdir())


def test_a_snapshot_loads_with_its_version(start):
    plane = start()
    for _ in range(3):
        plane.teach(1)
    path = plane.state / "snapshots" / f"{plane.parameter_server.snapshot()}.model"
    assert Model.load(path).predict(["He"]).policy_version == 3
