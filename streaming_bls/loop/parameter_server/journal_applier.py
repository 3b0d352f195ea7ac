"""Applying the journal to a learner.

This has no clock and no chance, so the same snapshot and entries always give the same state. A
restarted parameter server, a stale one and an offline replay therefore all agree.
"""

import logging

from streaming_bls.errors import EventError
from streaming_bls.events.decision import Judged
from streaming_bls.learners.base import Learner
from streaming_bls.loop.control import retuned
from streaming_bls.loop.log.journal import Entry
from streaming_bls.loop.log.records import Batch, Pin, Restore, Retune
from streaming_bls.loop.state.loop_state import LoopState, load_model
from streaming_bls.loop.state.statistics import count_events, count_progress
from streaming_bls.settings.guard import GuardSettings
from streaming_bls.storage.snapshots import SnapshotStore

logger = logging.getLogger(__name__)


class JournalApplier:
    """`reference` is the frozen model that the learning curve compares with."""

    def __init__(
        self,
        learner: Learner,
        loop_state: LoopState,
        store: SnapshotStore,
        reference: Learner | None = None,
        guarding: GuardSettings = GuardSettings(),  # noqa: B008
    ) -> None:
        self.learner, self.loop_state = learner, loop_state
        self._store, self._reference, self._guarding = store, reference, guarding

    def apply(self, entry: Entry) -> None:
        """The caller moves `loop_state.cursor`, which also passes records that do not count."""
        loop_state = self.loop_state
        loop_state.gate = loop_state.gate.after(entry)
        match entry.body:
            case Batch() as batch:
                if batch.joined:
                    self._learn(batch, entry.time_ms)
                    loop_state.policy_version += 1
                loop_state.counts, loop_state.watermark_ms = batch.counts, batch.watermark_ms
                loop_state.lost_records = batch.lost_records
            case Restore(model=model, cause=cause):
                self._replace(load_model(self._store, model))
                loop_state.statistics.restores += 1
                loop_state.statistics.divergences += cause == "divergence"
            case Retune() as retune:
                self._replace(retuned(self.learner, retune))
            case Pin(snapshot=snapshot, pinned=pinned):
                others = [name for name in loop_state.pinned if name != snapshot]
                loop_state.pinned = [*others, snapshot] if pinned else others
        loop_state.guard.follow(
            entry, loop_state.policy_version, loop_state.gate.paused_ms is not None
        )

    def _replace(self, learner: Learner) -> None:
        self.learner = learner
        self.loop_state.policy_version += 1
        self.loop_state.restored_version = self.loop_state.policy_version

    def _learn(self, batch: Batch, time_ms: int) -> None:
        loop_state, sums = self.loop_state, self.loop_state.statistics
        events = [joined.decode() for joined in batch.joined]
        if loop_state.restored_version:
            events = [event for event in events if self._still_fits(event)]
        sums.silent += sum(joined.silent for joined in batch.joined)
        sums.skipped += len(batch.joined) - len(events)
        try:
            count_events(sums, self.learner, events)
            loop_state.guard.observe(
                events, self.learner.task, loop_state.policy_version, self._guarding
            )
            count_progress(sums, self.learner.learn(events))
            if self._reference is not None:
                loop_state.curve = loop_state.curve.after(
                    events, sums, self._reference, time_ms / 1000
                )
        except (EventError, ArithmeticError, LookupError, TypeError, ValueError):
            # Every restart would meet this batch again, and the loop would never learn more.
            logger.exception("the learner failed on a batch of %d events", len(events))
            sums.skipped += len(events)

    def _still_fits(self, event: Judged) -> bool:
        """The ingestor may have checked an older decision against the model that was replaced."""
        if event[0].policy_version >= self.loop_state.restored_version:
            return True
        try:
            self.learner.check_feedback(*event)
        except EventError:
            return False
        return True
