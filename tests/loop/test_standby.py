"""Two deployments of one loop, as threads."""

import threading
import time
from contextlib import ExitStack, contextmanager

import pytest

from streaming_bls.errors import SettingsError, StreamingBlsError
from streaming_bls.loop.ingestor import takeover
from streaming_bls.loop.ingestor.ingestor import Ingestor
from streaming_bls.loop.log.journal import Owner, read_journal
from streaming_bls.loop.log.records import Batch, Claim, encode_record
from streaming_bls.loop.parameter_server.parameter_server import ParameterServer
from streaming_bls.loop.startup import prepare_loop
from tests.support.serving import wait_for

STANDBY = Owner("standby", dead_before=-1)


@pytest.fixture(autouse=True)
def short_silence(monkeypatch):
    monkeypatch.setattr(takeover, "SILENCE_S", 2.0)


@contextmanager
def running(part):
    stop = threading.Event()
    (thread := threading.Thread(target=part.run, args=[stop])).start()
    try:
        wait_for(part.status, 60)
        yield part
    finally:
        stop.set()
        thread.join()


def claims(plane):
    return [it.body.owner for it in read_journal(plane.log) if isinstance(it.body, Claim)]


def step_for(plane, seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        plane.step()
        time.sleep(0.1)


def test_a_standby_follows_writes_nothing_and_takes_over_from_a_silent_loop(start, tmp_path):
    plane = start(snapshot_interval=0.1)
    judged, still_open = plane.predict(), plane.predict()
    plane.send(judged)
    with ExitStack() as stack:
        stack.enter_context(running(Ingestor(plane.settings, plane.state, STANDBY)))
        standby = stack.enter_context(
            running(ParameterServer(plane.settings, plane.state, STANDBY))
        )
        plane.parameter_server.close()
        plane.send(plane.predict())
        deadline = time.monotonic() + 2.5
        while time.monotonic() < deadline:
            plane.ingestor.step(0.2, heartbeat=True)
        assert (standby.status().standby, standby.status().counts.learned) == (True, 2)
        assert (claims(plane), len(plane.control.snapshots())) == ([""], 1)
        with pytest.raises(StreamingBlsError, match="standby"):
            standby.snapshot()

        plane.send(judged, still_open)
        wait_for(lambda: standby.status().counts.received == 4, 60)
        assert (standby.status().standby, standby.status().counts.learned) == (False, 3)
        wait_for(lambda: len(plane.control.snapshots()) > 1, 60)


def test_a_superseded_ingestor_leaves_the_journal_to_its_successor(start):
    plane = start()
    plane.ingestor.close()
    with running(Ingestor(plane.settings, plane.state, Owner("superseded"))):
        plane.restart_ingestor()
        step_for(plane, 3)
        assert claims(plane) == ["", "superseded", ""]
        wait_for(lambda: claims(plane)[3:] == ["superseded"], 60)


def test_records_of_format_1_do_not_count_after_one_with_an_owner(start):
    plane = start()
    claim = plane.log.append("journal", [encode_record(Claim("origin", owner=None))])
    plane.log.append("journal", [encode_record(Batch(parent=claim.offset))])
    plane.teach(2)
    plane.expect(learned=2)
    assert claims(plane) == [""]


def test_a_standby_needs_a_loop_on_kafka(start):
    plane = start()
    with pytest.raises(SettingsError, match="needs the active loop's --kafka"):
        prepare_loop(plane.settings, plane.state, None, standby=True)
