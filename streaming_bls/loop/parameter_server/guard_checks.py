"""The guard's slower checks: output rates, and scores on a holdout.

They are not part of a replay. What they find goes into the journal, and the guard follows that.
"""

import logging
import uuid
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from streaming_bls.editing import with_names
from streaming_bls.errors import StreamingBlsError
from streaming_bls.events.example import Example
from streaming_bls.learners import build_learner
from streaming_bls.loop.log.records import Finding
from streaming_bls.loop.parameter_server.output_rates import ALL_SPANS, OutputRates
from streaming_bls.loop.state.guard import Guard
from streaming_bls.loop.state.loop_state import load_policy
from streaming_bls.loop.state.signs import Answered
from streaming_bls.scores import Tally
from streaming_bls.settings.guard import GuardSettings
from streaming_bls.spec import Spec
from streaming_bls.storage.snapshots import SnapshotStore
from streaming_bls.tasks.base import Task

logger = logging.getLogger(__name__)


class RateCheck:
    def __init__(self) -> None:
        self._rates: OutputRates | None = None
        self._about: object = None
        self._said: bool | None = None

    def check(self, events: Sequence[Answered], guard: Guard, task: Task) -> Finding | None:
        if not events or not task.labels_words:
            return None
        if self._rates is None or (guard.since, task.spec.labels) != self._about:
            self._rates, self._said = OutputRates(task), None
            self._about = guard.since, task.spec.labels
        self._rates.observe(events)
        is_standing = "rates" in guard.alarms
        fallen = self._rates.fallen(is_standing=is_standing)
        # After a restart the sums are empty, and say nothing for a standing alarm's end.
        may_lift = self._said or self._rates.is_informed
        if bool(fallen) in (is_standing, self._said) or not (fallen or may_lift):
            return None
        self._said = bool(fallen)
        if fallen:
            logger.error("the live policy has all but stopped giving %r", fallen)
        # One label may rightly become rare when the traffic changes.
        holds = ALL_SPANS in fallen
        return Finding(uuid.uuid4().hex, "rates", bool(fallen), guard.since, holds=holds)


class HoldoutCheck:
    """Scores each new snapshot in a thread, so that learning goes on meanwhile."""

    def __init__(
        self, settings: GuardSettings, store: SnapshotStore, examples: Sequence[Example]
    ) -> None:
        self._settings, self._store, self._examples = settings, store, examples
        self._thread = ThreadPoolExecutor(1, "holdout")
        self._scoring: Future[Finding] | None = None
        self._asked = self._passed = ""
        self._trusted_score: tuple[str, float] = ("", 0.0)

    def has_passed(self, snapshot: str) -> bool:
        return not self._examples or snapshot == self._passed

    def check(self, snapshot: str, guard: Guard, task: Task) -> Finding | None:
        if self._scoring is None:
            if self._examples and snapshot != self._asked:
                self._asked = snapshot
                self._scoring = self._thread.submit(
                    self._compare, snapshot, guard.trusted.name, guard.since, task.spec
                )
            return None
        if not self._scoring.done():
            return None
        scoring, self._scoring = self._scoring, None
        try:
            finding = scoring.result()
        except StreamingBlsError as error:
            logger.error("snapshot %s was not scored, so is not trusted: %s", self._asked, error)
            return None
        self._passed = "" if finding.stands else self._asked
        return finding

    def _compare(self, snapshot: str, trusted: str, since: int, spec: Spec) -> Finding:
        if self._trusted_score[0] != trusted:
            self._trusted_score = trusted, self._score(trusted, spec)
        known = self._trusted_score[1]
        scores = {
            "snapshot": known if snapshot == trusted else self._score(snapshot, spec),
            "trusted": known,
        }
        worse = scores["snapshot"] < known - 100 * self._settings.guard_tolerance
        return Finding(uuid.uuid4().hex, "holdout", worse, since, scores)

    def _score(self, snapshot: str, spec: Spec) -> float:
        """The snapshot and the holdout may each be older than a rename."""
        policy = build_learner(*load_policy(self._store, snapshot))
        policy = with_names(policy, spec.renamed)
        tally = Tally(policy.task.metric)
        examples = [*map(policy.task.renaming.example, self._examples)]
        outputs = policy.exploit_all([example.input for example in examples])
        for example, output in zip(examples, outputs, strict=True):
            tally.add(example, output)
        return float(tally.score)
