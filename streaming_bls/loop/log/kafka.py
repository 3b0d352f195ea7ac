"""The event log on Apache Kafka."""

import logging
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.admin import ConfigResource
from kafka.structs import OffsetAndMetadata

from streaming_bls.errors import SettingsError
from streaming_bls.loop.log.event_log import (
    MAX_RECORD_BYTES,
    TIMEOUT_S,
    TOPICS,
    EventLog,
    Gap,
    LogUnavailableError,
    Offsets,
    Reader,
    Record,
    Topic,
)
from streaming_bls.loop.log.kafka_clients import TIMEOUT_MS, Connector
from streaming_bls.settings.log import LogSettings

_REQUIRED_CONFIG = {
    "message.timestamp.type": "LogAppendTime",
    "max.message.bytes": str(MAX_RECORD_BYTES),
    "cleanup.policy": "delete",
}
# The loop prunes its own topics: only it knows what recovery still needs.
_NEW_TOPIC_CONFIG = _REQUIRED_CONFIG | {
    "retention.ms": "-1",
    "retention.bytes": "-1",
    "segment.ms": str(3_600_000),
}
_CONSUMER_CONFIG = {
    "enable_auto_commit": False,
    "auto_offset_reset": "none",
    "isolation_level": "read_committed",
    "allow_auto_create_topics": False,
    "metadata_max_age_ms": 2_000,  # How soon an added partition is noticed.
    "fetch_max_bytes": 4 * 2**20,
    "max_poll_records": 5_000,
    "metrics_enabled": False,
}
# The journal's chain and the join both drop repeats, so idempotence would only add state to lose.
_PRODUCER_CONFIG = {
    "enable_idempotence": False,
    "acks": "all",
    "max_in_flight_requests_per_connection": 1,
    "batch_size": 128 * 1024,
    "max_request_size": MAX_RECORD_BYTES,
    "max_block_ms": TIMEOUT_MS,
    "delivery_timeout_ms": TIMEOUT_MS + 1_000,  # The client's buffer has no other bound.
    "allow_auto_create_topics": False,
    "metrics_enabled": False,
}
_closing_lock = threading.Lock()


class KafkaLog(EventLog):
    def __init__(self, settings: LogSettings) -> None:
        self._connector, self._loop = Connector(settings), settings.name
        self._names = {topic: f"{settings.name}.{topic}" for topic in TOPICS}
        self._producer: KafkaProducer | None = None
        self._producer_lock = threading.Lock()
        self._surveyor: KafkaConsumer | None = None
        self._surveyor_lock = threading.Lock()

    def create(self) -> None:
        with self._admin() as admin:
            existing = set(admin.list_topics())
            for topic, name in self._names.items():
                if name in existing:
                    _require_config(admin, name)
                else:
                    partitions = -1 if topic == "feedback" else 1  # -1 is the broker's default.
                    admin.create_topics(
                        {name: {"num_partitions": partitions, "configs": _NEW_TOPIC_CONFIG}},
                        wait_for_metadata=True,
                    )
            (journal,) = admin.describe_topics([self._names["journal"]])
        if len(journal["partitions"]) != 1:
            raise SettingsError(f"the topic {journal['name']} must have exactly one partition")

    def identity(self) -> str:
        with self._admin() as admin:
            (journal,) = admin.describe_topics([self._names["journal"]])
            if journal["error_code"]:
                raise errors.for_code(journal["error_code"])(self._names["journal"])
        return str(journal["topic_id"])

    def append(self, topic: Topic, values: Sequence[bytes], timeout_s: float = TIMEOUT_S) -> Record:
        deadline = time.monotonic() + timeout_s
        with self._connector.reaching():
            with self._producer_lock:
                if self._producer is None:
                    self._producer = self._connector.connect(KafkaProducer, **_PRODUCER_CONFIG)
            name = self._names[topic]
            sent = [self._producer.send(name, value, partition=0) for value in values]
            stored = [each.get(max(0.0, deadline - time.monotonic())) for each in sent]
        return Record(0, stored[-1].offset, stored[-1].timestamp, values[-1])

    def ends(self, *topics: Topic) -> list[Offsets]:
        with self._survey() as surveyor:
            groups = [self._partitions(surveyor, topic) for topic in topics]
            ends = surveyor.end_offsets([each for group in groups for each in group])
        return [{each.partition: ends[each] for each in group} for group in groups]

    def reader(self, topic: Topic, offsets: Mapping[int, int] | None = None) -> Reader:
        (partitions,) = self.ends(topic)
        reader = _KafkaReader(self._connector, self._names[topic], offsets or {})
        try:
            reader.include(partitions)
        except LogUnavailableError:
            reader.close()
            raise
        return reader

    def offsets_at(self, topic: Topic, time_ms: int) -> Offsets:
        # The ends come first, so that a record appended between the two calls is not passed over.
        (ends,) = self.ends(topic)
        with self._survey() as surveyor:
            times = {TopicPartition(self._names[topic], each): max(0, time_ms) for each in ends}
            found = surveyor.offsets_for_times(times)
        return ends | {each.partition: at.offset for each, at in found.items() if at is not None}

    def prune(self, topic: Topic, before_ms: int) -> None:
        if (offsets := self.offsets_at(topic, before_ms)) != self.offsets_at(topic, 0):
            with self._admin() as admin:
                name = self._names[topic]
                admin.delete_records({TopicPartition(name, p): at for p, at in offsets.items()})

    def report_progress(self, topic: Topic, offsets: Offsets) -> None:
        name = self._names[topic]
        commits = {TopicPartition(name, p): OffsetAndMetadata(at) for p, at in offsets.items()}
        with self._survey() as surveyor:
            surveyor.commit_async(commits)

    def close(self) -> None:
        with self._producer_lock, self._surveyor_lock:
            if self._producer is not None:
                with suppress(errors.KafkaError):
                    self._producer.close(timeout=1)
            if self._surveyor is not None:
                _close(self._surveyor)
            self._producer = self._surveyor = None

    @contextmanager
    def _admin(self) -> Iterator[KafkaAdminClient]:
        with (
            self._connector.reaching(),
            closing(self._connector.connect(KafkaAdminClient)) as admin,
        ):
            yield admin

    @contextmanager
    def _survey(self) -> Iterator[KafkaConsumer]:
        """A consumer that never fetches: on a reader's connection, a long poll would block it."""
        with self._connector.reaching(), self._surveyor_lock:
            if self._surveyor is None:
                config = {"group_id": self._loop, **_CONSUMER_CONFIG}
                self._surveyor = self._connector.connect(KafkaConsumer, **config)
                # This keeps the topics' metadata fresh.
                self._surveyor.assign([TopicPartition(name, 0) for name in self._names.values()])
            yield self._surveyor

    def _partitions(self, surveyor: KafkaConsumer, topic: Topic) -> list[TopicPartition]:
        name = self._names[topic]
        if not (partitions := surveyor.partitions_for_topic(name)):
            raise errors.UnknownTopicOrPartitionError(name)
        return [TopicPartition(name, partition) for partition in sorted(partitions)]


