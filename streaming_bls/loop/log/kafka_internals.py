"""Every use of a part of kafka-python that is not public, for which it has no public call."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer
from kafka.consumer.fetcher import Fetcher
from kafka.net.compat import KafkaNetClient
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch

Client = TypeVar("Client")


def start_client(kind: Callable[..., Client], **config: Any) -> Client:
    """A consumer, producer or admin client that never makes a topic by asking about it.

    If it fails to start, it leaves no thread or socket.
    """
    networks: list[KafkaNetClient] = []

    def network(**options: Any) -> KafkaNetClient:
        networks.append(KafkaNetClient(**options))
        # The clients take this option, but do not pass it on to where it is read.
        networks[-1].cluster.config["allow_auto_create_topics"] = False
        return networks[-1]

    try:
        return kind(kafka_client=network, **config)
    except BaseException:
        for each in networks:
            each.close()
        raise


def count_brokers(admin: KafkaAdminClient) -> int:
    """From the metadata. `describe_cluster` raises a KeyError on brokers from 2.8 to 3.6."""
    return len(admin._client.cluster.brokers())


def read_past_bad_batches(consumer: KafkaConsumer) -> None:
    """The client would raise at the same batch for ever. Have it give a record for each offset.

    A header's key may then be any bytes. A record that still cannot be read gets the reason as
    its value.
    """
    consumer._fetcher.PartitionRecords = _PartitionRecords


class _PartitionRecords(Fetcher.PartitionRecords):
    def _unpack_records(self, place: Any, records: Any, *deserializers: Any) -> Any:
        return super()._unpack_records(place, _Batches(records), *deserializers)


class _Batches:
    def __init__(self, records: Any) -> None:
        self._records = records

    def next_batch(self) -> Any:
        batch = self._records.next_batch()
        if isinstance(batch, DefaultRecordBatch) and not batch.is_control_batch:
            batch.__class__ = _Batch
        return batch


class _Batch(DefaultRecordBatch):
    __slots__ = ()  # So that a batch can change its class to this.

    def validate_crc(self) -> bool:
        """Reading does that."""
        return True

    def __iter__(self) -> Iterator[Any]:
        try:
            if not super().validate_crc():
                raise ValueError("its checksum is wrong")
            self._maybe_uncompress()
            batch: Any = self
            start = batch._pos
            try:
                return iter([self._read_msg() for _ in range(self.records_count)])
            except UnicodeDecodeError:
                batch._buffer, batch._pos = _AnyText(batch._buffer), start
                return iter([self._read_msg() for _ in range(self.records_count)])
        except MemoryError:
            raise
        except Exception as error:  # The codecs share no type of error.
            reason = f"Kafka's client cannot read this record: {error}".encode()
            return (
                DefaultRecord(0, offset, self.max_timestamp, self.timestamp_type, None, reason, [])
                for offset in range(self.base_offset, self.next_offset)
            )


class _AnyText(bytearray):
    """Bytes whose slices always decode."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return _AnyText(found) if isinstance(index, slice) else found

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)
