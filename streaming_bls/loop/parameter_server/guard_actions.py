"""The guard's actions: loading the policy that it trusts, and journalling what it orders."""

import logging
import time
from collections.abc import Sequence

from streaming_bls.errors import FileError
from streaming_bls.events.example import Example
from streaming_bls.events.replies import Alarm
from streaming_bls.loop.log.event_log import EventLog
from streaming_bls.loop.log.records import Body, Nominate, Pause, Restore, encode_record
from streaming_bls.loop.parameter_server.guard_checks import HoldoutCheck, RateCheck
from streaming_bls.loop.parameter_server.journal_applier import JournalApplier
from streaming_bls.loop.parameter_server.snapshot_writer import Saved
from streaming_bls.loop.protocol import Policy
from streaming_bls.loop.state.guard import Guard, Kept, Order
from streaming_bls.loop.state.loop_state import LoopState, load_policy
from streaming_bls.settings.guard import GuardSettings
from streaming_bls.storage.snapshots import SnapshotStore

_RETRY_S = 10.0
_WARNINGS: dict[Alarm, str] = {
    "worse": "the live policy is worse than the trusted one",
    "shift": "the trusted policy's loss has shifted: the feedback is broken, or the traffic is new",
    "rates": "the live policy has lost outputs that users had upheld in the trusted one",
    "holdout": "the newest snapshot scores under the trusted one on the holdout",
}
logger = logging.getLogger(__name__)


class GuardActions:
    """The parameter server's. A repeated order has the same id, and so counts once."""

    def __init__(
        self,
        settings: GuardSettings,
        log: EventLog,
        store: SnapshotStore,
        holdout: Sequence[Example] = (),
    ) -> None:
        self._settings, self._log, self._store = settings, log, store
        self.trusted: Policy | None = None  # For the control group, once that has begun.
        self._loaded: Kept | None = None
        self._given: Order | None = None
        self._reported: list[Alarm] = []
        self._next_try_s = 0.0
        self._rates, self._holdout = RateCheck(store), HoldoutCheck(settings, store, holdout)

    def check(self, applier: JournalApplier, newest: Saved) -> None:
        """Run the checks that need a second model, and journal what they find."""
        guard, events, applier.latest = applier.loop_state.guard, applier.latest, []
        findings = [self._holdout.check(newest.name, guard)]
        if self._settings.share and time.monotonic() >= self._next_try_s:
            try:
                findings.append(
                    self._rates.check(events, guard, applier.learner, applier.reference)
                )
            except FileError as error:
                self._retry_later(error)
        if records := [encode_record(finding) for finding in findings if finding]:
            self._log.append("journal", records)

    def attend(self, loop_state: LoopState, newest: Saved | None) -> None:
        """Call this whenever the loop state has moved. It may read and write whole models.

        A standby has no `newest` snapshot of its own, and gives no orders.
        """
        settings, guard = self._settings, loop_state.guard
        for alarm in guard.alarms:
            if alarm not in self._reported:
                logger.error("GUARD ALARM: %s", _WARNINGS[alarm])
        self._reported = list(guard.alarms)
        has_begun = settings.share and loop_state.counts.learned >= settings.control_after
        if not (has_begun or guard.alarms):
            return
        order = guard.order(settings, loop_state.gate.paused_ms is not None)
        try:
            is_new = order not in (None, self._given)
            if is_new and newest and (record := self._record(order, guard, newest)):
                self._log.append("journal", [encode_record(record)])
                self._given = order
            if has_begun and guard.trusted != self._loaded and time.monotonic() >= self._next_try_s:
                policy = Policy(
                    guard.trusted.version, *load_policy(self._store, guard.trusted.name)
                )
                self.trusted, self._loaded = policy, guard.trusted
        except FileError as error:
            self._retry_later(error)

    def _retry_later(self, error: FileError) -> None:
        logger.error("the guard cannot reach the trusted policy, and will retry: %s", error)
        self._next_try_s = time.monotonic() + _RETRY_S

    def _record(self, order: Order | None, guard: Guard, newest: Saved) -> Body | None:
        """None if the order has to wait."""
        match order:
            case Order("pause", order_id):
                logger.error("the guard is pausing learning; `resume` goes on")
                return Pause(order_id)
            case Order("rollback", order_id) if time.monotonic() >= self._next_try_s:
                model = self._store.keep_for_restore(self._store.read(guard.trusted.name))
                logger.error("the guard is rolling back to version %d", guard.trusted.version)
                return Restore(order_id, model, "guard")
            case Order("nominate", order_id) if newest.policy_version > guard.trial.since:
                if self._holdout.has_passed(newest.name):
                    return Nominate(order_id, newest.name, newest.policy_version)
        return None
