"""Applying the journal to a learner.

This has no clock and no chance, so the same snapshot and entries always give the same state. A
restarted parameter server, a stale one and an offline replay therefore all agree.
"""

import logging

from streaming_bls.errors import EventError, SettingsError
from streaming_bls.events.decision import Judged
from streaming_bls.learners import with_settings
from streaming_bls.learners.base import Learner
from streaming_bls.loop.journal import Entry
from streaming_bls.loop.ledger import Ledger, load_model
from streaming_bls.loop.records import Batch, Pin, Restore, Retune
from streaming_bls.loop.statistics import count_events, count_progress
from streaming_bls.settings.guard import GuardSettings
from streaming_bls.storage.snapshots import SnapshotStore

logger = logging.getLogger(__name__)


class Learning:
    """`reference` is the frozen model that the learning curve compares with."""

    def __init__(
        self,
        learner: Learner,
        ledger: Ledger,
        store: SnapshotStore,
        reference: Learner | None = None,
        guarding: GuardSettings = GuardSettings(),  # noqa: B008
    ) -> None:
        self.learner, self.ledger = learner, ledger
        self._store, self._reference, self._guarding = store, reference, guarding

    def apply(self, entry: Entry) -> None:
        """The caller moves `ledger.cursor`, which also passes records that do not count."""
        ledger = self.ledger
        ledger.gate = ledger.gate.after(entry)
        match entry.body:
            case Batch() as batch:
                if batch.joined:
                    self._learn(batch, entry.time_ms)
                    ledger.policy_version += 1
                ledger.counts, ledger.watermark_ms = batch.counts, batch.watermark_ms
                ledger.lost_records = batch.lost_records
            case Restore(model=model, cause=cause):
                self._replace(load_model(self._store, model))
                ledger.statistics.restores += 1
                ledger.statistics.divergences += cause == "divergence"
            case Retune() as retune:
                self._replace(retuned(self.learner, retune))
            case Pin(snapshot=snapshot, pinned=pinned):
                others = [name for name in ledger.pinned if name != snapshot]
                ledger.pinned = [*others, snapshot] if pinned else others
        ledger.guard.follow(entry, ledger.policy_version, ledger.gate.paused_ms is not None)

    def _replace(self, learner: Learner) -> None:
        self.learner = learner
        self.ledger.policy_version += 1
        self.ledger.restored_version = self.ledger.policy_version

    def _learn(self, batch: Batch, time_ms: int) -> None:
        ledger, sums = self.ledger, self.ledger.statistics
        events = [joined.decode() for joined in batch.joined]
        if ledger.restored_version:
            events = [event for event in events if self._still_fits(event)]
        sums.silent += sum(joined.silent for joined in batch.joined)
        sums.skipped += len(batch.joined) - len(events)
        try:
            count_events(sums, self.learner, events)
            ledger.guard.observe(events, self.learner.task, ledger.policy_version, self._guarding)
            count_progress(sums, self.learner.learn(events))
            if self._reference is not None:
                ledger.curve = ledger.curve.after(events, sums, self._reference, time_ms / 1000)
        except (EventError, ArithmeticError, LookupError, TypeError, ValueError):
            # Every restart would meet this batch again, and the loop would never learn more.
            logger.exception("the learner failed on a batch of %d events", len(events))
            sums.skipped += len(events)

    def _still_fits(self, event: Judged) -> bool:
        """The ingestor may have checked an older decision against the model that was replaced."""
        if event[0].policy_version >= self.ledger.restored_version:
            return True
        try:
            self.learner.check_feedback(*event)
        except EventError:
            return False
        return True


def retuned(learner: Learner, retune: Retune) -> Learner:
    try:
        return with_settings(learner, retune.changes)
    except SettingsError as error:  # A model was imported after the settings had been checked.
        logger.error("the settings stay as they were: %s", error)
        return learner
