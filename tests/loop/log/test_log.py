"""One suite for both back ends."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from msgspec.structs import replace

from streaming_bls.loop.log import open_log
from streaming_bls.loop.log.event_log import Gap


@pytest.fixture
def log(log_settings, tmp_path):
    with open_log(log_settings, tmp_path) as log:
        log.create()
        yield log


def read_all(log, topic, offsets=None):
    with closing(log.reader(topic, offsets)) as reader:
        return [record for page in reader.read_to(*log.ends(topic)) for record in page], reader


def test_records_come_back_in_order_with_the_time_of_their_append(log):
    before_ms = time.time() * 1000 - 1
    log.append("journal", [b"a", b"b"])
    last = log.append("journal", [b"\xff\x00"])
    records, reader = read_all(log, "journal")
    assert [(each.offset, each.value) for each in records] == [
        (0, b"a"),
        (1, b"b"),
        (2, b"\xff\x00"),
    ]
    assert records[-1] == last
    assert before_ms <= records[0].time_ms <= last.time_ms <= time.time() * 1000
    assert log.ends("journal", "decisions") == [reader.offsets, {0: 0}] == [{0: 3}, {0: 0}]
    assert [each.value for each in read_all(log, "journal", {0: 1})[0]] == [b"b", b"\xff\x00"]


def test_a_poll_waits_for_the_next_record(log):
    with closing(log.reader("feedback")) as reader, ThreadPoolExecutor() as pool:
        assert reader.poll(0.05) == []
        waiting = pool.submit(reader.poll, 60)
        log.append("feedback", [b"{}"])
        assert [each.value for each in waiting.result()] == [b"{}"]


def test_threads_share_a_log(log):
    with ThreadPoolExecutor(4) as pool:
        stored = list(pool.map(lambda n: log.append("decisions", [b"%d" % n], 60), range(40)))
    assert sorted(stored) == read_all(log, "decisions")[0]


def test_a_record_may_be_far_larger_than_a_poll(log):
    log.append("decisions", [b"x" * 20 * 2**20, b"y"], 60)
    assert [len(each.value) for each in read_all(log, "decisions")[0]] == [20 * 2**20, 1]


def test_pruning_keeps_offsets_and_a_reader_reports_what_it_missed(log):
    old = log.append("journal", [b"old"] * 500)
    while (new := log.append("journal", [b"new"])).time_ms == old.time_ms:
        old = new
    assert log.offsets_at("journal", new.time_ms) == {0: new.offset}
    log.prune("journal", new.time_ms)

    records, reader = read_all(log, "journal", {0: 7})
    assert (records, reader.gaps) == ([new], [Gap(0, 7, new.offset)])
    records, reader = read_all(log, "journal")
    assert (records, reader.gaps) == ([new], [])

    log.prune("journal", new.time_ms + 1)
    assert read_all(log, "journal")[0] == []
    assert log.append("journal", [b"next"]).offset == new.offset + 1


def test_creating_again_changes_nothing_and_another_log_has_another_identity(
    log, log_settings, tmp_path
):
    identity, record = log.identity(), log.append("journal", [b"kept"])
    log.create()
    assert (log.identity(), read_all(log, "journal")[0]) == (identity, [record])
    with open_log(replace(log_settings, name=log_settings.name + "-2"), tmp_path / "2") as other:
        other.create()
        assert other.identity() != identity
