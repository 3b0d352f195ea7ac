"""Reading the decisions topic into the join's cache."""

import logging
from collections.abc import Iterator

from streaming_bls.loop.ingestor.join_cache import JoinCache
from streaming_bls.loop.ingestor.topic_position import TopicPosition
from streaming_bls.loop.log.decisions import split_decisions
from streaming_bls.loop.log.event_log import Offsets, Record
from streaming_bls.loop.log.journal import HEARTBEAT_S

logger = logging.getLogger(__name__)


def file_decisions(position: TopicPosition, ends: Offsets, cache: JoinCache) -> Iterator[None]:
    """File the decisions up to `ends`. Each yield is a place for a checkpoint."""
    reader = position.reader
    if any(offset > ends.get(partition, 0) for partition, offset in reader.offsets.items()):
        _file(position, reader.poll(HEARTBEAT_S), cache)  # A poll finds its place again.
    for records in reader.read_to(ends):
        _file(position, records, cache)
        yield


def _file(position: TopicPosition, records: list[Record], cache: JoinCache) -> None:
    position.note(records)
    for record in records:
        try:
            cache.file(split_decisions(record.value), record.time_ms)
        except (ValueError, RecursionError) as error:
            logger.error("passing over offset %d of the decisions: %s", record.offset, error)
            position.lost += 1
