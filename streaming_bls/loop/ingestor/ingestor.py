"""The feedback ingestor: reads decisions and feedback, joins them, and writes the journal."""

import logging
import math
import sqlite3
import threading
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from streaming_bls.learners.base import Learner
from streaming_bls.loop.control import retuned
from streaming_bls.loop.ingestor.inbox import Inbox
from streaming_bls.loop.ingestor.join import Join
from streaming_bls.loop.ingestor.join_cache import Checkpoint, JoinCache
from streaming_bls.loop.ingestor.rejections import encode_rejection
from streaming_bls.loop.log import open_log
from streaming_bls.loop.log.decisions import split_decisions
from streaming_bls.loop.log.event_log import LogUnavailableError, Offsets, Reader, Record
from streaming_bls.loop.log.journal import (
    HEARTBEAT_S,
    Entry,
    JournalReader,
    JournalWriter,
    SupersededError,
    cursor_at,
)
from streaming_bls.loop.log.records import Batch, Claim, Restore, Retune, encode_record
from streaming_bls.loop.log.retry import retry
from streaming_bls.loop.protocol import IngestorStatus
from streaming_bls.loop.state.loop_state import LoopState, load_model, require_newest
from streaming_bls.settings.log import LogSettings
from streaming_bls.storage.snapshots import SnapshotStore
from streaming_bls.weights.state import State

_PENDING_HEARTBEAT_S = 0.25  # While events wait for log time to move on.
_CHECKPOINT_S = 5.0
_DRAIN_S = 10.0
_BURST_S = 3.0  # A throttled loop makes up for a stall this long.
# A record gets its time a moment before it can be read, and brokers' clocks differ.
_CLOCK_MARGIN_MS = 250
# For this long past the window at least, feedback is known to be late rather than unknown.
_LATE_MEMORY_S = 3600.0
_FORGET_DECISIONS = 100_000
logger = logging.getLogger(__name__)


