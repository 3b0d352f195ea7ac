"""Applying the journal to a learner.

This has no clock and no chance, so the same snapshot and entries always give the same state. A
restarted parameter server, a stale one and an offline replay therefore all agree.
"""

import copy
import logging
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from streaming_bls.editing import with_names
from streaming_bls.events.decision import Judged
from streaming_bls.events.judgement import Judgement
from streaming_bls.events.replies import Unlearning
from streaming_bls.judging import Judge
from streaming_bls.loop.control import changed
from streaming_bls.loop.examples.kept import KeptEntry
from streaming_bls.loop.examples.lessons import (
    LEARNING_ERRORS,
    failures,
    learn_lesson,
    left_out_of,
    lesson_of,
)
from streaming_bls.loop.examples.reading import read_kept
from streaming_bls.loop.log.decisions import decode_decision
from streaming_bls.loop.log.event_log import EventLog
from streaming_bls.loop.log.journal import Entry
from streaming_bls.loop.log.records import (
    Batch,
    Edit,
    Erased,
    Forget,
    Joined,
    Pin,
    Rename,
    Restore,
    Retune,
    Teach,
)
from streaming_bls.loop.parameter_server.encoding_ahead import EncodingAhead
from streaming_bls.loop.parameter_server.trusted_policy import TrustedPolicy
from streaming_bls.loop.state.gain import LEAST_ANSWERS
from streaming_bls.loop.state.gate import FORGOTTEN
from streaming_bls.loop.state.loop_state import LoopState, forget_reviewers
from streaming_bls.loop.state.signs import Answered, answered
from streaming_bls.loop.state.statistics import count_events, count_progress, rename_labels
from streaming_bls.protocols import Learning, Predicting
from streaming_bls.settings.guard import GuardSettings
from streaming_bls.storage.snapshots import SnapshotStore, place_of

logger = logging.getLogger(__name__)

Read = TypeVar("Read")


class NotLearned(NamedTuple):
    """An event that the journal counts as learned, and that taught the model nothing."""

    joined: Joined
    reason: Unlearning
    message: str


