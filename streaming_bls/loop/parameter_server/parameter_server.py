"""The parameter server's work: apply the journal, publish the policy, and take snapshots."""

import copy
import logging
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, suppress
from itertools import islice, repeat
from pathlib import Path

from msgspec.structs import replace

from streaming_bls.errors import FileError, StreamingBlsError
from streaming_bls.events.example import Example
from streaming_bls.events.replies import Forgetting
from streaming_bls.learners import build_learner
from streaming_bls.loop.examples.lessons import HalfLearnedError
from streaming_bls.loop.log import open_log
from streaming_bls.loop.log.event_log import LogUnavailableError
from streaming_bls.loop.log.journal import (
    Entry,
    JournalReader,
    Owner,
    journal_end,
    require_same_journal,
)
from streaming_bls.loop.log.records import Batch, Restore, encode_record
from streaming_bls.loop.log.rejections import encode_rejection
from streaming_bls.loop.log.retry import Retry
from streaming_bls.loop.parameter_server.default_threshold import DefaultThreshold
from streaming_bls.loop.parameter_server.delta_history import DeltaHistory
from streaming_bls.loop.parameter_server.encoding_ahead import EncodingAhead, Workers
from streaming_bls.loop.parameter_server.guard_actions import GuardActions
from streaming_bls.loop.parameter_server.journal_applier import JournalApplier
from streaming_bls.loop.parameter_server.rebuilds import Rebuilds, no_rebuilder
from streaming_bls.loop.parameter_server.snapshot_writer import SnapshotWriter
from streaming_bls.loop.protocol import (
    Duty,
    Health,
    Holdings,
    ParameterServerStatus,
    Rebuilder,
    Update,
    WholePolicy,
)
from streaming_bls.loop.state.loop_state import load_policy, require_newest
from streaming_bls.protocols import Learning, Predicting
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.thresholds import Thresholding
from streaming_bls.storage.snapshots import FIRST_SNAPSHOT, SnapshotStore, place_of
from streaming_bls.warm_up import warm_learning
from streaming_bls.weights.state import all_finite

_POLL_S = 1.0
_SILENCE_S = 3.0  # After this long without a heartbeat, ask whether the journal is still there.
_DRAIN_S = 10.0
_ENTRIES_AHEAD = 8
_WARY_ENTRIES = 1_000  # After an event has raised an error, so many are learned event by event.
_SAMPLED_TIMES = 8  # Of each batch.
logger = logging.getLogger(__name__)


