import io
import os
import time

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulators.support.learning import learn
from streaming_bls.errors import FileError, NewerFormatError, SettingsError
from streaming_bls.events.decision import Decision, Output
from streaming_bls.events.feedback import Feedback
from streaming_bls.loop.state.loop_state import LoopState, load_newest
from streaming_bls.settings.log import LogSettings
from streaming_bls.storage.model_file import encode_model
from streaming_bls.storage.snapshots import FIRST_SNAPSHOT, SnapshotStore, snapshot_name
from tests.support.data_plane import STREAM, reference, weights
from tests.support.s3 import BUCKET, s3_server

fuzz = settings(max_examples=150, deadline=None, derandomize=True, database=None)
EXTRA = LoopState(log="log", origin="origin").as_extra()
NEWER = snapshot_name(1, 1)
json_values = st.one_of(
    st.sampled_from([None, True, -1, 0, 1, 3, 2**31, 2**70, 1e300, "", "parse", [], {}, ["x"] * 2]),
    st.lists(st.text(max_size=3), max_size=3),
)


@pytest.fixture(scope="module")
def good():
    learner = reference()
    return learner, encode_model(learner.spec, learner.state.export(), EXTRA)


@pytest.fixture(scope="module")
def store(tmp_path_factory, good):
    settings = LogSettings(snapshots=f"memory://{tmp_path_factory.mktemp('fuzz').name}")
    store = SnapshotStore(settings, tmp_path_factory.getbasetemp())
    store.write(FIRST_SNAPSHOT, good[1])
    return store


@fuzz
@given(st.data())
def test_damage_to_a_snapshot_never_gives_other_weights(store, good, data):
    learner, whole = good
    at = data.draw(st.integers(0, 2000) | st.integers(0, len(whole) - 1))
    cut = data.draw(st.sampled_from([0, 1, 8, len(whole)]))
    store.write(NEWER, whole[:at] + data.draw(st.binary(max_size=8)) + whole[at + cut :])
    loaded = load_newest(store)
    assert (weights(loaded.learner), loaded.loop_state.as_extra()) == (weights(learner), EXTRA)


@fuzz
@given(st.data())
def test_a_snapshot_with_a_good_checksum_and_bad_contents_is_refused_or_works(store, good, data):
    learner = good[0]
    spec, tensors = msgspec.to_builtins(learner.spec), learner.state.export()
    loop_state = dict(EXTRA["ledger"])
    target = data.draw(st.sampled_from([spec, spec["settings"], loop_state, tensors]))
    key = data.draw(st.sampled_from(sorted(target)))
    if target is tensors:
        array = tensors[key]
        forms = [
            array[1:],
            array[:0],
            array.reshape(-1),
            array.astype(np.int64),
            -array,
            array + 2**30,
        ]
        tensors[key] = np.ascontiguousarray(data.draw(st.sampled_from(forms)))
    else:
        target[key] = data.draw(json_values)
    store.write(NEWER, encode_model(spec, tensors, {"ledger": loop_state}))

    try:
        loaded = load_newest(store).learner
    except NewerFormatError:  # Only a later release writes a spec that this one cannot read.
        assert target is spec or target is spec["settings"]
        return
    if loaded.spec.task == "tag" and loaded.spec.columns == 0:
        decision = Decision("id", 0, STREAM[0].input, Output())
        loaded.decide([decision], None)
        learn(loaded, [(decision, Feedback("id", wrong=[0]))])
        assert set(decision.output.labels) <= set(loaded.spec.labels)


def test_pruning_keeps_the_first_the_latest_and_one_an_hour(tmp_path):
    store, now_s = (
        SnapshotStore(LogSettings(keep_snapshots=2), tmp_path),
        time.time() // 3600 * 3600,
    )
    ages_s = {0: 9 * 3600, 1: 7100, 2: 7000, 3: 3500, 4: 3400, 5: 3300, 6: 3200, 7: 3100}
    for version, age_s in ages_s.items():
        store.write(name := snapshot_name(version, version), b"")
        os.utime(store.describe(name), (now_s - age_s,) * 2)
    for name in (old := "restored/old", new := "restored/new"):
        store.write(name, b"new")
    abandoned = tmp_path / "snapshots" / ".partial-x"
    abandoned.mkdir()
    for path in (abandoned, store.describe(old)):
        os.utime(path, (1, 1))

    store.prune([snapshot_name(4, 4)], restores_before_s=now_s)
    assert [each.policy_version for each in store.entries()] == [0, 2, 4, 6, 7]
    assert (store.read(new), abandoned.exists()) == (b"new", False)
    with pytest.raises(FileError):
        store.read(old)


def test_loops_share_a_location_and_a_bad_one_is_named(tmp_path):
    one, other = (
        SnapshotStore(LogSettings(name=name, snapshots=str(tmp_path)), tmp_path) for name in "ab"
    )
    one.write(FIRST_SNAPSHOT, b"")
    assert (len(one.entries()), other.entries()) == (1, [])
    with pytest.raises(SettingsError, match="nowhere://"):
        SnapshotStore(LogSettings(snapshots="nowhere://models"), tmp_path)


def test_an_interrupted_write_to_s3_leaves_no_snapshot(tmp_path):
    class Failing(io.BytesIO):
        def read(self, size):
            if self.tell() > 9 * 2**20:  # A first part has been sent.
                raise OSError(5, "Input/output error")
            return super().read(size)

    with s3_server(tmp_path):
        store = SnapshotStore(LogSettings(snapshots=f"s3://{BUCKET}"), tmp_path)
        with pytest.raises(FileError, match="Input/output error"):
            store.write(NEWER, Failing(bytes(10 * 2**20)))
        assert store.entries() == []
        for data in (b"small", bytes(10 * 2**20)):
            store.write(NEWER, data)
            assert store.read(NEWER) == data
