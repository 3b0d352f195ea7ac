"""Counting the feedback events that wait in the log. One record may hold thousands."""

import time

from streaming_bls.loop.ingestor.inbox import events_in
from streaming_bls.loop.ingestor.topic_position import lag
from streaming_bls.loop.log.event_log import EventLog, Offsets, Reader
from streaming_bls.loop.log.records import Batch

_PATIENCE_S = 0.5  # A lag that passes sooner is not worth a second reader.


class Backlog:
    """Reads ahead of a join that is paused or behind, a page a round, and keeps only a sum."""

    def __init__(self, log: EventLog) -> None:
        self._log = log
        self._reader: Reader | None = None
        self._topic = ""
        self._counted = 0  # What `received` will be once the join is where the reader is.
        self._level_s = time.monotonic()

    def count(self, batch: Batch, ends: Offsets, *, paused: bool) -> int:
        """The events between `batch` and `ends`. A record that is not yet counted is one."""
        records = lag(ends, batch.offsets)
        if not records or batch.feedback_topic != self._topic:
            self.close()
            self._topic, self._level_s = batch.feedback_topic, time.monotonic()
        if self._reader is None:
            if not records or not (paused or time.monotonic() - self._level_s > _PATIENCE_S):
                return records
            self._reader = self._log.reader("feedback", batch.offsets)
            taken = sum(item for _, item in batch.positions.values())
            self._counted = batch.counts.received - taken
        page = next(self._reader.read_to(ends), [])
        self._counted += sum(len(events_in(record.value)) for record in page)
        uncounted = lag(ends, self._reader.offsets)
        return max(records, self._counted - batch.counts.received + uncounted)

    def close(self) -> None:
        if self._reader is not None:
            self._reader.close()
        self._reader = None