class JournalApplier:
    """`reference` is the first model, which the learning curve and the gain compare with."""

    def __init__(
        self,
        learner: Learning,
        loop_state: LoopState,
        store: SnapshotStore,
        log: EventLog,
        reference: Learning | None = None,
        guarding: GuardSettings = GuardSettings(),  # noqa: B008
    ) -> None:
        self.learner, self.loop_state = learner, loop_state
        self._store, self._log, self._guarding = store, log, guarding
        self.reference = reference and with_names(reference, learner.spec.renamed)
        self.trusted = TrustedPolicy(store)
        self.trusted.refresh(loop_state, learner)
        self.latest: list[Answered] = []  # A sample of the batch that was learned last.

    @property
    def served(self) -> Predicting:
        is_held = self.loop_state.guard.hold is not None and self._guarding.guard_hold
        return (self.trusted.learner or self.learner) if is_held else self.learner

    def apply(
        self, entry: Entry, ahead: EncodingAhead | None = None, *, singly: bool = False
    ) -> list[NotLearned]:
        """The caller moves `loop_state.cursor`, which also passes records that do not count."""
        loop_state, unlearned = self.loop_state, []
        if loop_state.gate.voids(entry):
            return []
        loop_state.gate = loop_state.gate.after(entry)
        match entry.body:
            case Batch() as batch:
                if batch.joined and loop_state.gate.is_rolled_back:
                    message = "it was joined as the loop was paused, and a rollback has undone it"
                    events = [each for each in batch.joined if not each.silent]
                    unlearned = [NotLearned(each, "skipped", message) for each in events]
                    loop_state.statistics.skipped += len(unlearned)
                elif batch.joined:
                    unlearned = self._learn(batch, entry.time_ms, ahead, singly)
                    loop_state.policy_version += 1
                if batch.imitated and not loop_state.gate.is_rolled_back:
                    with left_out_of("imitation"):
                        self._imitate(batch)
                distrusted = loop_state.counts.distrusted
                distrusted += sum(each.reason == "distrusted" for each in unlearned)
                learned = batch.counts.learned - distrusted
                loop_state.counts = replace(batch.counts, learned=learned, distrusted=distrusted)
                loop_state.watermark_ms = batch.watermark_ms
                loop_state.lost_records = batch.lost_records
            case Restore() | Retune() | Edit() | Rename() as command:
                self._replace(changed(self.learner, command, self._store, loop_state.retuned))
                if isinstance(command, Retune):
                    loop_state.retuned = command.over(loop_state.retuned)
                elif isinstance(command, Restore) and command.catches_up:
                    self._catch_up(range(place_of(command.model) or 0, entry.offset), singly)
                elif isinstance(command, Restore):
                    loop_state.statistics.restores += 1
                    loop_state.statistics.divergences += command.cause == "divergence"
                    if command.cause == "guard":
                        self._teach_again()
                    elif command.cause != "divergence":
                        loop_state.taught = []
            case Teach(taught=taught):
                self._study(KeptEntry(entry.offset, entry.time_ms, taught=taught), loop_state.judge)
                loop_state.policy_version += 1
            case Forget():
                forget_reviewers(loop_state.judge, loop_state.gate)
            case Erased():
                is_tainted = loop_state.gate.is_tainted
                loop_state.pinned = [name for name in loop_state.pinned if not is_tainted(name)]
            case Pin(snapshot=snapshot, pinned=pinned):
                others = [name for name in loop_state.pinned if name != snapshot]
                loop_state.pinned = [*others, snapshot] if pinned else others
        loop_state.guard.follow(entry.body, loop_state.policy_version, self._guarding)
        if isinstance(entry.body, Teach | Restore) and entry.body.taught:
            loop_state.taught = [*self._taught_since_trusted(), entry.offset]
        self.trusted.refresh(loop_state, self.learner)
        return unlearned

    def _replace(self, learner: Learning) -> None:
        self.learner = learner
        rename_labels(self.loop_state.statistics, learner.task)
        self.reference = self.reference and with_names(self.reference, learner.spec.renamed)
        self.loop_state.policy_version += 1
        self.loop_state.restored_version = self.loop_state.policy_version

    def _catch_up(self, offsets: range, singly: bool = False) -> None:
        """A rebuilt model learns what came after it was made. The loop has counted that already."""
        judge = copy.deepcopy(self.loop_state.judge)
        for kept in read_kept(self._store, self._log, offsets, logger.error):
            self._study(kept, judge, singly)

    def _teach_again(self) -> None:
        """The guard drops feedback. Only an operator undoes what an operator has taught."""
        for offset in self._taught_since_trusted():
            self._catch_up(range(offset, offset + 1))

    def _taught_since_trusted(self) -> list[int]:
        trusted = place_of(self.loop_state.guard.trusted.name) or 0
        return [offset for offset in self.loop_state.taught if offset >= trusted]

    def _study(self, kept: KeptEntry, judge: Judge, singly: bool = False) -> None:
        learner, wanted = self.learner, kept.without(self.loop_state.gate.forgotten)
        lesson = lesson_of(wanted, learner.task, learner.check_feedback, judge)
        learn_lesson(learner, lesson, singly=singly)

    def _learn(
        self, batch: Batch, time_ms: int, ahead: EncodingAhead | None, singly: bool
    ) -> list[NotLearned]:
        loop_state, sums = self.loop_state, self.loop_state.statistics
        unlearned: list[NotLearned] = []
        checked: list[tuple[Joined, Judged]] = []
        for joined in batch.joined:
            try:
                decision, feedback = event = joined.decode()
                if loop_state.gate.forgets(decision, feedback.reviewer):  # It was on its way.
                    unlearned.append(NotLearned(joined, "skipped", FORGOTTEN))
                else:
                    checked.append((joined, self._checked(event)))
            except LEARNING_ERRORS as error:
                message = f"the model that is now being served cannot use it: {error}"
                unlearned.append(NotLearned(joined, "skipped", message))
        believed: list[tuple[Joined, Judgement]] = []

        def judge(some: list[tuple[Joined, Judged]]) -> None:
            judgements = loop_state.judge.judge(self.learner.task, [event for _, event in some])
            for (joined, _), judgement in zip(some, judgements, strict=True):
                if judgement.distrust:
                    unlearned.append(NotLearned(joined, "distrusted", judgement.distrust))
                else:
                    believed.append((joined, judgement))

        def learn(some: list[tuple[Joined, Judgement]]) -> None:
            judgements = [judgement for _, judgement in some]
            message = "the model can no longer produce the output that was shown"
            for part in ahead.parts(judgements) if ahead else [slice(0, len(some))]:
                count_progress(sums, progress := self.learner.learn(judgements[part]))
                skipped = (some[part.start + at][0] for at in progress.skipped)
                unlearned.extend(NotLearned(joined, "skipped", message) for joined in skipped)

        unlearned += _failures(judge, checked, singly)
        events = [judgement for _, judgement in believed]
        with left_out_of("the statistics"):
            count_events(sums, self.learner.task, events)
        with left_out_of("the guard's evidence"):
            self._watch(events)
        unlearned += _failures(learn, believed, singly)
        if self.reference is not None:
            with left_out_of("the learning curve"):
                time_s = time_ms / 1000
                loop_state.curve = loop_state.curve.after(events, sums, self.reference, time_s)
        sums.silent += sum(joined.silent for joined in batch.joined)
        unlearned = [each for each in unlearned if not each.joined.silent]  # Those are no events.
        sums.skipped += sum(each.reason == "skipped" for each in unlearned)
        sums.failed += sum(each.reason == "failed" for each in unlearned)
        return unlearned

    def _imitate(self, batch: Batch) -> None:
        """What an earlier model answered is left out, since its base may not fit this one."""
        loop_state, learner = self.loop_state, self.learner
        inputs = [
            each.input
            for each in map(decode_decision, batch.imitated)
            if each.policy_version >= loop_state.restored_version
            and not loop_state.gate.forgets(each)
        ]
        if inputs and learner.imitates:
            loop_state.policy_version += 1
            imitated = learner.imitate(inputs)
            loop_state.checks = loop_state.checks.after_imitating(learner.task, imitated)
            loop_state.guard.note_imitation(loop_state.checks.imitated, self._guarding)

    def _watch(self, events: list[Judgement]) -> None:
        loop_state, task, trusted = self.loop_state, self.learner.task, self.trusted.learner
        loop_state.guard.compare(events, self._guarding)
        lacking = LEAST_ANSWERS - loop_state.guard.events  # A burst must not delay the first gain.
        self.latest = answered(
            events, self.learner, trusted or self.learner, self.reference, lacking
        )
        loop_state.guard.observe(task, self.latest, loop_state.policy_version, self._guarding)
        if "shift" not in loop_state.guard.alarms:
            loop_state.gain.observe(task, self.latest)
            sample = [each.judgement for each in self.latest]
            loop_state.checks = loop_state.checks.after_judging(task, sample)

    def _checked(self, event: Judged) -> Judged:
        """The ingestor may have checked an older decision against the model that was replaced."""
        if event[0].policy_version < self.loop_state.restored_version:
            self.learner.check_feedback(*event)
        return event


def _failures(
    work: Callable[[list[tuple[Joined, Read]]], None],
    events: list[tuple[Joined, Read]],
    singly: bool,
) -> list[NotLearned]:
    failed = failures(work, events, singly)
    return [NotLearned(joined, "failed", message) for (joined, _), message in failed]
