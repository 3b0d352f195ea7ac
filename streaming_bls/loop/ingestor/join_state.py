"""The join with its cache, kept in step with the decisions topic and the journal."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from streaming_bls.learners import build_checker
from streaming_bls.loop.control import spec_after
from streaming_bls.loop.ingestor.decision_reader import file_decisions
from streaming_bls.loop.ingestor.join import Join
from streaming_bls.loop.ingestor.join_cache import JoinCache, JoinCheckpoint
from streaming_bls.loop.ingestor.topic_position import TopicPosition
from streaming_bls.loop.log.event_log import EventLog, Offsets, Topic
from streaming_bls.loop.log.journal import (
    Cursor,
    Entry,
    JournalReader,
    cursor_at,
    journal_end,
    last_record,
    require_same_journal,
)
from streaming_bls.loop.log.records import Batch, Command, Retune
from streaming_bls.loop.protocol import IngestorStatus
from streaming_bls.loop.state.loop_state import LoopState, require_newest
from streaming_bls.settings.log import LogSettings
from streaming_bls.storage.snapshots import SnapshotStore

_LONGEST_TRANSACTION_S = 10.0
_FORGET_DECISIONS = 100_000  # In one round, beyond as many as have come since the last.


class JoinState:
    """It begins at the cache's checkpoint. What it opens is closed with `opened`."""

    def __init__(
        self,
        settings: LogSettings,
        log: EventLog,
        store: SnapshotStore,
        directory: Path,
        opened: ExitStack,
    ) -> None:
        self._settings, self._log, self._store = settings, log, store
        snapshot = require_newest(store)
        loop_state, checker = snapshot.loop_state, build_checker(snapshot.learner.spec)
        del snapshot
        self.memory_ms = int(settings.join_memory * 1e3)
        self._retuned = loop_state.retuned
        self.origin, self._journal_identity = loop_state.origin, loop_state.log
        identity = self.identities()["decisions"]
        self.cache = opened.enter_context(closing(JoinCache(directory / "join")))
        self._checkpoint = start = self._usable_checkpoint(loop_state, identity)
        self.join = Join(settings, self.cache, checker, loop_state.gate)
        self.join.batch, self.join.swept, self.batch_ms = start.batch, start.swept, start.time_ms
        self.decisions = TopicPosition(
            log, "decisions", start.decisions_topic, start.decisions, start.filed_ms
        )
        opened.callback(self.decisions.close)
        self.decisions.follow_replacement(identity, 0, search=True)
        # The cache lacks the batches after its checkpoint; the snapshot, the commands after it.
        self._batches_from, self._commands_from = start.cursor.offset, loop_state.cursor.offset
        first = min(loop_state.cursor, start.cursor, key=lambda cursor: cursor.offset)
        self._following = opened.enter_context(ExitStack())
        self._journal = self._following.enter_context(closing(JournalReader(log, first)))
        self.checkpointed_s, self._tidied_number = time.monotonic(), self.cache.last_number

    @property
    def cursor(self) -> Cursor:
        return self._journal.cursor

    @property
    def decision_offsets(self) -> Offsets:
        return self.decisions.reader.offsets

    def identities(self) -> dict[Topic, str]:
        identities = self._log.identities()
        require_same_journal(self._journal_identity, identities["journal"])
        return identities

    def replay(self, end: int) -> Iterator[Entry]:
        """Do what the journal says up to `end` at least, and give each entry once that is done."""
        filed_to = 0
        for entry in self._journal.read_to(end):
            if entry.offset >= filed_to:
                # The journal marks decisions as judged, so they must be in the cache first.
                filed_to = journal_end(self._log)
                self.read_decisions(*self._log.ends("decisions"))
            if isinstance(entry.body, Batch) and entry.offset >= self._batches_from:
                self.join.replay(entry.body)
                self.batch_ms = entry.time_ms
            elif isinstance(entry.body, Command) and entry.offset >= self._commands_from:
                self.obey(entry)
            yield entry
        self.reach(self.cursor)

    def stop_following(self) -> Cursor:
        self._following.close()
        return self.cursor

    def obey(self, entry: Entry) -> None:
        if self.join.gate.voids(entry):
            return
        self.join.gate = self.join.gate.after(entry)
        spec = spec_after(entry.body, self.join.checker.spec, self._store, self._retuned)
        self.join.checker = build_checker(spec)
        if isinstance(entry.body, Retune):
            self._retuned = entry.body.over(self._retuned)

    def read_decisions(self, ends: Offsets) -> None:
        for _ in file_decisions(self.decisions, ends, self.cache):
            if time.monotonic() - self.checkpointed_s >= _LONGEST_TRANSACTION_S:
                self._commit()

    def take_lost(self, *others: TopicPosition) -> int:
        lost = 0
        for position in (self.decisions, *others):
            position.count_gaps()
            lost, position.lost = lost + position.lost, 0
        return lost

    def reach(self, cursor: Cursor) -> None:
        """Note that the join has done just what the journal says up to `cursor`."""
        point = self._checkpoint
        point.cursor, point.time_ms = cursor, self.batch_ms
        point.batch, point.swept = self.join.batch, self.join.swept

    def tidy(self, *, sweeps: bool) -> None:
        """Forget old decisions, though with `sweeps` none that silence may yet accept."""
        cache, watermark_ms = self.cache, self.join.batch.watermark_ms
        before_ms = watermark_ms - self.memory_ms
        most = _FORGET_DECISIONS + cache.last_number - self._tidied_number
        limit = min(
            self.join.swept if sweeps else cache.last_number,
            cache.last_number - cache.count_decisions() + most,
        )
        if dropped := cache.forget(before_ms, watermark_ms, limit):
            self._checkpoint.forgotten_ms = max(self._checkpoint.forgotten_ms, before_ms)
        self._tidied_number = cache.last_number
        self._commit()
        if dropped:
            cache.empty_side_file()

    def has_forgotten_too_much(self, now_ms: int) -> bool:
        """As when the clock had jumped ahead, and has come back."""
        return self._checkpoint.forgotten_ms > max(0, now_ms - int(self._settings.reach * 1000))

    def status(self, feedback_lag: int, decision_lag: int, unread: int) -> IngestorStatus:
        return IngestorStatus(
            feedback_lag=feedback_lag,
            decision_lag=decision_lag,
            logged_events=self.join.batch.counts.received + unread,
            unread_events=unread,
            watermark_s=self.join.batch.watermark_ms / 1000,
            open_decisions=self.cache.count_decisions(),
        )

    def _commit(self) -> None:
        point = self._checkpoint
        point.decisions, point.decisions_topic = self.decision_offsets, self.decisions.identity
        point.filed_ms = self.decisions.latest_ms
        self.cache.commit(point)
        self.checkpointed_s = time.monotonic()

    def _usable_checkpoint(self, loop_state: LoopState, decisions_topic: str) -> JoinCheckpoint:
        saved, log = self.cache.checkpoint, self._log
        if (
            saved
            and saved.log == loop_state.log
            and cursor_at(log, 0).offset <= saved.cursor.offset <= journal_end(log)
        ):
            return saved
        self.cache.clear()
        # The snapshot may be from a time when the clock was ahead.
        last = last_record(log)
        ahead_ms = max(0, loop_state.watermark_ms - last.time_ms) if last else 0
        since_ms = loop_state.horizon_ms(self._settings) - ahead_ms
        decisions = log.offsets_at("decisions", since_ms)
        return JoinCheckpoint(
            loop_state.log,
            cursor_at(log, since_ms),
            Batch(),
            decisions,
            decisions_topic=decisions_topic,
        )
