"""The feedback ingestor: reads decisions and feedback, joins them, and writes the journal."""

import logging
import math
import sqlite3
import threading
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from streaming_bls.events.replies import Outcome
from streaming_bls.loop.ingestor.backlog import Backlog
from streaming_bls.loop.ingestor.imitation_feed import HasApplied, ImitationFeed
from streaming_bls.loop.ingestor.inbox import Inbox
from streaming_bls.loop.ingestor.join_state import JoinState
from streaming_bls.loop.ingestor.review_queue import ReviewQueue
from streaming_bls.loop.ingestor.takeover import Takeover
from streaming_bls.loop.ingestor.topic_position import lag
from streaming_bls.loop.ingestor.unlearned import UnlearnedEvents
from streaming_bls.loop.log import open_log
from streaming_bls.loop.log.event_log import CLOCK_MARGIN_MS, LogUnavailableError, Offsets
from streaming_bls.loop.log.journal import (
    HEARTBEAT_S,
    JournalWriter,
    Owner,
    SupersededError,
    journal_end,
)
from streaming_bls.loop.log.records import Batch, Claim, encode_record
from streaming_bls.loop.log.rejections import encode_rejection
from streaming_bls.loop.log.retry import Retry
from streaming_bls.loop.protocol import Doubtful, Health, IngestorStatus
from streaming_bls.settings.log import LogSettings
from streaming_bls.storage.snapshots import SnapshotStore

_PENDING_HEARTBEAT_S = 0.25  # While events wait for log time to move on.
_FOLLOW_S = 0.5
_IMITATION_WAIT_S = 0.01  # For feedback, while there is more to imitate.
_CHECKPOINT_S = 5.0
_CHECK_TOPICS_S = 60.0
_DRAIN_S = 10.0
_OUTCOME_WAIT_S = 1.0
_BURST_S = 3.0  # A throttled loop makes up for a stall this long.
logger = logging.getLogger(__name__)


