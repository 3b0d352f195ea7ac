"""Reading and writing the journal: the one ordered account of what a loop has learned.

A claim always counts. A batch counts only if its parent is the last claim or batch that did, which
drops both the copies that a retry makes and whatever a replaced ingestor goes on writing. The one
exception is a record of format 1, which names no owner, and does not count after one that does.
"""

import logging
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from streaming_bls.errors import StreamingBlsError
from streaming_bls.loop.log.event_log import EventLog, Record, is_replaced
from streaming_bls.loop.log.records import (
    Batch,
    Body,
    Claim,
    JournalError,
    decode_record,
    encode_record,
)

_REMEMBERED_COMMANDS = 64
HEARTBEAT_S = 1.0  # A live ingestor writes a record at least this often.
START_AFRESH = (
    "To go on from the model's weights, give the newest snapshot as --model, with a new --state "
    "and --name"
)
logger = logging.getLogger(__name__)


class SupersededError(StreamingBlsError):
    """Another ingestor has claimed the journal."""


class Cursor(Struct, frozen=True):
    """A place in the journal, with all that decides whether the next record counts."""

    offset: int = 0
    parent: int | None = -1  # None where reading begins in the middle.
    commands: tuple[str, ...] = ()
    owner: str | None = None  # Of the last claim or batch; None in format 1.


class Owner(NamedTuple):
    """A deployment, as the journal knows it. By default it takes over from any other at once."""

    id: str = ""
    dead_before: int = 2**63  # Whoever last wrote before this offset is known to have stopped.

    def holds(self, cursor: Cursor) -> bool:
        """Whether it may write, given that `cursor` is the journal's end."""
        return cursor.owner == self.id or (cursor.parent or 0) < self.dead_before


class Entry(NamedTuple):
    """A record that counts."""

    offset: int
    time_ms: int
    body: Body


class JournalReader:
    """Gives the entries from `cursor` on. The cursor follows the entries as they are taken."""

    def __init__(self, log: EventLog, cursor: Cursor) -> None:
        self.cursor = cursor
        self._reader = log.reader("journal", {0: cursor.offset})

    def poll(self, wait_s: float) -> Iterator[Entry]:
        """This waits, and the iterator does not. Take all of it before the next call."""
        return self._entries(self._reader.poll(wait_s))

    def read_to(self, end: int) -> Iterator[Entry]:
        for records in self._reader.read_to({0: end}):
            yield from self._entries(records)
        yield from self._entries([])

    def close(self) -> None:
        self._reader.close()

    def _entries(self, records: list[Record]) -> Iterator[Entry]:
        if gaps := self._reader.gaps:
            raise JournalError(
                f"the journal no longer holds offset {gaps[0].start}: it was cut short, made anew "
                f"or kept too briefly. Start `serve` again, which says whether it can resume"
            )
        for record in records:
            if (body := self._admit(record)) is not None:
                yield Entry(record.offset, record.time_ms, body)

    def _admit(self, record: Record) -> Body | None:
        body = decode_record(record.value)
        parent, commands, owner = self.cursor.parent, self.cursor.commands, self.cursor.owner
        if body is None:
            logger.warning("passing over offset %d of the journal: no loop wrote it", record.offset)
        elif isinstance(body, Claim | Batch) and body.owner is None and owner is not None:
            body = None
        elif isinstance(body, Claim):
            parent, owner = record.offset, body.owner
        elif isinstance(body, Batch):
            # With nothing between it and its parent, no claim can have cut a batch off.
            if body.parent in (parent, record.offset - record.pieces):
                parent, owner = record.offset, body.owner
            else:
                body = None
        elif body.id in commands:
            body = None
        else:
            commands = (*commands, body.id)[-_REMEMBERED_COMMANDS:]
        self.cursor = Cursor(record.offset + 1, parent, commands, owner)
        return body


class JournalWriter:
    """The ingestor's end. It reads only when someone else has written."""

    def __init__(self, log: EventLog, cursor: Cursor, time_ms: int) -> None:
        """`cursor` must follow the writer's own claim."""
        self._log = log
        self.cursor = cursor
        self.time_ms = time_ms  # The log's clock at the last append.
        self.commands: list[Entry] = []  # For the caller to obey and clear.
        self._unconfirmed: bytes | None = None

    def append(self, batch: Batch) -> None:
        """Make a batch count, once. After LogUnavailableError, call again with the same batch."""
        assert self.cursor.parent is not None
        if self._unconfirmed is None:
            batch.parent, batch.owner = self.cursor.parent, self.cursor.owner
            self._unconfirmed = encode_record(batch)
        record = self._log.append("journal", [self._unconfirmed])
        if record.offset < self.cursor.offset and self.cursor.parent == batch.parent:
            raise JournalError(
                "the journal has lost records that it had acknowledged. Start `serve` again, "
                "which says whether it can resume"
            )
        first = record.offset + 1 - record.pieces
        if (first, batch.parent) == (self.cursor.offset, self.cursor.parent):
            self.cursor = replace(self.cursor, offset=record.offset + 1, parent=record.offset)
        else:
            self.catch_up(record.offset + 1)
        self._unconfirmed, self.time_ms = None, record.time_ms

    def catch_up(self, end: int) -> None:
        if end <= self.cursor.offset:
            return
        with closing(JournalReader(self._log, self.cursor)) as reader:
            for entry in reader.read_to(end):
                if isinstance(entry.body, Claim):
                    raise SupersededError("a newer ingestor has taken over this loop")
                if not isinstance(entry.body, Batch):
                    self.commands.append(entry)
                self.cursor = reader.cursor
            self.cursor = reader.cursor


def require_same_journal(stored: str, found: str) -> None:
    if is_replaced(stored, found):
        raise JournalError(f"the journal was deleted and made anew. {START_AFRESH}")


def journal_end(log: EventLog) -> int:
    return log.ends("journal")[0][0]


def last_record(log: EventLog) -> Record | None:
    """None if the journal is empty, or ends in a part of a record."""
    if (end := journal_end(log)) == 0:
        return None
    with closing(log.reader("journal", {0: end - 1})) as reader:
        return next((page[-1] for page in reader.read_to({0: end})), None)


def cursor_at(log: EventLog, time_ms: int) -> Cursor:
    """Where to begin reading what the journal still holds from a time onwards."""
    return Cursor(log.offsets_at("journal", time_ms)[0], parent=None)


def read_journal(log: EventLog, start: Cursor | None = None) -> Generator[Entry, None, None]:
    """The entries up to the journal's present end; by default, from the oldest that it holds."""
    with closing(JournalReader(log, start or cursor_at(log, 0))) as reader:
        yield from reader.read_to(journal_end(log))
