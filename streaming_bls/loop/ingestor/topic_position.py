"""The ingestor's place in one topic, which may be pruned, cut short or made anew under it."""

import logging
from collections.abc import Mapping

from streaming_bls.loop.log.event_log import (
    CLOCK_MARGIN_MS,
    NO_IDENTITY,
    EventLog,
    Offsets,
    Record,
    Topic,
    is_replaced,
)

logger = logging.getLogger(__name__)


class TopicPosition:
    """`lost` counts the records that can never be read, for the caller to report and clear."""

    def __init__(
        self, log: EventLog, topic: Topic, identity: str, offsets: Offsets, latest_ms: int
    ) -> None:
        self._log, self._topic, self.identity = log, topic, identity
        self.reader = log.reader(topic, offsets)
        self.latest_ms = latest_ms  # No record before the position is newer. 0 if unknown.
        self.lost = 0

    def note(self, records: list[Record]) -> None:
        self.latest_ms = max([self.latest_ms, *(record.time_ms for record in records)])

    def follow_replacement(self, identity: str, unread: int, *, search: bool) -> bool:
        """Start again if the topic is not the one that was being read, and say whether it did.

        Without identities only the records' times can tell. That costs a `search`, which is worth
        making after a spell of not reading.
        """
        replaced = is_replaced(self.identity, identity)
        if search and self.latest_ms and NO_IDENTITY in (self.identity, identity):
            newer = self._log.offsets_at(self._topic, self.latest_ms + CLOCK_MARGIN_MS)
            replaced = lag(self.reader.offsets, newer) > 0
        if replaced:
            self._log.check()  # Whoever made it may have given it the broker's defaults.
            old, self.reader = self.reader, self._log.reader(self._topic)
            old.close()
            self.lost += unread
            self._log.warn(
                "topic_replaced",
                f"the {self._topic} topic was deleted and made anew. It is read from its start; "
                "what the old one held unread is lost",
            )
        self.identity = identity
        return replaced

    def count_gaps(self) -> None:
        for partition, start, end in self.reader.gaps:
            place = f"partition {partition} of the {self._topic} topic"
            if end > start:
                logger.error(
                    "RECORDS LOST: %s was to be read from offset %d, but begins at %d; its "
                    "retention is too short",
                    *(place, start, end),
                )
                self.lost += end - start
            else:
                self._log.warn(
                    "topic_replaced",
                    f"{place} has lost its end, so reading goes back from offset {start} to {end}",
                )
        self.reader.gaps.clear()

    def close(self) -> None:
        self.reader.close()


def lag(ends: Mapping[int, int], offsets: Mapping[int, int]) -> int:
    return sum(max(0, end - offsets.get(partition, 0)) for partition, end in ends.items())
