"""The guard's actions: running its slower checks, and journalling what it orders."""

import logging
from collections.abc import Sequence

from streaming_bls.events.example import Example
from streaming_bls.events.replies import Alarm
from streaming_bls.loop.log.event_log import EventLog
from streaming_bls.loop.log.records import Body, Nominate, Restore, encode_record
from streaming_bls.loop.parameter_server.guard_checks import HoldoutCheck, RateCheck
from streaming_bls.loop.parameter_server.journal_applier import JournalApplier
from streaming_bls.loop.parameter_server.snapshot_writer import Saved
from streaming_bls.loop.state.guard import Order
from streaming_bls.loop.state.loop_state import LoopState
from streaming_bls.settings.guard import GuardSettings
from streaming_bls.storage.snapshots import SnapshotStore

_WARNINGS: dict[Alarm, str] = {
    "worse": "the live policy is worse than the trusted one",
    "shift": "the feedback has turned against the trusted policy: a bug, or a change of meaning",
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
        self._settings, self._log = settings, log
        self._given: str | None = None
        self._reported: list[Alarm] = []
        self._was_holding = False
        self._rates, self._holdout = RateCheck(), HoldoutCheck(settings, store, holdout)

    def report(self, loop_state: LoopState) -> None:
        guard = loop_state.guard
        for alarm in guard.alarms:
            if alarm not in self._reported:
                logger.error("GUARD ALARM: %s", _WARNINGS[alarm])
        if guard.hold is not None and not self._was_holding:
            logger.error("GUARD HOLDING: the trusted version %d is served", guard.trusted.version)
        elif guard.hold is None and self._was_holding:
            logger.warning("the guard's hold is over, and the live policy is served")
        self._reported, self._was_holding = list(guard.alarms), guard.hold is not None

    def act(self, applier: JournalApplier, newest: Saved) -> None:
        """Call this whenever the loop state has moved, but not in a standby."""
        loop_state, events, applier.latest = applier.loop_state, applier.latest, []
        records: list[Body | None] = [
            self._holdout.check(newest.name, loop_state.guard, applier.learner.task),
            self._rates.check(events, loop_state.guard, applier.learner.task),
        ]
        order = self._record(loop_state.guard.order(self._settings), loop_state, newest)
        if order is not None and order.id != self._given:
            records.append(order)
        if encoded := [encode_record(each) for each in records if each is not None]:
            self._log.append("journal", encoded)
        self._given = None if order is None else order.id

    def _record(
        self, order: Order | None, loop_state: LoopState, newest: Saved
    ) -> Restore | Nominate | None:
        """None if the order has to wait."""
        guard, commanded = loop_state.guard, loop_state.gate.commanded
        match order:
            case Order("restart", name):
                return Restore(f"{name}-{commanded}", guard.trusted.name, "guard", True, commanded)
            case Order("nominate", name) if newest.policy_version > guard.trial.since:
                if guard.trial.is_waived or self._holdout.has_passed(newest.name):
                    return Nominate(name, newest.name, newest.policy_version)
        return None
