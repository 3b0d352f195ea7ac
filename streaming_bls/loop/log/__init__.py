"""The event log: one interface, on SQLite or on Kafka."""

from pathlib import Path

from streaming_bls.loop.log.event_log import EventLog
from streaming_bls.settings.log import LogSettings


def open_log(settings: LogSettings, state: Path) -> EventLog:
    """The loop's log. Nothing connects until it is used, so this works while the log is down."""
    if settings.kafka is None:
        from streaming_bls.loop.log.sqlite import SqliteLog

        return SqliteLog(state / "log")
    from streaming_bls.loop.log.kafka import KafkaLog

    return KafkaLog(settings)
