"""The example store holds each learned event once, for as long as it was told to."""

import random

import pytest

from simulators.support.stepped_loop import SteppedLoop, honest_user
from streaming_bls.cli import main
from streaming_bls.errors import NewerFormatError, SettingsError
from streaming_bls.loop.backup import create_backup, restore_backup
from streaming_bls.loop.examples import keeper
from streaming_bls.loop.examples.parts import list_parts, part_sizes
from streaming_bls.loop.examples.starts import kept_starts
from streaming_bls.settings.log import LogSettings, seconds_in
from streaming_bls.storage.model_file import read_model
from streaming_bls.storage.snapshots import SnapshotStore
from tests.support.data_plane import weights
from tests.support.examples import expire_log, files_with, kept_ids, snapshot, store_of
from tests.support.trust import chat, reference

HONEST, DAY_S = honest_user("tag"), 86_400


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(keeper, "_GROWS_UNDER_BYTES", 2_000)
    monkeypatch.setattr(keeper, "_PART_BYTES", 3_000)


def play(loop, turn, count=15):
    return [each.id for each in loop.play(chat()[turn * count : (turn + 1) * count], HONEST)]


def replayed(loop, out):
    assert main(["replay", "--state", str(loop.state), "--out", str(out)]) == 0
    return weights(read_model(out).learner)


@pytest.mark.parametrize("seed", range(3))
def test_each_event_is_kept_once_whatever_write_is_the_last(stepped, small_parts, seed):
    class Killed(BaseException):
        pass

    draw, loop, sent = random.Random(seed), stepped(keep_examples="forever"), []
    for turn in range(10):
        sent += play(loop, turn)
        if draw.random() < 0.7:
            steps = iter([*[False] * draw.randrange(6), True])
            with pytest.MonkeyPatch.context() as patch:
                for name in ("write", "_delete"):

                    def dying(*arguments, real=getattr(SnapshotStore, name), steps=steps):  # noqa: B008
                        if next(steps, True):
                            raise Killed
                        real(*arguments)

                    patch.setattr(SnapshotStore, name, dying)
                with pytest.raises(Killed):
                    while True:
                        snapshot(loop)
            loop.restart()
        assert kept_ids(loop) == sent
    expire_log(loop)
    assert kept_ids(loop) == sent
    assert len(part_sizes(store_of(loop))) == len(list_parts(store_of(loop))) > 2


def test_examples_expire_and_what_they_taught_stays(stepped, clock, tmp_path):
    loop, by_day = stepped(window=60, retention=600, keep_examples="4d", guard_hold=False), []
    for day in range(10):
        by_day.append(play(loop, day))
        snapshot(loop)
        clock.now_s += DAY_S - 1
    snapshot(loop)
    snapshot(loop)
    assert kept_ids(loop) == [each for day in by_day[-4:] for each in day]
    assert 2 <= len(kept_starts(store_of(loop))) <= 9
    assert replayed(loop, tmp_path / "out.model") == weights(loop.learner)


def test_by_default_no_text_outlives_the_log(stepped, clock):
    loop = stepped(window=60, retention=600)
    play(loop, 0)
    snapshot(loop)
    assert kept_ids(loop)
    for _ in range(3):
        clock.now_s += 301
        snapshot(loop)
    assert not kept_ids(loop)


def test_a_restart_without_the_flag_deletes_nothing(tmp_path, clock):
    with SteppedLoop(reference(), LogSettings(keep_examples="forever"), tmp_path) as loop:
        sent = play(loop, 0)
        snapshot(loop)
    clock.now_s += 20 * DAY_S
    with SteppedLoop(reference(), LogSettings(), tmp_path) as loop:
        snapshot(loop)
        expire_log(loop)
        assert kept_ids(loop) == sent


@pytest.mark.parametrize("harm", ["flip", "cut", "empty", "delete"])
def test_a_damaged_part_is_named_and_the_rest_is_read(stepped, small_parts, harm):
    loop, sent, notes = stepped(keep_examples="forever"), [], []
    for turn in range(6):
        sent += play(loop, turn)
    snapshot(loop)
    part = list_parts(store_of(loop))[1]
    data = bytearray((path := loop.state / "snapshots" / str(part)).read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes({"flip": data, "cut": data[:50]}.get(harm, b""))
    if harm == "delete":
        path.unlink()
    assert kept_ids(loop, []) == sent  # The journal still has them.
    expire_log(loop)
    left = kept_ids(loop, notes)
    assert left == [each for each in sent if each in left] and len(sent) - 30 <= len(left) < len(
        sent
    )
    assert f"from offset {part.first} to {part.end - 1}" in notes[-1]
    assert harm == "delete" or str(part) in notes[0]


def test_a_later_format_is_refused(stepped):
    loop = stepped()
    snapshot(loop)
    path = loop.state / "snapshots" / str(list_parts(store_of(loop))[0])
    path.write_bytes(path.read_bytes().replace(b"bls-examples\1", b"bls-examples\2"))
    with pytest.raises(NewerFormatError):
        kept_ids(loop)


def test_meta_is_not_kept(stepped):
    def chatty(decision, example):
        event = HONEST(decision, example)
        event.meta = {"mail": "ann@example.org"}
        return event

    loop = stepped()
    loop.play(chat()[:5], chatty)
    snapshot(loop)
    assert files_with(loop.state / "log", "ann@example.org")
    assert not files_with(loop.state / "snapshots", "ann@example.org")


def test_a_backup_holds_the_examples(stepped, small_parts, tmp_path):
    loop = stepped(keep_examples="forever")
    sent = play(loop, 0) + play(loop, 1)
    expire_log(loop)
    sent += play(loop, 2)
    create_backup(loop.settings, loop.state, file := tmp_path / "backup.zip")
    restore_backup(file, LogSettings(), state := tmp_path / "restored")
    with SteppedLoop(reference(), LogSettings(), state) as restored:
        expire_log(restored)
        assert kept_ids(restored) == sent
        assert replayed(restored, tmp_path / "out.model") == weights(loop.learner)


def test_durations():
    assert [*map(seconds_in, ["90d", "1.5h", "30", 30, "Forever"])] == [
        *(90 * DAY_S, 5400, 30, 30, float("inf"))
    ]
    with pytest.raises(SettingsError, match="90d, 12h"):
        LogSettings(keep_examples="a year")
