"""The embedded log: an SQLite file for each topic, so that topics never wait for each other."""

import math
import sqlite3
import threading
import time
import uuid
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from streaming_bls.errors import FileError, NewerFormatError
from streaming_bls.loop.log.event_log import (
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

_FORMAT_VERSION = 1
_POLL_BYTES = 2 * 2**20
_POLL_RECORDS = 5_000
# SQLite cannot wake a reader, so one looks again: soon after a record, and less often when idle.
_POLL_PAUSE_S, _IDLE_PAUSE_S = 0.01, 0.1
_PRUNE_RECORDS = 200
_CHECKPOINT_WAIT_S = 0.1  # Appends wait meanwhile.
_AHEAD_MS = 60_000
_VERSION = "PRAGMA data_version"
_SCHEMA = """
    PRAGMA auto_vacuum = INCREMENTAL;
    PRAGMA journal_mode = WAL;
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS records (offset INTEGER PRIMARY KEY, time_ms INTEGER, value BLOB);
    CREATE TABLE IF NOT EXISTS topic AS SELECT '{identity}' AS identity, 0 AS next, 0 AS time_ms;
    CREATE TABLE IF NOT EXISTS clock_steps (offset INTEGER PRIMARY KEY);
    PRAGMA user_version = {version};
    COMMIT;
"""


class _File:
    """One connection to a topic's file, opened on first use, for one thread at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._inode, self._version = 0, None

    @contextmanager
    def use(self, timeout_s: float = TIMEOUT_S) -> Iterator[sqlite3.Connection]:
        if not self._lock.acquire(timeout=timeout_s):
            raise LogUnavailableError(f"{self.path} is busy")
        try:
            # A connection would go on using a file that has been deleted, and lose what it wrote.
            if (inode := self.path.stat().st_ino) != self._inode:
                self._disconnect()
            self._connection, self._inode = self._connection or self._connect(), inode
            self._connection.execute(f"PRAGMA busy_timeout = {int(timeout_s * 1000)}")
            with self._connection:
                yield self._connection
        except sqlite3.DatabaseError as error:
            raise LogUnavailableError(f"{self.path}: {error}") from error
        except OSError as error:
            raise LogUnavailableError(f"{self.path}: {error.strerror}") from error
        finally:
            self._lock.release()

    def has_changed(self) -> bool:
        """Whether another connection has written since the last call. Far cheaper than a read."""
        assert self._connection is not None
        try:
            before, self._version = self._version, self._connection.execute(_VERSION).fetchone()
        except sqlite3.DatabaseError as error:
            raise LogUnavailableError(f"{self.path}: {error}") from error
        return before != self._version

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _connect(self) -> sqlite3.Connection:
        address = f"{self.path.absolute().as_uri()}?mode=rw"
        connection = sqlite3.connect(
            address, uri=True, isolation_level=None, check_same_thread=False
        )
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")  # Or free pages would keep users' text.
        connection.execute(f"PRAGMA journal_size_limit = {16 * 2**20}")
        if (version := connection.execute("PRAGMA user_version").fetchone()[0]) > _FORMAT_VERSION:
            connection.close()
            raise NewerFormatError(
                self.path, f"the log has format {version}; upgrade streaming-bls"
            )
        return connection


class SqliteLog(EventLog):
    """Each topic has one partition. The processes of one machine can share it."""

    def __init__(self, directory: Path) -> None:
        super().__init__()
        self._directory = directory
        self._files = {topic: _File(directory / f"{topic}.db") for topic in TOPICS}

    def create(self) -> None:
        for file in self._files.values():
            try:
                self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
                file.path.touch()
            except OSError as error:
                raise FileError(file.path, f"cannot make the log: {error.strerror}") from error
            with file.use() as db:
                db.executescript(_SCHEMA.format(identity=uuid.uuid4(), version=_FORMAT_VERSION))

    def check(self) -> None:
        """An embedded log has no settings."""

    def identities(self) -> dict[Topic, str]:
        identities = {}
        for topic, file in self._files.items():
            with file.use() as db:
                (identities[topic],) = db.execute("SELECT identity FROM topic").fetchone()
        return identities

    def append(self, topic: Topic, values: Sequence[bytes], timeout_s: float = TIMEOUT_S) -> Record:
        with self._files[topic].use(timeout_s) as db:
            db.execute("BEGIN IMMEDIATE")
            first, latest_ms = db.execute("SELECT next, time_ms FROM topic").fetchone()
            if (time_ms := int(time.time() * 1000)) < latest_ms:
                db.execute("REPLACE INTO clock_steps VALUES (?)", (first,))
            db.executemany(
                "INSERT INTO records VALUES (?, ?, ?)",
                [(offset, time_ms, value) for offset, value in enumerate(values, first)],
            )
            db.execute("UPDATE topic SET next = ?, time_ms = ?", (first + len(values), time_ms))
        return Record(0, first + len(values) - 1, time_ms, values[-1])

    def ends(self, *topics: Topic) -> list[Offsets]:
        ends = []
        for topic in topics:
            with self._files[topic].use() as db:
                ends.append({0: db.execute("SELECT next FROM topic").fetchone()[0]})
        return ends

    def reader(self, topic: Topic, offsets: Mapping[int, int] | None = None) -> Reader:
        return _SqliteReader(_File(self._files[topic].path), offsets or {})

    def offsets_at(self, topic: Topic, time_ms: int) -> Offsets:
        with self._files[topic].use() as db:
            return {0: _first_between(db, time_ms, math.inf)}

    def prune(self, topic: Topic, before_ms: int) -> None:
        first = self.offsets_at(topic, 0)[0]
        with self._files[topic].use() as db:
            # Records that a jump of the clock has dated ahead go with the old ones after them.
            end = _first_between(db, before_ms, max(before_ms, time.time() * 1000) + _AHEAD_MS)
            query = "SELECT offset FROM records WHERE offset < ? AND time_ms < ? ORDER BY 1 DESC"
            (last,) = db.execute(f"{query} LIMIT 1", (end, before_ms)).fetchone() or (-1,)
        end = last + 1
        # In small transactions, between which appends get their turn.
        for start in range(first, end, _PRUNE_RECORDS):
            with self._files[topic].use() as db:
                stop = min(start + _PRUNE_RECORDS, end)
                db.execute("DELETE FROM records WHERE offset < ?", (stop,))
                db.executescript("PRAGMA incremental_vacuum")
            time.sleep(_POLL_PAUSE_S)
        # The side file holds earlier versions of pages. If a reader is in the way, next time.
        with self._files[topic].use(_CHECKPOINT_WAIT_S) as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def report_progress(self, topic: Topic, offsets: Offsets) -> None:
        """No monitor reads an embedded log."""

    def close(self) -> None:
        for file in self._files.values():
            file.close()


def _first_between(db: sqlite3.Connection, start_ms: int, end_ms: float) -> int:
    """The first offset with a time in that range, or else the end.

    Times rise except where the clock stepped back, so each stretch between two steps is bisected.
    """

    def time_of(offset: int) -> int:
        row = db.execute("SELECT time_ms FROM records WHERE offset = ?", (offset,)).fetchone()
        return -(2**63) if row is None else row[0]

    db.execute("BEGIN")
    (end,) = db.execute("SELECT next FROM topic").fetchone()
    # A log that only 545a822 has written has no such table.
    has_steps = db.execute("PRAGMA table_info(clock_steps)").fetchall()
    steps = db.execute("SELECT offset FROM clock_steps ORDER BY 1").fetchall() if has_steps else []
    for first, stop in pairwise([0, *(offset for (offset,) in steps), end]):
        found = bisect_left(range(stop), start_ms, first, key=time_of)
        if found < stop and time_of(found) <= end_ms:
            return found
    return end


class _SqliteReader(Reader):
    def __init__(self, file: _File, offsets: Mapping[int, int]) -> None:
        super().__init__(offsets)
        self._file, self._read_s = file, time.monotonic()

    def poll(self, wait_s: float) -> list[Record]:
        deadline = time.monotonic() + wait_s
        while True:
            before = self.offsets.get(0, 0)
            records = self._read()
            now_s = time.monotonic()
            if self.offsets[0] != before:
                self._read_s = now_s
                return records
            while now_s < deadline and not self._file.has_changed():
                pause_s = max(_POLL_PAUSE_S, now_s - self._read_s)
                time.sleep(min(deadline - now_s, pause_s, _IDLE_PAUSE_S))
                now_s = time.monotonic()
            if now_s >= deadline:
                return []

    def include(self, partitions: Offsets) -> None:
        """There is only ever one."""

    def close(self) -> None:
        self._file.close()

    def _read(self) -> list[Record]:
        records, size = [], 0
        with self._file.use() as db:
            db.execute("BEGIN")
            rows = db.execute(
                "SELECT 0, offset, time_ms, value FROM records WHERE offset >= ? LIMIT ?",
                (self.offsets.get(0, 0), _POLL_RECORDS),
            )
            for row in rows:
                records.append(Record(*row))
                if (size := size + len(row[3] or b"")) >= _POLL_BYTES:
                    break
            rows.close()
            (end,) = db.execute("SELECT next FROM topic").fetchone()
        first = records[0].offset if records else end
        if first != self.offsets.get(0, first):
            self.gaps.append(Gap(0, self.offsets[0], first))
        self.offsets[0] = first + len(records)
        return records
