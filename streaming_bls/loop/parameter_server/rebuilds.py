"""Rebuilding the model beside the loop, one job at a time, and journalling what comes of it.

A retrain lives only while someone follows it, so one whose command is killed changes nothing. The
rebuild that `forget` owes is begun again until it is done.
"""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial

from streaming_bls.errors import StreamingBlsError
from streaming_bls.events.replies import Forgetting, Retraining
from streaming_bls.loop.log.event_log import EventLog
from streaming_bls.loop.log.records import encode_record
from streaming_bls.loop.protocol import Rebuilder, Rebuilt, RetrainOrder
from streaming_bls.loop.state.gate import Gate
from streaming_bls.loop.state.loop_state import LoopState
from streaming_bls.progress import Report

FOLLOWED_WITHIN_S = 20.0
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 1.0, 300.0  # Before a rebuild that failed is tried again.
_APPLIED_WITHIN_S = 600.0
_DELETING = "Deleting the models that learned from them"
_HOLDING = "the guard is holding; end that with `resume` or `resume --discard`"
logger = logging.getLogger(__name__)


def no_rebuilder(order: RetrainOrder | None, report: Report) -> Rebuilt:
    raise StreamingBlsError("this parameter server was given nothing to rebuild a model with")


class Rebuilds:
    """Any thread may call it. `wait_applied` is the parameter server's."""

    def __init__(
        self, log: EventLog, rebuilder: Rebuilder, wait_applied: Callable[[int, float], bool]
    ) -> None:
        self._log, self._rebuilder, self._wait_applied = log, rebuilder, wait_applied
        self._lock, self._followed = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None
        self._obstacle: str | None = "the parameter server is recovering"
        self._is_owed, self._replaced_by = False, ""
        self._retraining: Retraining | None = None
        self._cancelled, self._followed_s = "", 0.0
        self._pause_s, self._next_try_s = _FIRST_PAUSE_S, 0.0
        self._stage = "Starting", 0, 0  # Of the rebuild that is owed.
        self.error: str | None = None  # Why that last failed.

    def observe(self, loop_state: LoopState, *, is_active: bool) -> None:
        """Call this whenever the loop state has moved, before anyone hears that it has."""
        holding = None if loop_state.guard.hold is None else _HOLDING
        self._obstacle = holding if is_active else "this deployment is a standby"
        self._is_owed, self._replaced_by = bool(loop_state.gate.owed), loop_state.gate.replaced[1]
        if not self._is_owed:
            self._stage, self.error = ("Starting", 0, 0), None
        elif self._obstacle is not None:
            self._stage = f"Waiting: {self._obstacle}", 0, 0
        elif time.monotonic() >= self._next_try_s:
            with self._lock:
                self._begin(self._forget)

    def retrain(self, order: RetrainOrder) -> Retraining:
        with self._lock:
            if self._retraining is None or self._retraining.id != order.id:
                self._check_retrain()
                earlier, self._retraining = self._retraining, Retraining(order.id)
                self._followed_s = time.monotonic()
                if not self._begin(partial(self._retrain, order)):
                    self._retraining = earlier
                    raise StreamingBlsError("another retrain is running; this one changed nothing")
            return self._retraining

    def follow(self, retrain_id: str, cancel: bool = False) -> Retraining:
        if (known := self._retraining) is None or known.id != retrain_id:
            if self._replaced_by == retrain_id:
                return Retraining(retrain_id, "replaced")
            message = "the parameter server knows of no such retrain, and may have restarted"
            return Retraining(retrain_id, "failed", message=message)
        self._cancelled = retrain_id if cancel else self._cancelled
        self._followed_s = time.monotonic()
        self._followed.set()
        return known

    def forgetting(self, name: str, gate: Gate, obeyed: Gate, lifetime_s: float) -> Forgetting:
        """How far it is with a name that `gate` forgets. The store has caught up with `obeyed`."""
        erasure = gate.forgotten[name]
        gone_by = erasure.time_ms / 1000 + lifetime_s
        if erasure.examples is None:
            return Forgetting(False, 0, None, gone_by, *self._stage, self.error)
        since = None if erasure.reach_ms is None else erasure.reach_ms / 1000
        is_done = obeyed.forgotten.get(name) == erasure
        stage, imported = "" if is_done else _DELETING, erasure.is_imported
        return Forgetting(is_done, erasure.examples, since, gone_by, stage, imported=imported)

    def close(self) -> None:
        self._obstacle = "the loop is stopping"

    def _begin(self, job: Callable[[], None]) -> bool:
        if is_free := self._thread is None or not self._thread.is_alive():
            self._thread = threading.Thread(target=job, name="rebuild", daemon=True)
            self._thread.start()
        return is_free

    def _forget(self) -> None:
        def report(stage: str, done: int, total: int) -> None:
            self._check()
            self._stage = stage, done, total

        try:
            self._commit(self._rebuilder(None, report))
            self._pause_s, self.error = _FIRST_PAUSE_S, None
        except Exception as error:  # A task's own error, or the cluster's.
            logger.exception("the model was not rebuilt after `forget`; it will be tried again")
            self.error, self._next_try_s = str(error), time.monotonic() + self._pause_s
            self._pause_s = min(2 * self._pause_s, _LONGEST_PAUSE_S)

    def _retrain(self, order: RetrainOrder) -> None:
        def report(stage: str, done: int, total: int) -> None:
            self._check_retrain()
            if self._cancelled == order.id:
                raise StreamingBlsError("it was cancelled")
            if time.monotonic() - self._followed_s > FOLLOWED_WITHIN_S:
                raise StreamingBlsError("the command that began it has gone")
            self._retraining = Retraining(order.id, stage=stage, done=done, total=total)

        try:
            rebuilt = self._rebuilder(order, report)
            assert rebuilt.retraining is not None
            if rebuilt.records:
                self._followed.clear()
                self._followed.wait(FOLLOWED_WITHIN_S)
                report("Putting the model into service", 0, 0)
                self._commit(rebuilt)
                if self._replaced_by != order.id:
                    raise StreamingBlsError("another model was put into service meanwhile")
            self._retraining = rebuilt.retraining
        except Exception as error:  # As above.
            is_a_bug = not isinstance(error, StreamingBlsError)
            logger.warning("a retrain changed nothing: %s", error, exc_info=is_a_bug)
            self._retraining = Retraining(order.id, "failed", message=str(error))

    def _commit(self, rebuilt: Rebuilt) -> None:
        self._check()
        last = self._log.append("journal", [*map(encode_record, rebuilt.records)])
        self._wait_applied(last.offset, _APPLIED_WITHIN_S)

    def _check(self) -> None:
        if self._obstacle is not None:
            raise StreamingBlsError(self._obstacle)

    def _check_retrain(self) -> None:
        self._check()
        if self._is_owed:
            raise StreamingBlsError("the model is being rebuilt after `forget`, which comes first")
