"""Reading the examples in order: from the store, and from the journal where the store has none."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing

from streaming_bls.errors import FileError
from streaming_bls.loop.examples.kept import KeptEntry, kept_of
from streaming_bls.loop.examples.parts import DamagedPartError, list_parts, read_part
from streaming_bls.loop.log.event_log import EventLog
from streaming_bls.loop.log.journal import Cursor, JournalReader, cursor_at
from streaming_bls.progress import Note
from streaming_bls.storage.snapshots import SnapshotStore


def examples_begin(store: SnapshotStore, log: EventLog) -> int:
    """The offset from which on the store or the journal holds everything."""
    return min([cursor_at(log, 0).offset, *(part.first for part in list_parts(store)[:1])])


def read_kept(
    store: SnapshotStore, log: EventLog, offsets: range, note: Note
) -> Iterator[KeptEntry]:
    """The loop may be running. `note` hears of each part that is damaged or missing."""
    parts, cursor = deque(list_parts(store)), None
    while len(parts) > 1 and parts[1].end <= offsets.start:  # The last such one has a cursor.
        parts.popleft()

    def unread(end: int) -> range:
        return range(max(offsets.start, cursor.offset if cursor else 0), min(end, offsets.stop))

    while parts and (name := parts.popleft()).first < offsets.stop:
        try:
            part = read_part(store, name)
        except DamagedPartError as error:
            note(str(error))
            continue
        except FileError as error:
            if not isinstance(error.__cause__, FileNotFoundError):
                raise
            # It has grown, or has expired.
            parts = deque(it for it in list_parts(store) if it.end >= name.end and it != name)
            continue
        yield from _from_journal(log, cursor, unread(name.first), note)
        wanted = range(max(unread(name.end).start, name.first), unread(name.end).stop)
        yield from (kept for kept in part.entries if kept.offset in wanted)
        cursor = part.cursor
    yield from _from_journal(log, cursor, unread(offsets.stop), note)


def _from_journal(
    log: EventLog, cursor: Cursor | None, offsets: range, note: Note
) -> Iterator[KeptEntry]:
    if not offsets:
        return
    oldest = cursor_at(log, 0)
    if cursor is not None and offsets.start < oldest.offset:
        last = min(oldest.offset, offsets.stop) - 1
        note(f"the examples from offset {offsets.start} to {last} of the journal are lost")
    if cursor is None or cursor.offset < oldest.offset:
        cursor = oldest
    if cursor.offset >= offsets.stop:
        return
    with closing(JournalReader(log, cursor)) as reader:
        for entry in reader.read_to(offsets.stop):
            if entry.offset in offsets and (kept := kept_of(entry)):
                yield kept
