"""The guard's actions: loading the policy that it trusts, and journalling what it orders."""

import logging
import time

from streaming_bls.errors import FileError
from streaming_bls.events.replies import Alarm
from streaming_bls.loop.log.event_log import EventLog
from streaming_bls.loop.log.records import Body, Nominate, Pause, Restore, encode_record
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
}
logger = logging.getLogger(__name__)


class GuardActions:
    """The parameter server's. A repeated order has the same id, and so counts once."""

    def __init__(self, settings: GuardSettings, log: EventLog, store: SnapshotStore) -> None:
        self._settings, self._log, self._store = settings, log, store
        self.trusted: Policy | None = None  # For the control group, once that has begun.
        self._loaded: Kept | None = None
        self._given: Order | None = None
        self._reported: list[Alarm] = []
        self._next_try_s = 0.0

    def attend(self, loop_state: LoopState, newest: Saved | None) -> None:
        """Call this whenever the loop state has moved. It may read and write whole models.

        A standby has no `newest` snapshot of its own, and gives no orders.
        """
        settings, guard = self._settings, loop_state.guard
        if not settings.share or loop_state.counts.learned < settings.control_after:
            return
        for alarm in guard.alarms:
            if alarm not in self._reported:
                logger.error("GUARD ALARM: %s", _WARNINGS[alarm])
        self._reported = list(guard.alarms)
        order = guard.order(settings, loop_state.gate.paused_ms is not None)
        try:
            is_new = order not in (None, self._given)
            if is_new and newest and (record := self._record(order, guard, newest)):
                self._log.append("journal", [encode_record(record)])
                self._given = order
            if guard.trusted != self._loaded and time.monotonic() >= self._next_try_s:
                policy = Policy(
                    guard.trusted.version, *load_policy(self._store, guard.trusted.name)
                )
                self.trusted, self._loaded = policy, guard.trusted
        except FileError as error:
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
                return Nominate(order_id, newest.name, newest.policy_version)
        return None
