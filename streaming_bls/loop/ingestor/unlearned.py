"""Following the rejected topic, for the joined events that the parameter server did not learn."""

import threading
from collections.abc import Iterator
from contextlib import closing, suppress

import msgspec

from streaming_bls.events.replies import Unlearning
from streaming_bls.loop.ingestor.topic_position import lag
from streaming_bls.loop.log.event_log import EventLog, Offsets
from streaming_bls.loop.log.journal import last_record


class _Event(msgspec.Struct):
    part: str | None = None


class Unlearned(msgspec.Struct):
    """A record of the rejected topic. One with any other reason does not decode."""

    reason: Unlearning
    message: str
    id: str
    event: _Event | str
    time_ms: int = 0

    @property
    def part(self) -> str:
        """An event with many brackets is stored as text."""
        event = self.event
        with suppress(msgspec.DecodeError):
            event = msgspec.json.decode(event, type=_Event) if isinstance(event, str) else event
        return "" if isinstance(event, str) else event.part or ""


_decode = msgspec.json.Decoder(Unlearned).decode


class UnlearnedEvents:
    """It reads only when someone asks for an outcome, and at first `memory_ms` back."""

    def __init__(self, log: EventLog, memory_ms: int) -> None:
        self._log, self._memory_ms = log, memory_ms
        self._offsets: Offsets | None = None
        self._reading = threading.Lock()

    def read(self) -> Iterator[list[Unlearned]]:
        """Pages of those that no earlier call has given."""
        with self._reading:
            if self._offsets is None:
                now_ms = last.time_ms if (last := last_record(self._log)) else 0
                self._offsets = self._log.offsets_at("rejected", max(0, now_ms - self._memory_ms))
            if not lag(ends := self._log.ends("rejected")[0], self._offsets):
                return
            with closing(self._log.reader("rejected", self._offsets)) as reader:
                for records in reader.read_to(ends):
                    page = []
                    for record in records:
                        with suppress(msgspec.DecodeError):
                            page.append(_decode(record.value or b""))
                            page[-1].time_ms = record.time_ms
                    yield page
                    self._offsets = dict(reader.offsets)
