"""The join's memory, on disk: recent decisions by id, and pending and rejected feedback.

It is only a cache. A checkpoint says how far into the log it is good, and the rest is replayed.
"""

import fcntl
import itertools
import logging
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import IO, NamedTuple

import msgspec
from msgspec import Struct

from streaming_bls.events.replies import Outcome
from streaming_bls.loop.ingestor.unlearned import Unlearned
from streaming_bls.loop.log.event_log import NO_IDENTITY, Offsets
from streaming_bls.loop.log.journal import Cursor
from streaming_bls.loop.log.records import Batch, Pending, Rejected, Source

# HEARD: feedback came, though only in parts, or none that could be learned.
OPEN, HEARD, JUDGED = range(3)
MOST_USES = 32  # Of one id, that a look-up considers.

_FORMAT_VERSION = 1
_SUCCESSORS = 100_000  # That a search for a step of the clock looks at.
_LARGE_BYTES = 64 * 1024
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA secure_delete = ON;
    PRAGMA cache_size = -16384;
    PRAGMA journal_size_limit = 134217728;
    CREATE TABLE IF NOT EXISTS checkpoint (only INTEGER PRIMARY KEY, data BLOB);
    CREATE TABLE IF NOT EXISTS decisions (
        number INTEGER PRIMARY KEY, id TEXT, time_ms INTEGER, state INTEGER, data BLOB
    );
    CREATE INDEX IF NOT EXISTS decisions_by_id ON decisions (id, time_ms);
    CREATE TABLE IF NOT EXISTS parts (id TEXT, decided_ms INTEGER, name TEXT);
    CREATE INDEX IF NOT EXISTS parts_by_id ON parts (id, decided_ms);
    CREATE INDEX IF NOT EXISTS parts_by_time ON parts (decided_ms);
    CREATE TABLE IF NOT EXISTS rejections (
        id TEXT PRIMARY KEY, time_ms INTEGER, reason TEXT, message TEXT, learned INTEGER
    );
    CREATE INDEX IF NOT EXISTS rejections_by_time ON rejections (time_ms);
    CREATE TABLE IF NOT EXISTS unlearned (
        id TEXT, part TEXT, time_ms INTEGER, reason TEXT, message TEXT, PRIMARY KEY (id, part)
    );
    CREATE INDEX IF NOT EXISTS unlearned_by_time ON unlearned (time_ms);
    CREATE TABLE IF NOT EXISTS pending (
        partition INTEGER, offset INTEGER, item INTEGER,
        id TEXT, due_ms INTEGER, decided_ms INTEGER, data BLOB,
        PRIMARY KEY (partition, offset, item)
    );
    CREATE INDEX IF NOT EXISTS pending_by_id ON pending (id, decided_ms);
    CREATE INDEX IF NOT EXISTS pending_by_time ON pending (due_ms);
