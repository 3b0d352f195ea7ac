"""Two deployments of one loop, as threads."""

import threading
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


class Silence:
    """The clock by which ingestors tell that the journal is silent. Only the test moves it."""

    def __init__(self):
        self.now_s, self.looks = 0.0, 0

    def monotonic(self):
        return self.now_s

    def last(self, share):
        """Once a standby has read the journal's end, let that share of its patience pass."""
        self.wait_for_a_look()
        self.now_s += share * takeover.SILENCE_S

    def wait_for_a_look(self):
        wanted = self.looks + 2  # The first may have begun already.
        wait_for(lambda: self.looks >= wanted)


@pytest.fixture
def silence(monkeypatch):
    silence, is_due = Silence(), takeover.Takeover.is_due

    def counted(self, end):
        due = is_due(self, end)
        silence.looks += 1
        return due

    monkeypatch.setattr(takeover, "time", silence)
    monkeypatch.setattr(takeover.Takeover, "is_due", counted)
    return silence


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


def keep_writing(plane, silence):
    for _ in range(3):
        silence.last(0.6)
        plane.ingestor.step(heartbeat=True)
    silence.wait_for_a_look()


def test_a_standby_follows_writes_nothing_and_takes_over_from_a_silent_loop(start, silence):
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
        keep_writing(plane, silence)
        wait_for(lambda: standby.status().counts.learned == 2)
        assert standby.status().standby
        assert (claims(plane), len(plane.control.snapshots())) == ([""], 1)
        with pytest.raises(StreamingBlsError, match="standby"):
            standby.snapshot()

        plane.send(judged, still_open)
        silence.last(1)
        wait_for(lambda: standby.status().counts.received == 4, 60)
        assert (standby.status().standby, standby.status().counts.learned) == (False, 3)
        wait_for(lambda: len(plane.control.snapshots()) > 1, 60)


def test_a_superseded_ingestor_leaves_the_journal_to_its_successor(start, silence):
    plane = start()
    plane.ingestor.close()
    with running(Ingestor(plane.settings, plane.state, Owner("superseded"))):
        plane.restart_ingestor()
        keep_writing(plane, silence)
        assert claims(plane) == ["", "superseded", ""]
        silence.last(1)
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
