"""The event log on Apache Kafka."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

import msgspec
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.structs import OffsetAndMetadata

from streaming_bls.loop.log.event_log import (
    MAX_RECORD_BYTES,
    NO_IDENTITY,
    PORTABLE_RECORD_BYTES,
    TIMEOUT_S,
    TOPICS,
    EventLog,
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
from streaming_bls.loop.log.kafka_reader import LAST_PIECE, PIECE, KafkaReader
from streaming_bls.loop.log.kafka_topics import RISKS, create_missing, describe, find_risks
from streaming_bls.settings.log import LogSettings

# The journal's chain and the join both drop repeats, so idempotence would only add state to lose.
_PRODUCER_CONFIG = {
    "enable_idempotence": False,
    "acks": "all",
    "max_in_flight_requests_per_connection": 1,
    "max_block_ms": TIMEOUT_MS,
    "metrics_enabled": False,
}
_PRIVATE_TOPICS = ("decisions", "journal")  # Other programs read the rest, and know no pieces.
_REFUSED_DELETION = (
    errors.AuthorizationError,
    errors.PolicyViolationError,
    errors.UnsupportedVersionError,
    errors.IncompatibleBrokerVersion,
)


class _SharedClient:
    """A client that connects on first use, for one thread at a time."""

    def __init__(self, connector: Connector, connect: Callable[[], Any]) -> None:
        self._connector, self._connect, self._lock = connector, connect, threading.Lock()
        self._client: Any = None

    @contextmanager
    def use(self) -> Iterator[Any]:
        with self._connector.reaching(), self._lock:
            if self._client is None:
                self._client = self._connect()
            yield self._client

    def close(self) -> None:
        with self._lock:
            if self._client is not None:
                close_client(self._client)
            self._client = None


class KafkaLog(EventLog):
    def __init__(self, settings: LogSettings) -> None:
        super().__init__()
        self._settings, self._connector = settings, Connector(settings)
        self._names = {topic: f"{settings.name}.{topic}" for topic in TOPICS}
        connector, connect = self._connector, self._connector.connect
        self._producer = _SharedClient(
            connector, lambda: connect(KafkaProducer, **_PRODUCER_CONFIG)
        )
        self._admin = _SharedClient(connector, lambda: connect(KafkaAdminClient))
        self._surveyor = _SharedClient(connector, lambda: self._new_surveyor("read_committed"))
        self._raw_surveyor = _SharedClient(
            connector, lambda: self._new_surveyor("read_uncommitted")
        )

    def create(self) -> None:
        with self._admin.use() as admin:
            create_missing(admin, self._names)
        self.check()

    def check(self) -> None:
        with self._admin.use() as admin:
            risks = find_risks(admin, self._names, self._settings)
        if "unchecked" not in risks:
            self.warnings = {
                kind: text
                for kind, text in self.warnings.items()
                if kind in risks or kind not in RISKS
            }
        for kind, message in risks.items():
            self.warn(kind, message)

    def identities(self) -> dict[Topic, str]:
        with self._admin.use() as admin:
            described = describe(admin, self._names)
        return {topic: str(it.get("topic_id") or NO_IDENTITY) for topic, it in described.items()}

    def append(self, topic: Topic, values: Sequence[bytes], timeout_s: float = TIMEOUT_S) -> Record:
        size = PORTABLE_RECORD_BYTES if topic in _PRIVATE_TOPICS else MAX_RECORD_BYTES
        with self._producer.use() as producer:
            pass  # Threads may share a producer.
        name, sent, earlier = self._names[topic], [], []
        with self._connector.reaching():
            for value in values:
                last = max(0, len(value) - 1) // size * size
                earlier = [
                    producer.send(name, value[at : at + size], headers=[(PIECE, b"")], partition=0)
                    .get(timeout_s)
                    .offset
                    for at in range(0, last, size)
                ]
                headers = [(LAST_PIECE, msgspec.msgpack.encode(earlier))] if earlier else []
                sent.append(producer.send(name, value[last:], headers=headers, partition=0))
            deadline = time.monotonic() + timeout_s
            stored = [each.get(max(0.0, deadline - time.monotonic())) for each in sent]
        return Record(0, stored[-1].offset, stored[-1].timestamp, values[-1], len(earlier) + 1)

    def ends(self, *topics: Topic) -> list[Offsets]:
        return self._ends(self._surveyor, topics)

    def written_ends(self, topic: Topic) -> Offsets:
        return self._ends(self._raw_surveyor, [topic])[0]

    def reader(self, topic: Topic, offsets: Mapping[int, int] | None = None) -> Reader:
        (partitions,) = self.ends(topic)
        reader = KafkaReader(self, self._connector, topic, self._names[topic], offsets or {})
        try:
            reader.include(partitions)
        except LogUnavailableError:
            reader.close()
            raise
        return reader

    def offsets_at(self, topic: Topic, time_ms: int) -> Offsets:
        # The ends come first, so that a record appended between the two calls is not passed over.
        (ends,) = self.ends(topic)
        with self._surveyor.use() as surveyor:
            times = {TopicPartition(self._names[topic], each): max(0, time_ms) for each in ends}
            found = surveyor.offsets_for_times(times, TIMEOUT_MS)
        return ends | {each.partition: at.offset for each, at in found.items() if at is not None}

    def prune(self, topic: Topic, before_ms: int) -> None:
        if (offsets := self.offsets_at(topic, before_ms)) == self.offsets_at(topic, 0):
            return
        name = self._names[topic]
        with (
            self._connector.reaching(),
            closing(self._connector.connect(KafkaAdminClient)) as admin,
        ):
            try:
                for partition, offset in offsets.items():  # Several would blur their errors.
                    admin.delete_records({TopicPartition(name, partition): offset})
            except _REFUSED_DELETION:
                self.warn("deletion", RISKS["deletion"].format(topics=f"{self._settings.name}.*"))

    def report_progress(self, topic: Topic, offsets: Offsets) -> None:
        name = self._names[topic]
        commits = {TopicPartition(name, p): OffsetAndMetadata(at) for p, at in offsets.items()}
        with self._surveyor.use() as surveyor:
            surveyor.commit_async(commits)

    def close(self) -> None:
        for client in (self._producer, self._admin, self._surveyor, self._raw_surveyor):
            client.close()

    def _new_surveyor(self, isolation: str) -> KafkaConsumer:
        """A consumer that never fetches: on a reader's connection, a long poll would block it."""
        config = CONSUMER_CONFIG | {"group_id": self._settings.name, "isolation_level": isolation}
        surveyor = self._connector.connect(KafkaConsumer, **config)
        # This keeps the topics' metadata fresh.
        surveyor.assign([TopicPartition(name, 0) for name in self._names.values()])
        return surveyor

    def _ends(self, client: _SharedClient, topics: Sequence[Topic]) -> list[Offsets]:
        with client.use() as surveyor:
            groups = [self._partitions(surveyor, topic) for topic in topics]
            ends = surveyor.end_offsets([each for group in groups for each in group], TIMEOUT_MS)
        return [{each.partition: ends[each] for each in group} for group in groups]

    def _partitions(self, surveyor: KafkaConsumer, topic: Topic) -> list[TopicPartition]:
        name = self._names[topic]
        if not (partitions := surveyor.partitions_for_topic(name)):
            raise errors.UnknownTopicOrPartitionError(name)
        return [TopicPartition(name, partition) for partition in sorted(partitions)]
