"""Reading one Kafka topic: following gaps and truncations, and joining split records."""

import logging
from collections.abc import Mapping
from contextlib import closing
from typing import Any

import msgspec
from kafka import KafkaConsumer, TopicPartition, errors

from streaming_bls.loop.log.event_log import (
    MAX_RECORD_BYTES,
    PORTABLE_RECORD_BYTES,
    EventLog,
    Gap,
    LogUnavailableError,
    Offsets,
    Reader,
    Record,
    Topic,
)
from streaming_bls.loop.log.kafka_clients import (
    CONSUMER_CONFIG,
    TIMEOUT_MS,
    Connector,
    close_client,
)
from streaming_bls.loop.log.kafka_internals import read_past_bad_batches
from streaming_bls.loop.log.kafka_topics import RISKS

# The last piece of a record lists the offsets of the others, and stands for the whole. So writers
# may interleave or die midway, and a reader may begin anywhere.
PIECE, LAST_PIECE = "bls-piece", "bls-last-piece"
_KEPT_PIECES = MAX_RECORD_BYTES // PORTABLE_RECORD_BYTES + 1
_LOG_APPEND_TIME = 1
logger = logging.getLogger(__name__)


class KafkaReader(Reader):
    def __init__(
        self,
        log: EventLog,
        connector: Connector,
        topic: Topic,
        name: str,
        offsets: Mapping[int, int],
    ) -> None:
        super().__init__(offsets)
        self._log, self._connector, self._topic, self._name = log, connector, topic, name
        self._consumer = connector.connect(KafkaConsumer, **CONSUMER_CONFIG)
        if topic != "journal":  # To pass over a record of the journal would change the model.
            read_past_bad_batches(self._consumer)
        self._assigned: dict[int, TopicPartition] = {}
        self._latest_ms: dict[int, int] = {}
        self._pieces: dict[int, bytes] = {}

    def poll(self, wait_s: float) -> list[Record]:
        try:
            with self._connector.reaching():
                return self._poll(wait_s)
        except LogUnavailableError:
            for partition, place in self._assigned.items():  # The client may be further on.
                self._consumer.seek(place, self.offsets[partition])
            raise

    def include(self, partitions: Offsets) -> None:
        if partitions.keys() <= self._assigned.keys():
            return
        places = {each: TopicPartition(self._name, each) for each in {*self._assigned, *partitions}}
        with self._connector.reaching():
            firsts = self._consumer.beginning_offsets(list(places.values()), TIMEOUT_MS)
            self._consumer.assign(list(places.values()))
            for partition, place in places.items():
                self._consumer.seek(place, self.offsets.setdefault(partition, firsts[place]))
        self._assigned = places

    def close(self) -> None:
        close_client(self._consumer)

    def _poll(self, wait_s: float) -> list[Record]:
        try:
            fetched = self._consumer.poll(wait_s * 1000)
        except errors.OffsetOutOfRangeError as error:
            self._find_place(dict.fromkeys(error.args[0]))
            return []
        except errors.LogTruncationError as error:
            self._find_place(error.divergent_offsets)
            return []
        if not fetched:
            # Markers and aborted transactions move a position without giving a record.
            for partition, place in self._assigned.items():
                if (position := self._consumer.position(place, timeout_ms=0)) is not None:
                    self.offsets[partition] = position
        records = [
            self._from_pieces(each)
            if each.headers and self._topic != "feedback"
            else Record(each.partition, each.offset, each.timestamp, each.value)
            for page in fetched.values()
            for each in page
        ]
        for place, page in fetched.items():
            self.offsets[place.partition] = page[-1].offset + 1
            if page[-1].timestamp_type == _LOG_APPEND_TIME:
                self._latest_ms[place.partition] = page[-1].timestamp
            elif "timestamps" not in self._log.warnings:
                self._log.warn("timestamps", RISKS["timestamps"].format(topics=self._name))
        return [record for record in records if record is not None]

    def _find_place(self, lost: dict[TopicPartition, Any]) -> None:
        """Go on from the first record not yet read. Where that is in doubt, read some again."""
        for place, first in self._consumer.beginning_offsets(list(lost), TIMEOUT_MS).items():
            start, found = self.offsets[place.partition], lost[place]
            if found is None and first < start and place.partition in self._latest_ms:
                end = self._consumer.end_offsets([place], TIMEOUT_MS)[place]
                after = {place: self._latest_ms[place.partition] + 1}
                found = self._consumer.offsets_for_times(after, TIMEOUT_MS)[place]
                first = end if found is None else first
            offset = first if found is None else found.offset
            if offset != start:
                self.gaps.append(Gap(place.partition, start, offset))
            self.offsets[place.partition] = offset
            self._consumer.seek(place, offset)

    def _from_pieces(self, record: Any) -> Record | None:
        headers = dict(record.headers)
        if PIECE in headers:
            self._pieces[record.offset] = record.value
            if len(self._pieces) > _KEPT_PIECES:
                del self._pieces[next(iter(self._pieces))]
            return None
        earlier = msgspec.msgpack.decode(headers[LAST_PIECE]) if LAST_PIECE in headers else []
        if missing := [offset for offset in earlier if offset not in self._pieces]:
            self._pieces |= self._fetch(missing)
        pieces = [self._pieces.pop(offset) for offset in earlier if offset in self._pieces]
        if len(pieces) < len(earlier):
            logger.warning("the start of offset %d of %s is pruned", record.offset, self._name)
            return None
        value = b"".join([*pieces, record.value]) if pieces else record.value
        return Record(record.partition, record.offset, record.timestamp, value, len(pieces) + 1)

    def _fetch(self, offsets: list[int]) -> dict[int, bytes]:
        """Pieces from before this reader's start, if the topic still has them."""
        place, found = TopicPartition(self._name, 0), dict[int, bytes]()
        with closing(self._connector.connect(KafkaConsumer, **CONSUMER_CONFIG)) as consumer:
            if consumer.beginning_offsets([place], TIMEOUT_MS)[place] > offsets[0]:
                return found
            consumer.assign([place])
            consumer.seek(place, offsets[0])
            while len(found) < len(offsets):
                if not (page := consumer.poll(TIMEOUT_MS).get(place)):
                    raise errors.KafkaTimeoutError(f"no record at offset {offsets[0]}")
                found |= {each.offset: each.value for each in page if each.offset in offsets}
        return found