"""
_encode = msgspec.msgpack.Encoder().encode
_decode_pending = msgspec.msgpack.Decoder(Pending).decode
logger = logging.getLogger(__name__)

# A decision's time, state and number, and its encoding unless that is large.
Use = tuple[int, int, int, bytes | None]


class JoinCheckpoint(Struct):
    log: str
    cursor: Cursor
    batch: Batch  # The last before `cursor`, for its positions and counts.
    decisions: Offsets
    swept: int = 0  # The number of the last decision that was checked for silence.
    last_number: int = 0
    time_ms: int = 0  # When the journal took `batch`.
    decisions_topic: str = NO_IDENTITY
    filed_ms: int = 0  # The time of the newest decision.
    forgotten_ms: int = 0  # Decisions from before this time may have been dropped.


class Filed(NamedTuple):
    number: int
    id: str
    time_ms: int
    state: int


class JoinCache:
    """Changes stay in one transaction until `commit`, so a crash returns to a checkpoint."""

    def __init__(self, directory: Path) -> None:
        self._path, self._lock = _unused_file(directory)
        self.checkpoint: JoinCheckpoint | None = None
        self.last_number = 0
        try:
            self._open()
        except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
            logger.warning("rebuilding the join's cache, which is damaged: %s", error)
            self.clear()

    def clear(self) -> None:
        self._db.close()
        _remove(self._path)
        self._open()

    def commit(self, checkpoint: JoinCheckpoint) -> None:
        checkpoint.last_number = self.last_number
        self._db.execute("REPLACE INTO checkpoint VALUES (0, ?)", (_encode(checkpoint),))
        self._db.commit()

    def empty_side_file(self) -> None:
        """It holds earlier versions of pages, and so the text of decisions that were dropped."""
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._db.close()
        self._lock.close()

    def file(self, decisions: Iterable[tuple[str, msgspec.Raw]], time_ms: int) -> None:
        rows = [
            (number, decision_id, time_ms, data)
            for number, (decision_id, data) in enumerate(decisions, self.last_number + 1)
        ]
        self._db.executemany(f"INSERT INTO decisions VALUES (?, ?, ?, {OPEN}, ?)", rows)
        self.last_number += len(rows)

    def uses(self, decision_id: str, until_ms: int) -> list[Use]:
        """The decisions with an id, up to a time, newest first."""
        return self._db.execute(_USES, (decision_id, until_ms)).fetchall()

    def data(self, number: int) -> bytes:
        query = "SELECT data FROM decisions WHERE number = ?"
        return self._db.execute(query, (number,)).fetchone()[0]

    def mark(self, decision_id: str, start_ms: int, end_ms: int, state: int) -> None:
        self._db.execute(
            "UPDATE decisions SET state = ?4"
            " WHERE id = ?1 AND time_ms BETWEEN ?2 AND ?3 AND state < ?4",
            (decision_id, start_ms, end_ms, state),
        )

    def add_part(self, decision_id: str, decided_ms: int, name: str) -> None:
        self._db.execute("INSERT INTO parts VALUES (?, ?, ?)", (decision_id, decided_ms, name))

    def parts(self, decision_id: str, start_ms: int, end_ms: int) -> set[str]:
        """The parts that have been learned of the decisions with an id, between two times."""
        query = "SELECT name FROM parts WHERE id = ? AND decided_ms BETWEEN ? AND ?"
        return {name for (name,) in self._db.execute(query, (decision_id, start_ms, end_ms))}

    def note_rejected(self, rejected: Rejected) -> None:
        """Keep an id's last rejection, with how many of its events had been learned by then."""
        row = (rejected.id, rejected.event.time_ms, rejected.reason, rejected.message[:1000])
        self._db.execute(
            f"REPLACE INTO rejections VALUES (?1, ?2, ?3, ?4, coalesce(?5, {_LEARNED}))",
            (*row, rejected.learned),
        )

    def forget_unmatched(self, learned_ids: Iterable[str]) -> None:
        """A rebuilt cache lacks the oldest decisions, so it cannot tell that these were learned.
        Their rejections must not pass for the last word."""
        self._db.executemany(
            f"DELETE FROM rejections WHERE id = ?1 AND {_LEARNED} = 0",
            [(each,) for each in learned_ids],
        )

    def count_learned(self, decision_id: str) -> int:
        return self._db.execute(f"SELECT {_LEARNED}", (decision_id,)).fetchone()[0]

    def note_unlearned(self, events: Iterable[Unlearned]) -> None:
        rows = [(it.id, it.part, it.time_ms, it.reason, it.message) for it in events]
        self._db.executemany("REPLACE INTO unlearned VALUES (?, ?, ?, ?, ?)", rows)

    def outcome(self, decision_id: str) -> Outcome:
        joined = self.count_learned(decision_id)
        query = "SELECT count(*) FROM unlearned WHERE id = ?"
        any_learned = joined > self._db.execute(query, (decision_id,)).fetchone()[0]
        if self.is_awaited(decision_id):
            return Outcome(decision_id, "pending", earlier_learned=any_learned)
        query = "SELECT reason, message FROM rejections WHERE id = ? AND learned >= ?"
        if rejection := (
            self._db.execute(query, (decision_id, joined)).fetchone()
            or self._db.execute(_LAST_UNLEARNED, (decision_id,)).fetchone()
        ):
            return Outcome(decision_id, rejection[0], rejection[1], earlier_learned=any_learned)
        return Outcome(decision_id, "learned" if joined else "none")

    def filed_after(self, number: int, limit: int) -> Iterable[Filed]:
        query = "SELECT number, id, time_ms, state FROM decisions WHERE number > ? LIMIT ?"
        return itertools.starmap(Filed, self._db.execute(query, (number, limit)).fetchall())

    def data_after(self, number: int, limit: int) -> Iterable[tuple[int, bytes]]:
        query = "SELECT number, data FROM decisions WHERE number > ? LIMIT ?"
        return self._db.execute(query, (number, limit))

    def newest(self, limit: int) -> Iterable[tuple[int, int, bytes]]:
        """The time, state and encoding of each decision, from the last backwards."""
        query = "SELECT time_ms, state, data FROM decisions ORDER BY number DESC LIMIT ?"
        return self._db.execute(query, (limit,))

    def newest_ms(self) -> int:
        row = self._db.execute(
            "SELECT time_ms FROM decisions ORDER BY number DESC LIMIT 1"
        ).fetchone()
        return 0 if row is None else row[0]

    def has_earlier_successor(self, number: int, before_ms: int) -> bool:
        query = "SELECT 1 FROM decisions WHERE number BETWEEN ?1 AND ?1 + ?2 AND time_ms < ?3"
        return self._db.execute(query, (number, _SUCCESSORS, before_ms)).fetchone() is not None

    def count_decisions(self) -> int:
        (first,) = self._db.execute("SELECT min(number) FROM decisions").fetchone()
        return 0 if first is None else self.last_number - first + 1

    def forget(self, before_ms: int, now_ms: int, up_to_number: int) -> bool:
        """Drop the oldest decisions, as far as the first that is too young. False if none went.

        Those that a jump of the clock has dated after `now_ms` go with the old ones behind them.
        """
        (end,) = self._db.execute(
            "SELECT number FROM decisions WHERE time_ms BETWEEN ? AND ? OR number > ?"
            " ORDER BY number LIMIT 1",
            (before_ms, now_ms, up_to_number),
        ).fetchone() or (up_to_number + 1,)
        dropped = self._db.execute(
            "DELETE FROM decisions WHERE number <= (SELECT number FROM decisions"
            " WHERE number < ? AND time_ms < ? ORDER BY number DESC LIMIT 1)",
            (end, before_ms),
        )
        self._db.execute("DELETE FROM parts WHERE decided_ms < ?", (before_ms,))
        self._db.execute("DELETE FROM rejections WHERE time_ms < ?", (before_ms,))
        self._db.execute("DELETE FROM unlearned WHERE time_ms < ?", (before_ms,))
        return dropped.rowcount > 0

    def hold(self, pending: Pending) -> None:
        row = (*pending.event.source, pending.id, pending.due_ms, pending.decided_ms)
        self._db.execute(
            "REPLACE INTO pending VALUES (?, ?, ?, ?, ?, ?, ?)", (*row, _encode(pending))
        )

    def release(self, source: Source) -> None:
        self._db.execute("DELETE FROM pending WHERE (partition, offset, item) = (?, ?, ?)", source)

    def first_due(self, before_ms: int) -> Pending | None:
        return self._pending("due_ms < ? ORDER BY due_ms", before_ms)

    def last_due(self, after_ms: int) -> Pending | None:
        return self._pending("due_ms > ? ORDER BY due_ms DESC", after_ms)

    def settling(self, decision_id: str, decided_from_ms: int) -> list[Pending]:
        query = "SELECT data FROM pending WHERE id = ? AND decided_ms >= ?"
        rows = self._db.execute(query, (decision_id, decided_from_ms))
        return [_decode_pending(data) for (data,) in rows]

    def pending_at(self, source: Source) -> Pending | None:
        return self._pending("(partition, offset, item) = (?, ?, ?)", *source)

    def is_awaited(self, decision_id: str) -> bool:
        return self._pending("id = ?", decision_id) is not None

    def answered(self, after_number: int, limit: int) -> list[Source]:
        """The parked events whose id is that of a decision filed after `after_number`."""
        return self._db.execute(
            "SELECT DISTINCT partition, offset, item FROM decisions CROSS JOIN pending USING (id)"
            " WHERE number > ? AND decided_ms IS NULL AND time_ms <= due_ms"
            " ORDER BY due_ms, offset, item LIMIT ?",
            (after_number, limit),
        ).fetchall()

    def _pending(self, condition: str, *values: object) -> Pending | None:
        query = f"SELECT data FROM pending WHERE {condition} LIMIT 1"
        row = self._db.execute(query, values).fetchone()
        return None if row is None else _decode_pending(row[0])

    def _open(self) -> None:
        self._db = sqlite3.connect(self._path, check_same_thread=False)
        self._db.executescript(_SCHEMA)
        row = self._db.execute("SELECT data FROM checkpoint").fetchone()
        self.checkpoint = row and msgspec.msgpack.decode(row[0], type=JoinCheckpoint)
        self.last_number = self.checkpoint.last_number if self.checkpoint else 0