class ParameterServer:
    """`run` it in a thread; or `recover`, `step` at will, and `close`.

    Other threads may call `status`, `update_for`, `wait_applied` and `snapshot` at any time.
    While another deployment owns the journal, it learns and publishes but writes nothing.
    """

    def __init__(
        self,
        settings: LogSettings,
        state: Path,
        owner: Owner = Owner(),  # noqa: B008
        holdout: Sequence[Example] = (),
        workers: Workers | None = None,
        rebuilder: Rebuilder = no_rebuilder,
        thresholding: Thresholding = Thresholding(),  # noqa: B008
    ) -> None:
        self._threshold = DefaultThreshold(thresholding, holdout)
        self._workers = workers
        self._settings, self._owner, self._retry = settings, owner, Retry()
        self._duty: Duty = "active"
        self._unreported: list[bytes] = []  # For the rejected topic.
        self._heard_s = time.monotonic()
        self._log, self._store = open_log(settings, state), SnapshotStore(settings, state)
        self._opened = ExitStack()
        self._changed = threading.Condition()  # Held while the learner changes.
        self._status: ParameterServerStatus | None = None
        self._history = DeltaHistory()
        self._served: Predicting | None = None
        self._holding = False
        self._published_offset = self._reported_offset = 0
        self._applied_s = time.time()
        self._diverged_at: int | None = None  # The `restored_version` that is not finite.
        self._restore_asked = self._is_recovered = False
        self._singly = range(0)  # Offsets in the journal.
        self.guard_actions = GuardActions(settings, self._log, self._store, holdout)
        self.rebuilds = Rebuilds(self._log, rebuilder, self.wait_applied)

    def run(self, stop: threading.Event) -> None:
        """Work until `stop` is set, then learn what the journal holds and take a snapshot."""
        with closing(self):
            if not self._retry.until_done(self.recover, stop):
                return
            while self._retry.until_done(lambda: self.step(_POLL_S), stop):
                pass
            self.drain()

    def recover(self) -> None:
        """Load a snapshot and replay the journal. An older policy than was served never shows."""
        self._is_recovered = False
        while not self._is_recovered:
            with suppress(HalfLearnedError):
                self._recover()

    def _recover(self) -> None:
        with self._changed:
            self._status = None
        self._opened.close()
        reference = self._reference()  # First, so that its loading is no peak of memory.
        snapshot = require_newest(self._store)
        require_same_journal(snapshot.loop_state.log, self._log.identity())
        warm_learning(snapshot.learner)
        self._unreported = []
        self._damaged = snapshot.passed_over
        self.applier = JournalApplier(
            snapshot.learner, snapshot.loop_state, self._store, self._log, reference, self._settings
        )
        self.snapshot_writer = self._opened.enter_context(
            closing(SnapshotWriter(self._settings, self._log, self._store, snapshot))
        )
        self._reader = self._opened.enter_context(
            closing(JournalReader(self._log, snapshot.loop_state.cursor))
        )
        # Twice, since another parameter server may have gone on publishing meanwhile.
        for _ in range(2):
            self._apply(self._reader.read_to(journal_end(self._log)))
        self._threshold.begin(self.applier.served)
        with self._changed:
            self._publish([])
        self._is_recovered = True

    def step(self, wait_s: float = 0.0) -> None:
        """Learn what the journal has gained, and publish it."""
        if not self._is_recovered:
            self.recover()
        loop_state, writer = self.applier.loop_state, self.snapshot_writer
        if self._diverged_at is not None and not self._restore_asked and self._duty == "active":
            self._ask_restore()
        served = loop_state.guard.trusted if self._holding else writer.newest
        self._threshold.follow(self._store, served.name)
        entries = self._reader.poll(wait_s)
        with self._changed:
            try:
                self._publish(self._apply(entries))
            except HalfLearnedError:
                self._status, self._is_recovered = None, False
        if not self._is_recovered:
            self.recover()
            return
        self._report_unlearned()  # Before a snapshot, after which no replay would find them again.
        with self._changed:
            self._reported_offset = self._published_offset
            self._changed.notify_all()
            if self._duty != "active":
                writer.is_outdated = True
            elif self._diverged_at is None and writer.is_due(loop_state):
                self._save(passing=not writer.is_scheduled(loop_state))
        self.guard_actions.report(loop_state)
        if not writer.is_outdated and self._diverged_at is None:
            self.guard_actions.act(self.applier, writer.newest)
        if time.monotonic() - self._heard_s > _SILENCE_S:
            require_same_journal(loop_state.log, self._log.identity())

    def drain(self) -> None:
        deadline = time.monotonic() + _DRAIN_S
        with suppress(LogUnavailableError):
            end = journal_end(self._log)
            while self._reader.cursor.offset < end and time.monotonic() < deadline:
                self.step(_POLL_S)
            self._report_unlearned()
        with suppress(StreamingBlsError):  # It has been logged, and the status has it.
            self.snapshot()

    def close(self) -> None:
        self.rebuilds.close()
        self._opened.close()
        self._log.close()

    def status(self) -> ParameterServerStatus | None:
        """None while recovering."""
        if self._status is None:
            return None
        newest = self.snapshot_writer.newest
        return replace(
            self._status,
            lag_s=max(0.0, time.time() - self._applied_s),
            snapshot=newest.name,
            snapshot_time_s=newest.time_s,
            unsaved_events=max(0, self._status.counts.received - newest.received),
            snapshot_error=self.snapshot_writer.error,
            snapshot_failures=self.snapshot_writer.failures,
        )

    def health(self) -> Health:
        if self._retry.fault is None and self._status and self.snapshot_writer.error:
            fault = (
                f"snapshots cannot be written ({self.snapshot_writer.error}). Learning goes on, "
                "and the log grows until the store has room and may be written to"
            )
            return Health(fault, warnings=self._log.warnings, works=True)
        if self._retry.fault is None and self.rebuilds.error:
            fault = f"the model is not yet rebuilt after `forget` ({self.rebuilds.error})"
            return Health(fault, warnings=self._log.warnings, works=True)
        return Health(self._retry.fault, warnings=self._log.warnings)

    def update_for(self, held: Holdings, wait_s: float) -> Update | None:
        """What a prediction server lacks, as soon as it lacks anything."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._is_ahead_of(held), wait_s):
                return None
            learner, loop_state = self.applier.served, self.applier.loop_state
            version = loop_state.policy_version
            deltas = [] if held.version == version else self._history.since(held.version)
            if held.holding != self._holding:
                deltas = None
            return Update(
                version,
                base=None if deltas is None else held.version,
                spec=learner.spec,
                tensors=[learner.state.whole_policy()]
                if deltas is None
                else [delta.tensors for delta in deltas],
                counts=loop_state.counts,
                feedback_times_ms=[at for delta in deltas or () for at in delta.feedback_times_ms],
                trusted=self._trusted_for(held),
                duty=self._duty,
                holding=self._holding,
                threshold=self._threshold.value,
            )

    def wait_applied(self, offset: int, wait_s: float) -> bool:
        """Whether the published policy and the rejected topic reflect the record at `offset`."""
        with self._changed:
            return self._changed.wait_for(lambda: self._reported_offset > offset, wait_s)

    def forgetting(self, names: list[str]) -> dict[str, Forgetting] | None:
        """None while recovering."""
        if self._status is None:
            return None
        gates = self.applier.loop_state.gate, self.snapshot_writer.keeper.obeyed
        progress, lifetime_s = self.rebuilds.forgetting, self._settings.text_lifetime
        return {it: progress(it, *gates, lifetime_s) for it in names if it in gates[0].forgotten}

    def snapshot(self) -> str:
        """Write a snapshot now, and give its name."""
        with self._changed:
            if self._duty != "active":
                raise StreamingBlsError("a standby takes no snapshot; ask the active deployment")
            writing = None if self._status is None else self._save()
        if writing is None:
            raise StreamingBlsError("no snapshot can be taken while the learner is recovering")
        return writing.result()

    def _apply(self, entries: Iterable[Entry]) -> list[int]:
        """Gives the log times of a sample of the feedback."""
        times_ms: list[int] = []
        for entry, ahead in self._encoded_ahead(entries):
            try:
                unlearned = self.applier.apply(entry, ahead, singly=entry.offset in self._singly)
            except HalfLearnedError:
                logger.exception("an event raised an error; recovering, to learn the others")
                first = min(entry.offset, self._singly.start if self._singly else entry.offset)
                self._singly = range(first, entry.offset + _WARY_ENTRIES)
                raise
            self._unreported += [
                encode_rejection(reason, message, joined.id, joined.source, joined.feedback)
                for joined, reason, message in unlearned
            ]
            self.snapshot_writer.need(self.applier.loop_state.guard.needed)
            self._applied_s, self._heard_s = entry.time_ms / 1000, time.monotonic()
            if self._status is not None and isinstance(entry.body, Batch):
                sample = entry.body.joined[:: len(entry.body.joined) // _SAMPLED_TIMES + 1]
                times_ms += [joined.judged_ms for joined in sample if not joined.silent]
        self.applier.loop_state.cursor = self._reader.cursor
        self.snapshot_writer.pinned = self.applier.loop_state.pinned
        return times_ms

    def _encoded_ahead(
        self, entries: Iterable[Entry]
    ) -> Iterator[tuple[Entry, EncodingAhead | None]]:
        unread = iter(entries)
        while some := [*islice(unread, _ENTRIES_AHEAD if self._workers else 1)]:
            learner = self.applier.learner
            if self._workers and learner.encoder and learner.encoder.is_slow:
                ahead = EncodingAhead(self._workers, learner, some)
                yield from zip(ahead, repeat(ahead))
            else:
                yield from zip(some, repeat(None))

    def _report_unlearned(self) -> None:
        if self._unreported and self._duty == "active":
            self._log.append("rejected", self._unreported)
        self._unreported = []

    def _publish(self, feedback_times_ms: list[int]) -> None:
        learner, loop_state = self.applier.learner, self.applier.loop_state
        self._duty = "active" if self._owner.holds(loop_state.cursor) else "standby"
        self.rebuilds.observe(loop_state, is_active=self._duty == "active")
        if self._diverged_at == loop_state.restored_version:
            return
        self._diverged_at, self._restore_asked = None, False
        base = -1 if self._status is None else self._status.policy_version
        served = self.applier.served
        if loop_state.policy_version != base:
            delta = learner.state.take_delta()
            if not all_finite(delta):
                self._diverged_at = loop_state.restored_version
                return
            self._history.add(base, delta if served is learner else {}, feedback_times_ms)
        if served is not self._served or base < loop_state.restored_version:
            self._history = DeltaHistory()
        self._served, self._holding = served, served is not learner
        self._published_offset = loop_state.cursor.offset
        self._status = ParameterServerStatus(
            policy_version=loop_state.policy_version,
            counts=loop_state.counts,
            statistics=copy.deepcopy(loop_state.statistics),
            curve=loop_state.curve,
            guard=loop_state.guard.status(self._settings),
            gain=loop_state.gain.status,
            checks=loop_state.checks,
            threshold=self._threshold.status,
            paused=loop_state.gate.paused_ms is not None,
            standby=self._duty != "active",
            distrusted_reviewers=loop_state.judge.reviewers.distrusted(),
            pinned=loop_state.pinned,
            lost_records=loop_state.lost_records,
            damaged_snapshots=self._damaged,
        )
        self._changed.notify_all()

    def _is_ahead_of(self, held: Holdings) -> bool:
        if self._status is None or self._diverged_at is not None:
            return False
        version, counts = self._status.policy_version, self._status.counts
        if held.version != version or held.counts is None:
            return held.version <= version
        counted = counts != held.counts and counts.received >= held.counts.received
        now = self._duty, self._holding, self._threshold.value
        has_changed = (held.duty, held.holding, held.threshold) != now
        return counted or has_changed or self._lacks_trusted(held)

    def _lacks_trusted(self, held: Holdings) -> bool:
        """A prediction server needs it once the control group has begun."""
        settings, kept = self._settings, self.applier.trusted.kept
        learned = self.applier.loop_state.counts.learned
        has_begun = settings.share > 0 and learned >= settings.control_after
        return has_begun and kept is not None and kept.version != held.trusted_version

    def _trusted_for(self, held: Holdings) -> WholePolicy | None:
        kept, learner = self.applier.trusted.kept, self.applier.trusted.learner
        if kept is None or learner is None or not self._lacks_trusted(held):
            return None
        return WholePolicy(kept.version, learner.spec, learner.state.whole_policy())

    def _save(self, *, passing: bool = False) -> Future[str] | None:
        learner, loop_state = self.applier.learner, self.applier.loop_state
        if self._diverged_at is None and (
            writing := self.snapshot_writer.save(learner, loop_state, passing=passing)
        ):
            return writing
        self._diverged_at = loop_state.restored_version
        return None

    def _ask_restore(self) -> None:
        """Roll back through the journal, so that every replay does so at the same place."""
        writer = self.snapshot_writer
        try:
            name = (self._store.entries()[-1] if writer.is_outdated else writer.newest).name
            model = self._store.keep_for_restore(self._store.load(name).learner, place_of(name))
        except FileError as error:
            logger.error("weights are not finite, and the rollback must wait: %s", error)
            return
        restore = Restore(f"divergence-{self._diverged_at}", model, "divergence")
        self._log.append("journal", [encode_record(restore)])
        self._restore_asked = True
        logger.error("WEIGHTS NOT FINITE: none was published; rolling back to snapshot %s", name)

    def _reference(self) -> Learning | None:
        try:
            return build_learner(*load_policy(self._store, FIRST_SNAPSHOT))
        except FileError as error:
            logger.error("the learning curve stops here, for want of the first model: %s", error)
            return None
