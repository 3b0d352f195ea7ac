"""Applying the journal to a learner.

This has no clock and no chance, so the same snapshot and entries always give the same state. A
restarted parameter server, a stale one and an offline replay therefore all agree.
"""

import logging
from typing import Literal, NamedTuple

from msgspec.structs import replace

from streaming_bls.errors import EventError
from streaming_bls.events.decision import Judged
from streaming_bls.events.judgement import Judgement
from streaming_bls.learners.base import Learner
from streaming_bls.loop.control import edited, restored, retuned
from streaming_bls.loop.log.journal import Entry
from streaming_bls.loop.log.records import Batch, Edit, Joined, Pin, Restore, Retune
from streaming_bls.loop.state.loop_state import LoopState, load_model
from streaming_bls.loop.state.statistics import count_events, count_progress
from streaming_bls.settings.guard import GuardSettings
from streaming_bls.storage.snapshots import SnapshotStore

# Every restart would meet these again, and the loop would never learn more.
_BATCH_ERRORS = (EventError, ArithmeticError, AssertionError, LookupError, TypeError, ValueError)
logger = logging.getLogger(__name__)


class Unlearned(NamedTuple):
    """An event that the journal counts as learned, and that taught the model nothing."""

    joined: Joined
    reason: Literal["distrusted", "skipped", "failed"]
    message: str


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
        self._store, self.reference, self._guarding = store, reference, guarding
        self.latest: list[Judgement] = []  # Those of the batch that was learned last.

    def apply(self, entry: Entry) -> list[Unlearned]:
        """The caller moves `loop_state.cursor`, which also passes records that do not count."""
        loop_state, unlearned = self.loop_state, []
        loop_state.gate = loop_state.gate.after(entry)
        match entry.body:
            case Batch() as batch:
                if batch.joined:
                    unlearned = self._learn(batch, entry.time_ms)
                    loop_state.policy_version += 1
                distrusted = loop_state.counts.distrusted
                distrusted += sum(each.reason == "distrusted" for each in unlearned)
                learned = batch.counts.learned - distrusted
                loop_state.counts = replace(batch.counts, learned=learned, distrusted=distrusted)
                loop_state.watermark_ms = batch.watermark_ms
                loop_state.lost_records = batch.lost_records
            case Restore(model=model, cause=cause) as restore:
                self._replace(restored(self.learner, load_model(self._store, model), restore))
                loop_state.statistics.restores += 1
                loop_state.statistics.divergences += cause == "divergence"
            case Retune() as retune:
                self._replace(retuned(self.learner, retune))
            case Edit() as edit:
                self._replace(edited(self.learner, edit))
            case Pin(snapshot=snapshot, pinned=pinned):
                others = [name for name in loop_state.pinned if name != snapshot]
                loop_state.pinned = [*others, snapshot] if pinned else others
        loop_state.guard.follow(
            entry, loop_state.policy_version, loop_state.gate.paused_ms is not None
        )
        return unlearned

    def _replace(self, learner: Learner) -> None:
        self.learner = learner
        self.loop_state.policy_version += 1
        self.loop_state.restored_version = self.loop_state.policy_version

    def _learn(self, batch: Batch, time_ms: int) -> list[Unlearned]:
        sums, usable, events = self.loop_state.statistics, [], []
        unlearned: list[Unlearned] = []
        for joined in batch.joined:
            try:
                events.append(self._checked(joined.decode()))
                usable.append(joined)
            except _BATCH_ERRORS as error:
                message = f"the model that is now being served cannot use it: {error}"
                unlearned.append(Unlearned(joined, "skipped", message))
        sums.silent += sum(joined.silent for joined in batch.joined)
        try:
            judgements = self.loop_state.judge.judge(self.learner.task, events)
            judged = [*zip(usable, judgements, strict=True)]
            unlearned += [
                Unlearned(at, "distrusted", it.distrust) for at, it in judged if it.distrust
            ]
            usable = [joined for joined, each in judged if not each.distrust]
            skipped = self._learn_believed([it for it in judgements if not it.distrust], time_ms)
            message = "the model can no longer produce the output that was shown"
            unlearned += [Unlearned(usable[at], "skipped", message) for at in skipped]
        except _BATCH_ERRORS as error:
            logger.exception("the learner failed on a batch of %d events", len(events))
            message = f"the learner failed on its batch: {error!r}"
            unlearned += [Unlearned(joined, "failed", message) for joined in usable]
        unlearned = [each for each in unlearned if not each.joined.silent]  # Those are no events.
        sums.skipped += sum(each.reason == "skipped" for each in unlearned)
        sums.failed += sum(each.reason == "failed" for each in unlearned)
        return unlearned

    def _learn_believed(self, events: list[Judgement], time_ms: int) -> tuple[int, ...]:
        """Gives the places of those that the learner skipped."""
        loop_state, sums = self.loop_state, self.loop_state.statistics
        count_events(sums, self.learner, events)
        loop_state.guard.observe(events, loop_state.policy_version, self._guarding)
        progress, self.latest = self.learner.learn(events), events
        count_progress(sums, progress)
        if self.reference is not None:
            try:
                loop_state.curve = loop_state.curve.after(
                    events, sums, self.reference, time_ms / 1000
                )
            except _BATCH_ERRORS:
                logger.exception("a batch was learned, but is left out of the learning curve")
        return progress.skipped

    def _checked(self, event: Judged) -> Judged:
        """The ingestor may have checked an older decision against the model that was replaced."""
        if event[0].policy_version < self.loop_state.restored_version:
            self.learner.check_feedback(*event)
        return event