class _KafkaReader(Reader):
    def __init__(self, connector: Connector, name: str, offsets: Mapping[int, int]) -> None:
        super().__init__(offsets)
        self._connector, self._name = connector, name
        self._consumer = connector.connect(KafkaConsumer, **_CONSUMER_CONFIG)
        self._assigned: dict[int, TopicPartition] = {}

    def poll(self, wait_s: float) -> list[Record]:
        with self._connector.reaching():
            try:
                fetched = self._consumer.poll(wait_s * 1000)
            except errors.OffsetOutOfRangeError as error:
                self._skip_gaps(list(error.args[0]))
                return []
            if not fetched:
                # Markers and aborted transactions move a position without giving a record.
                for partition, place in self._assigned.items():
                    if (position := self._consumer.position(place, timeout_ms=0)) is not None:
                        self.offsets[partition] = position
        for place, records in fetched.items():
            self.offsets[place.partition] = records[-1].offset + 1
        return [
            Record(record.partition, record.offset, record.timestamp, record.value)
            for records in fetched.values()
            for record in records
        ]

    def include(self, partitions: Offsets) -> None:
        if partitions.keys() <= self._assigned.keys():
            return
        places = {each: TopicPartition(self._name, each) for each in {*self._assigned, *partitions}}
        with self._connector.reaching():
            firsts = self._consumer.beginning_offsets(list(places.values()))
            self._consumer.assign(list(places.values()))
            for partition, place in places.items():
                self._consumer.seek(place, self.offsets.setdefault(partition, firsts[place]))
        self._assigned = places

    def close(self) -> None:
        _close(self._consumer)

    def _skip_gaps(self, places: list[TopicPartition]) -> None:
        for place, first in self._consumer.beginning_offsets(places).items():
            self.gaps.append(Gap(place.partition, self.offsets[place.partition], first))
            self.offsets[place.partition] = first
            self._consumer.seek(place, first)


def _require_config(admin: KafkaAdminClient, name: str) -> None:
    """Mend a topic made by someone else, as when an application produces before the loop starts."""
    described = admin.describe_configs([ConfigResource("topic", name)], config_filter="all")
    config = described["topic"][name]
    wrong = {key: value for key, value in _REQUIRED_CONFIG.items() if config[key]["value"] != value}
    if wrong:
        result = admin.alter_configs([ConfigResource("topic", name, wrong)], incremental=True)
        if (outcome := result["topic"][name]) != "OK":
            raise SettingsError(f"the topic {name} needs {wrong}, which failed: {outcome}")


def _close(consumer: KafkaConsumer) -> None:
    """The client logs the requests that closing cuts off as errors, some with a traceback."""
    client_log = logging.getLogger("kafka")
    with _closing_lock:  # Or a second thread would save the silenced level, and restore that.
        level = client_log.level
        client_log.setLevel(logging.CRITICAL)
        try:
            consumer.close(autocommit=False, timeout_ms=1_000)
        finally:
            client_log.setLevel(level)
