"""The feedback topic as one stream of events, in log time, with a position that can be saved."""

import heapq
from collections import deque
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from streaming_bls.errors import EventError
from streaming_bls.events.decoding import MAX_FEEDBACK_BYTES, split_items
from streaming_bls.loop.ingestor.topic_position import TopicPosition
from streaming_bls.loop.log.envelopes import unwrap
from streaming_bls.loop.log.event_log import EventLog, Offsets, Reader, Record
from streaming_bls.loop.log.records import Batch, Event, Positions

_READ_AHEAD_RECORDS = 5_000
_READ_AHEAD_BYTES = 2 * 2**20


class Inbox:
    """Reads a little ahead. What it has read but not handed out is in no position."""

    def __init__(self, log: EventLog, last: Batch, last_ms: int) -> None:
        """Go on after the batch `last`, which the journal took at `last_ms`."""
        positions = last.positions
        self.topic = TopicPosition(log, "feedback", last.feedback_topic, last.offsets, last_ms)
        self._queue: deque[Record] = deque()
        self._partly_taken = {p: place for p, place in positions.items() if place[1]}
        self._latest_ms: dict[int, int] = {}

    @property
    def reader(self) -> Reader:
        return self.topic.reader

    def follow_replacement(self, identity: str, unread: int, *, search: bool) -> None:
        """Call this between `wait` and `take`, or events of a new topic may be taken twice."""
        if self.topic.follow_replacement(identity, unread, search=search):
            self._queue, self._partly_taken, self._latest_ms = deque(), {}, {}

    def wait(self, wait_s: float) -> None:
        """Return as soon as there is something to take."""
        if not self._queue:
            self._add(self.reader.poll(wait_s))

    def fill(self, ends: Offsets) -> None:
        if self._is_full():
            return
        for records in self.reader.read_to(ends):
            self._add(records)
            if self._is_full():
                break

    def take(self) -> Iterator[Event]:
        """The events read so far. The caller may stop after any of them."""
        while self._queue:
            partition, offset, time_ms, value, _ = self._queue[0]
            items = events_in(value)
            begun, first = self._partly_taken.pop(partition, (offset, 0))
            for item in range(first if begun == offset else 0, len(items) - 1):
                self._partly_taken[partition] = (offset, item + 1)
                yield Event((partition, offset, item), time_ms, items[item])
            self._partly_taken.pop(partition, None)
            self._queue.popleft()
            yield Event((partition, offset, len(items) - 1), time_ms, items[-1])

    def positions(self) -> Positions:
        offsets = self.reader.offsets | {p: each.offset for p, each in self._heads().items()}
        positions = {partition: (offset, 0) for partition, offset in offsets.items()}
        return positions | {p: at for p, at in self._partly_taken.items() if at[0] == offsets[p]}

    def watermark_ms(self, ends: Offsets, surveyed_ms: int) -> int:
        """The time of the slowest partition, given that `ends` were taken after `surveyed_ms`."""
        behind = {
            partition: self._latest_ms.get(partition, 0)
            for partition, end in ends.items()
            if self.reader.offsets.get(partition, 0) < end
        }
        behind |= {partition: record.time_ms for partition, record in self._heads().items()}
        return min([surveyed_ms, *behind.values()])

    def close(self) -> None:
        self.topic.close()

    def _add(self, records: list[Record]) -> None:
        self.topic.note(records)
        # Merging, unlike sorting, keeps each partition's order even if its clock stepped back.
        by_partition = attrgetter("partition")
        everything = sorted([*self._queue, *records], key=by_partition)
        runs = [list(run) for _, run in groupby(everything, by_partition)]
        self._latest_ms |= {run[-1].partition: run[-1].time_ms for run in runs}
        self._queue = deque(heapq.merge(*runs, key=attrgetter("time_ms")))

    def _heads(self) -> dict[int, Record]:
        return {record.partition: record for record in reversed(self._queue)}

    def _is_full(self) -> bool:
        size = sum(len(record.value or b"") for record in self._queue)
        return len(self._queue) >= _READ_AHEAD_RECORDS or size >= _READ_AHEAD_BYTES


def events_in(value: bytes | None) -> list[bytes | None]:
    """What cannot be split is one event, for the join to refuse. An outsize one is cut short."""
    if value is None:
        return [None]
    events = [event for item in _split(unwrap(value)) for event in _unwrapped(item)]
    return [event[: MAX_FEEDBACK_BYTES + 1] for event in events]


def _unwrapped(item: bytes) -> list[bytes]:
    """A batch of CloudEvents is an array of envelopes."""
    return [item] if (inner := unwrap(item)) is item else _split(inner)


def _split(value: bytes) -> list[bytes]:
    try:
        items = None if value.startswith(b"{") else split_items(value)
    except EventError:
        items = None
    return [*map(bytes, items)] if items else [value]