_LEARNED = (
    f"(SELECT count(*) FROM decisions WHERE id = ?1 AND state = {JUDGED})"
    " + (SELECT count(*) FROM parts WHERE id = ?1)"
)
# The last part of the id's last decision that had feedback, or else its whole event.
_LAST_UNLEARNED = f"""
    SELECT reason, message FROM unlearned WHERE id = ?1
    AND part = coalesce((SELECT name FROM parts WHERE id = ?1 ORDER BY rowid DESC LIMIT 1), '')
    AND time_ms >= (SELECT max(time_ms) FROM decisions WHERE id = ?1 AND state > {OPEN})
"""
_USES = (
    f"SELECT time_ms, state, number, CASE WHEN length(data) < {_LARGE_BYTES} THEN data END"
    f" FROM decisions WHERE id = ? AND time_ms <= ? ORDER BY time_ms DESC, number DESC"
    f" LIMIT {MOST_USES}"
)


def _unused_file(directory: Path) -> tuple[Path, IO[str]]:
    """A replaced ingestor may live on with its cache open, so each takes one that is free."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    paths = (directory / f"v{_FORMAT_VERSION}-{slot}.db" for slot in itertools.count())
    taken = next((path, lock) for path in paths if (lock := _locked(path)))
    # Nothing would ever prune the users' text from a cache that is left behind.
    for path in list(directory.glob("*.db")):
        if lock := _locked(path):
            with lock:
                _remove(path)
    return taken


def _locked(path: Path) -> IO[str] | None:
    lock = path.with_suffix(".lock").open("w")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        return None
    return lock


def _remove(path: Path) -> None:
    for suffix in ("-wal", "-shm", ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)