class Ingestor:
    """`run` it in a thread; or, in one thread, `recover`, `step` at will, and `close`."""

    def __init__(self, settings: LogSettings, state: Path) -> None:
        self._settings, self._state = settings, state
        self._log, self._store = open_log(settings, state), SnapshotStore(settings, state)
        self._opened = ExitStack()
        self._status: IngestorStatus | None = None

    def status(self) -> IngestorStatus | None:
        """None while recovering. Any thread may ask."""
        return self._status

    def run(self, stop: threading.Event) -> None:
        """Work until `stop` is set, then join what has arrived and leave in good order."""
        try:
            if not retry(self.recover, stop):
                return
            while retry(self._paced_step, stop):
                pass
            with suppress(LogUnavailableError):
                self.drain()
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_CORRUPT:
                self._cache.clear()  # So that the next start rebuilds it.
            raise
        finally:
            self.close()

    def recover(self) -> None:
        """Claim the journal, and bring the cache up to that claim."""
        self._opened.close()
        snapshot = require_newest(self._store)
        loop_state, checker = snapshot.loop_state, _weightless(snapshot.learner)
        del snapshot
        claim = self._log.append("journal", [encode_record(Claim(loop_state.origin))])
        self._cache = self._opened.enter_context(closing(JoinCache(self._state / "join")))
        self._join = Join(self._settings, self._cache, checker, loop_state.gate)
        self._checkpoint = start = self._usable_checkpoint(loop_state)
        self._join.batch, self._join.swept = start.batch, start.swept
        self._decisions = self._opened.enter_context(
            closing(self._log.reader("decisions", start.decisions))
        )
        self._checkpointed_s = time.monotonic()
        self._lost = 0
        # The journal marks decisions as judged, so they must be in the cache first.
        self._read_decisions(*self._log.ends("decisions"))
        self._writer = self._replay(loop_state, claim)
        self._inbox = self._opened.enter_context(
            closing(Inbox(self._log, self._join.batch.positions))
        )
        # The last ingestor may have died between the journal and the rejected topic.
        self._unwritten, self._unreported = False, self._join.batch.rejected
        self._written_s = self._stepped_s = -math.inf
        self._allowance = 0.0

    def step(self, wait_s: float = 0.0, *, heartbeat: bool = False) -> None:
        """One round of the join. After LogUnavailableError, the next call picks it up."""
        self._flush()
        if self._join.gate.paused_ms is None:
            self._inbox.wait(wait_s)
        else:
            time.sleep(min(wait_s, _PENDING_HEARTBEAT_S))
        surveyed_ms = self._writer.time_ms - _CLOCK_MARGIN_MS
        feedback, decisions, journal = self._log.ends("feedback", "decisions", "journal")
        self._writer.catch_up(journal[0])
        self._obey_commands()
        self._inbox.fill(feedback)
        self._read_decisions(decisions)
        self._count_gaps("feedback", self._inbox.reader)

        batch = self._join.begin()
        if self._join.gate.paused_ms is None:
            self._join_inbox(feedback, surveyed_ms)
        batch.positions = self._inbox.positions()
        batch.lost_records, self._lost = batch.lost_records + self._lost, 0
        changed = batch.joined or batch.pending or batch.rejected
        self._unwritten = bool(changed or heartbeat or self._until_heartbeat_s() <= 0)
        self._flush()
        if time.monotonic() - self._checkpointed_s >= _CHECKPOINT_S:
            self._tidy()
        self._status = IngestorStatus(
            feedback_lag=_lag(feedback, {p: at for p, (at, _) in batch.positions.items()}),
            decision_lag=_lag(decisions, self._decisions.offsets),
            watermark_s=batch.watermark_ms / 1000,
            open_decisions=self._cache.count_decisions(),
        )

    def drain(self) -> None:
        deadline = time.monotonic() + _DRAIN_S
        self.step()
        while (
            self._status is not None
            and self._status.feedback_lag
            and self._join.gate.paused_ms is None
            and time.monotonic() < deadline
        ):
            self._paced_step()
        self._join.begin().last = self._unwritten = True
        self._flush()
        self._tidy()

    def close(self) -> None:
        """Let go of the cache and the log. The next start replays what no checkpoint holds."""
        self._status = None
        self._opened.close()
        self._log.close()

    def _paced_step(self) -> None:
        time.sleep(max(0.0, self._stepped_s + self._settings.batch_interval - time.monotonic()))
        self.step(max(0.0, self._until_heartbeat_s()))

    def _until_heartbeat_s(self) -> float:
        period_s = _PENDING_HEARTBEAT_S if self._join.batch.counts.pending else HEARTBEAT_S
        return self._written_s + period_s - time.monotonic()

    def _join_inbox(self, ends: Offsets, surveyed_ms: int) -> None:
        now_s, rate = time.monotonic(), self._settings.learn_rate_limit
        earned = math.inf if rate is None else rate * (now_s - self._stepped_s)
        self._allowance = min(self._allowance + earned, max(1, _BURST_S * (rate or math.inf)))
        self._stepped_s = now_s
        self._join.retry_parked()
        events = self._inbox.take()
        while self._allowance >= 1 and not self._join.is_full and (event := next(events, None)):
            self._join.receive(event)
            self._allowance -= 1
        self._join.advance(self._inbox.watermark_ms(ends, surveyed_ms))

    def _flush(self) -> None:
        """The journal first: an event is rejected only once that is so for good."""
        if self._unwritten:
            self._writer.append(self._join.batch)
            self._unwritten, self._unreported = False, self._join.batch.rejected
            self._written_s = time.monotonic()
        if self._unreported:
            self._log.append("rejected", [encode_rejection(each) for each in self._unreported])
            self._unreported = []
        self._checkpoint.cursor, self._checkpoint.swept = self._writer.cursor, self._join.swept
        self._checkpoint.batch = self._join.batch

    def _read_decisions(self, ends: Offsets) -> None:
        if _lag(self._decisions.offsets, ends):  # The topic was made anew; a poll finds that out.
            self._file(self._decisions.poll(HEARTBEAT_S))
        for records in self._decisions.read_to(ends):
            self._file(records)
            if time.monotonic() - self._checkpointed_s >= 2 * _CHECKPOINT_S:
                self._commit()
        self._count_gaps("decisions", self._decisions)

    def _file(self, records: list[Record]) -> None:
        for record in records:
            try:
                self._cache.file(split_decisions(record.value), record.time_ms)
            except (ValueError, RecursionError) as error:
                logger.error("passing over offset %d of the decisions: %s", record.offset, error)

    def _count_gaps(self, topic: str, reader: Reader) -> None:
        for partition, start, end in reader.gaps:
            logger.error(
                "RECORDS LOST: partition %d of %s.%s was to be read from offset %d, but begins at "
                "%d; its retention is too short, or the topic was made anew",
                *(partition, self._settings.name, topic, start, end),
            )
            self._lost += max(0, end - start)
        reader.gaps.clear()

    def _tidy(self) -> None:
        settings = self._settings
        memory_s = settings.reach + max(settings.window, _LATE_MEMORY_S)
        oldest = self._cache.last_number - self._cache.count_decisions()
        limit = self._join.swept if settings.accept_silence else self._cache.last_number
        self._cache.forget(
            self._join.batch.watermark_ms - int(memory_s * 1000),
            min(limit, oldest + _FORGET_DECISIONS),
        )
        self._commit()
        positions = self._join.batch.positions
        self._log.report_progress("feedback", {p: at for p, (at, _) in positions.items()})
        self._log.report_progress("decisions", self._decisions.offsets)

    def _commit(self) -> None:
        self._checkpoint.decisions = self._decisions.offsets
        self._cache.commit(self._checkpoint)
        self._checkpointed_s = time.monotonic()

    def _usable_checkpoint(self, loop_state: LoopState) -> Checkpoint:
        saved = self._cache.checkpoint
        if (
            saved
            and saved.log == loop_state.log
            and saved.cursor.offset >= cursor_at(self._log, 0).offset
        ):
            return saved
        self._cache.clear()
        since_ms = loop_state.horizon_ms(self._settings)
        decisions = self._log.offsets_at("decisions", since_ms)
        return Checkpoint(loop_state.log, cursor_at(self._log, since_ms), Batch(), decisions)

    def _replay(self, loop_state: LoopState, claim: Record) -> JournalWriter:
        """The cache lacks the batches after its checkpoint; the snapshot, the commands after it."""
        cached = self._checkpoint.cursor
        start = cached if cached.offset < loop_state.cursor.offset else loop_state.cursor
        with closing(JournalReader(self._log, start)) as reader:
            for entry in reader.read_to(claim.offset + 1):
                if isinstance(entry.body, Batch):
                    if entry.offset >= cached.offset:
                        self._join.replay(entry.body)
                elif isinstance(entry.body, Claim):
                    if entry.offset > claim.offset:
                        raise SupersededError("a newer ingestor has taken over this loop")
                elif entry.offset >= loop_state.cursor.offset:
                    self._obey(entry)
            return JournalWriter(self._log, reader.cursor, claim.time_ms)

    def _obey_commands(self) -> None:
        while self._writer.commands:
            self._obey(self._writer.commands.pop(0))

    def _obey(self, entry: Entry) -> None:
        self._join.gate = self._join.gate.after(entry)
        if isinstance(entry.body, Restore):
            self._join.checker = _weightless(load_model(self._store, entry.body.model))
        elif isinstance(entry.body, Retune):
            self._join.checker = retuned(self._join.checker, entry.body)


def _weightless(learner: Learner) -> Learner:
    """Checking feedback reads no weights, and pages that are never written cost no memory."""
    return type(learner)(learner.spec, State(learner.state.constants))


def _lag(ends: Offsets, offsets: Offsets) -> int:
    return sum(max(0, end - offsets.get(partition, 0)) for partition, end in ends.items())
