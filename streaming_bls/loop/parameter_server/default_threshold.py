"""The threshold of requests that bring none: a fixed one, or the one that a target needs.

It is no part of the journal. Each decision logs the threshold that it was made under.
"""

import logging
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from streaming_bls.errors import StreamingBlsError
from streaming_bls.events.example import Example
from streaming_bls.events.replies import Coverage, ThresholdStatus
from streaming_bls.learners import build_learner
from streaming_bls.loop.state.loop_state import load_policy
from streaming_bls.protocols import Predicting
from streaming_bls.recall import RecallCurve, shortfall
from streaming_bls.settings.thresholds import Thresholding
from streaming_bls.storage.snapshots import SnapshotStore

logger = logging.getLogger(__name__)


class DefaultThreshold:
    """After the first, each is picked in a thread, so that learning goes on meanwhile."""

    def __init__(self, settings: Thresholding, holdout: Sequence[Example] = ()) -> None:
        self._target, self._holdout = settings.target_recall, holdout
        self.status = None if settings.threshold is None else ThresholdStatus(settings.threshold)
        self._thread = ThreadPoolExecutor(1, "threshold")
        self._picking: Future[Coverage] | None = None
        self._asked = ""

    @property
    def value(self) -> float | None:
        return None if self.status is None else self.status.value

    def begin(self, served: Predicting) -> None:
        """Nothing may be served before there is one."""
        if self._target is not None and self.status is None:
            self._take(self._pick(served))

    def follow(self, store: SnapshotStore, snapshot: str) -> None:
        """`snapshot` is the newest of the policy that is served."""
        if self._picking is not None and self._picking.done():
            picked, self._picking = self._picking, None
            try:
                self._take(picked.result())
            except StreamingBlsError as error:
                logger.error("the threshold stays, as %s was not scored: %s", self._asked, error)
        if self._target is not None and self._picking is None and snapshot != self._asked:
            self._asked = snapshot
            self._picking = self._thread.submit(
                lambda: self._pick(build_learner(*load_policy(store, snapshot)))
            )

    def _pick(self, policy: Predicting) -> Coverage:
        return RecallCurve(policy, self._holdout).nearest_to(self._target or 1)

    def _take(self, best: Coverage) -> None:
        note = shortfall(best, self._target or 1)
        if note and not (self.status and self.status.note):
            logger.error("on the holdout, %s", note)
        self.status = ThresholdStatus(
            best.threshold, self._target, best.recall, best.precision, note
        )