class Ingestor:
    """`run` it in a thread; or, in one thread, `recover`, `step` at will, and `close`."""

    def __init__(
        self,
        settings: LogSettings,
        state: Path,
        owner: Owner = Owner(),  # noqa: B008
        has_applied: HasApplied = lambda offset: True,
    ) -> None:
        self._has_applied, self._reviews = has_applied, ReviewQueue(settings.window)
        self._settings, self._directory, self._owner = settings, state, owner
        self._log, self._store = open_log(settings, state), SnapshotStore(settings, state)
        self._opened, self._retry = ExitStack(), Retry()
        self._status: IngestorStatus | None = None
        self._joining = threading.Condition()  # Held while events are between two states.
        self._recovered = self._superseded = self._unwritten = False
        self._away = True  # The last round did not finish, or there has been none.

    def status(self) -> IngestorStatus | None:
        """None while recovering. Any thread may ask, as it may for `health`."""
        return self._status

    def health(self) -> Health:
        return Health(self._retry.fault, warnings=self._log.warnings)

    def outcome(self, decision_id: str) -> Outcome | None:
        """None while recovering. Any thread may ask; it waits a moment for what is unread."""
        ends: Offsets = {}
        with suppress(LogUnavailableError):
            ends = self._log.ends("feedback")[0] if self._retry.fault is None else {}

        def has_read_all() -> bool:
            if self._status is None or self._state.join.gate.paused_ms is not None:
                return True
            return not lag(ends, self._state.join.batch.offsets)

        with self._joining:
            self._joining.wait_for(has_read_all, _OUTCOME_WAIT_S)
            if self._status is None:
                return None
            unlearned, join = self._unlearned, self._state.join
            batch = join.batch
            if (outcome := self._state.cache.outcome(decision_id)).outcome == "none":
                return outcome
            # The parameter server can judge only what the journal has.
            if not self._joining.wait_for(
                lambda: not self._unwritten or join.batch is not batch, _OUTCOME_WAIT_S
            ):
                return Outcome(decision_id, "pending")
        try:
            for page in unlearned.read():
                with self._joining:
                    if self._status is None or unlearned is not self._unlearned:
                        return None
                    self._state.cache.note_unlearned(page)
        except LogUnavailableError:
            return None
        with self._joining:
            return None if self._status is None else self._state.cache.outcome(decision_id)

    def review(self, limit: int) -> list[Doubtful] | None:
        """None while recovering or standing by. Any thread may ask."""
        with self._joining:
            if self._status is None or not self._recovered:
                return None
            state = self._state
            return self._reviews.take(state.cache, state.join.gate, state.batch_ms, limit)

    def run(self, stop: threading.Event) -> None:
        """Work until `stop` is set, then join what has arrived and leave in good order.

        While another ingestor is writing the journal, this one stands by.
        """
        try:
            while not stop.is_set():
                try:
                    self._work(stop)
                except SupersededError as error:
                    logger.warning("%s; standing by until it stops", error)
                    self._superseded = True
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_CORRUPT:
                self._withdraw_status()
                self._state.cache.clear()  # So that the next start rebuilds it.
            raise
        finally:
            self.close()

    def recover(self) -> None:
        """Bring the cache up to the journal's end, and claim the journal at once."""
        self._open()
        self._follow(Takeover(None))
        self._claim()

    def step(self, wait_s: float = 0.0, *, heartbeat: bool = False) -> None:
        """One round of the join. After LogUnavailableError, the next call picks it up."""
        if not self._recovered:
            self.recover()
        state, join, inbox = self._state, self._state.join, self._inbox
        if self._away:  # First, as anything else would time out on a missing topic, not name it.
            self._follow_replacements(search=True)
        self._away = True
        self._flush()
        if join.gate.paused_ms is None:
            inbox.wait(wait_s)
        else:
            time.sleep(min(wait_s, _PENDING_HEARTBEAT_S))
        surveyed_ms = self._writer.time_ms - CLOCK_MARGIN_MS
        self._follow_replacements(search=False)
        written = self._log.written_ends("feedback")
        feedback, decisions, journal = self._log.ends("feedback", "decisions", "journal")
        self._writer.catch_up(journal[0])
        while self._writer.commands:
            state.obey(self._writer.commands.pop(0))
        inbox.fill(feedback)
        state.read_decisions(decisions)

        with self._joining:
            batch = join.begin()
            batch.feedback_topic = inbox.topic.identity
            if join.gate.paused_ms is None:
                self._join_inbox(written, surveyed_ms)
            batch.positions, self._unwritten = inbox.positions(), bool(batch.joined)
            self._joining.notify_all()
        lost = state.take_lost(inbox.topic)
        batch.lost_records += lost
        self._imitation.fill(is_wanted=self._settings.imitate)
        changed = batch.joined or batch.pending or batch.rejected or batch.imitated or lost
        self._unwritten = bool(changed or heartbeat or self._until_heartbeat_s() <= 0)
        self._flush()
        self._feedback_lag, self._away = lag(written, batch.offsets), False
        if state.has_forgotten_too_much(self._writer.time_ms):
            logger.warning("the log's clock has gone back, so the join's cache is being rebuilt")
            self._withdraw_status()
            state.cache.clear()
            self.recover()
            return
        if time.monotonic() - state.checkpointed_s >= _CHECKPOINT_S:
            self._tidy()
        # What an open transaction hides cannot be counted.
        unread = self._backlog.count(batch, feedback, paused=join.gate.paused_ms is not None)
        unread += lag(written, feedback)
        decision_lag = lag(decisions, state.decision_offsets)
        self._status = state.status(self._feedback_lag, decision_lag, unread)
        self._status.imitated_share = self._imitation.share

    def drain(self) -> None:
        deadline = time.monotonic() + _DRAIN_S
        self.step()
        while (
            self._feedback_lag
            and self._state.join.gate.paused_ms is None
            and time.monotonic() < deadline
        ):
            self._paced_step()
        self._state.join.begin().last = self._unwritten = True
        self._flush()
        self._tidy()

    def close(self) -> None:
        """Let go of the cache and the log. The next start replays what no checkpoint holds."""
        self._withdraw_status()
        self._opened.close()
        self._log.close()

    def _withdraw_status(self) -> None:
        """No other thread reads the cache from here on."""
        with self._joining:
            self._status = None

    def _work(self, stop: threading.Event) -> None:
        self._recovered = False
        self._retry.until_done(lambda: self._stand_by(stop), stop)
        if self._recovered:
            while self._retry.until_done(self._paced_step, stop):
                pass
            with suppress(LogUnavailableError):
                self.drain()

    def _stand_by(self, stop: threading.Event) -> None:
        """Keep the cache warm until the journal is free, and then claim it."""
        self._open()
        takeover = Takeover(None if self._superseded else self._owner)
        while not self._follow(takeover):
            state = self._state
            state.decisions.follow_replacement(state.identities()["decisions"], 0, search=False)
            state.take_lost()  # The active ingestor counts those.
            if time.monotonic() - state.checkpointed_s >= _CHECKPOINT_S:
                state.tidy(sweeps=False)
            feedback_lag = lag(self._log.written_ends("feedback"), state.join.batch.offsets)
            self._status, self._retry.fault = state.status(feedback_lag, 0, feedback_lag), None
            if stop.wait(_FOLLOW_S):
                return
        if self._status is not None:
            logger.warning("the active ingestor has stopped or fallen silent; taking over")
        self._claim()

    def _open(self) -> None:
        self._recovered = False
        self._withdraw_status()
        self._unwritten = False
        self._opened.close()
        self._log.check()
        self._checked_s = time.monotonic()
        self._state = JoinState(
            self._settings, self._log, self._store, self._directory, self._opened
        )
        self._unlearned = UnlearnedEvents(self._log, self._state.memory_ms)

    def _follow(self, takeover: Takeover) -> bool:
        """Replay the journal to its end, and say whether it is free."""
        for entry in self._state.replay(journal_end(self._log)):
            if isinstance(entry.body, Claim | Batch):
                takeover.hear(entry.body)
        return takeover.is_due(self._state.cursor)

    def _claim(self) -> None:
        state = self._state
        claim = self._log.append("journal", [encode_record(Claim(state.origin, self._owner.id))])
        for entry in state.replay(claim.offset + 1):
            if isinstance(entry.body, Claim) and entry.offset > claim.offset:
                raise SupersededError("a newer ingestor has taken over this loop")
        self._writer = JournalWriter(self._log, state.stop_following(), claim.time_ms)
        batch = state.join.batch
        self._inbox = self._opened.enter_context(closing(Inbox(self._log, batch, state.batch_ms)))
        self._backlog = self._opened.enter_context(closing(Backlog(self._log)))
        self._imitation = ImitationFeed(state.join, state.cache, self._has_applied)
        # The last ingestor may have died between the journal and the rejected topic.
        self._unwritten, self._unreported = False, batch.rejected
        self._written_s = self._stepped_s = -math.inf
        self._allowance, self._feedback_lag = 0.0, 0
        self._away = True
        state.join.note_time(claim.time_ms, state.cache.last_number)
        self._recovered, self._superseded = True, False

    def _follow_replacements(self, *, search: bool) -> None:
        identities = self._state.identities()
        self._inbox.follow_replacement(identities["feedback"], self._feedback_lag, search=search)
        self._state.decisions.follow_replacement(identities["decisions"], 0, search=search)

    def _paced_step(self) -> None:
        time.sleep(max(0.0, self._stepped_s + self._settings.batch_interval - time.monotonic()))
        is_busy = self._recovered and self._imitation.is_behind
        self.step(_IMITATION_WAIT_S if is_busy else max(0.0, self._until_heartbeat_s()))

    def _until_heartbeat_s(self) -> float:
        is_waiting = self._state.join.batch.counts.pending
        period_s = _PENDING_HEARTBEAT_S if is_waiting else HEARTBEAT_S
        return self._written_s + period_s - time.monotonic()

    def _join_inbox(self, ends: Offsets, surveyed_ms: int) -> None:
        now_s, rate, join = time.monotonic(), self._settings.learn_rate_limit, self._state.join
        earned = math.inf if rate is None else rate * (now_s - self._stepped_s)
        self._allowance = min(self._allowance + earned, max(1, _BURST_S * (rate or math.inf)))
        self._stepped_s = now_s
        join.retry_parked()
        events = self._inbox.take()
        while self._allowance >= 1 and not join.is_full and (event := next(events, None)):
            join.receive(event)
            self._allowance -= 1
        join.advance(self._inbox.watermark_ms(ends, surveyed_ms))

    def _flush(self) -> None:
        """The journal first: an event is rejected only once that is so for good."""
        state, batch = self._state, self._state.join.batch
        if self._unwritten:
            self._writer.append(batch)
            self._imitation.note_written(self._writer.cursor.offset - 1)
            with self._joining:
                self._unwritten, self._unreported = False, batch.rejected
                self._joining.notify_all()
            self._written_s, state.batch_ms = time.monotonic(), self._writer.time_ms
            state.join.note_time(self._writer.time_ms, state.cache.last_number)
        if self._unreported:
            records = [
                encode_rejection(it.reason, it.message, it.id, it.event.source, it.event.data)
                for it in self._unreported
            ]
            self._log.append("rejected", records)
            self._unreported = []
        state.reach(self._writer.cursor)

    def _tidy(self) -> None:
        self._state.tidy(sweeps=self._settings.accept_silence)
        self._log.report_progress("feedback", self._state.join.batch.offsets)
        self._log.report_progress("decisions", self._state.decision_offsets)
        if time.monotonic() - self._checked_s >= _CHECK_TOPICS_S:
            self._checked_s = time.monotonic()
            self._log.check()
