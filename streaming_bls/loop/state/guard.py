"""The guard: which policy is trusted, and whether to serve that one in place of the live one.

It has no clock and no chance, and changes no weight. What it wants done, `GuardActions` appends to
the journal. A hold goes like this:

1. An alarm is raised. The trusted policy is served, and the live one learns out of sight.
2. If the feedback was at fault and is normal again, or the live policy stays worse, the live one
   is restarted from the trusted one.
3. Once it has learned for a while with no alarm, it is served.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from msgspec import Struct, field

from streaming_bls.events.judgement import UNJUDGED, Judgement
from streaming_bls.events.replies import Alarm, GuardStatus
from streaming_bls.loop.log.records import Body, Finding, Nominate, Restore, Resume, Retune
from streaming_bls.loop.state.sequential_tests import WorseTest
from streaming_bls.loop.state.signs import Answered, read_signs
from streaming_bls.loop.state.watches import FallingRatings, Naming, Placement, Regressions, Watch
from streaming_bls.settings.guard import GuardSettings
from streaming_bls.storage.snapshots import FIRST_SNAPSHOT
from streaming_bls.tasks.base import Task

_SUSPICIOUS_WEALTH = 2.0
_CALM_EVIDENCE = 0.05
_PROBATION_EVENTS = 100
_LONG_PROBATION_EVENTS = 300  # For a live policy that went wrong on feedback that looked sound.
_PATIENCE_EVENTS, _MOST_DOUBLINGS = 100, 4
_FIRST_IMITATED, _IMITATED_GROWTH = 500, 1.5
_CANDIDATE_GROWTH = 1 / 8  # The guard asks for a snapshot when the loop's life has grown so much.


class Kept(NamedTuple):
    """A model in the snapshot store, and the policy version that it was."""

    name: str
    version: int


class Order(NamedTuple):
    """What the guard wants in the journal. Every parameter server gives it the same id."""

    action: Literal["restart", "nominate"]
    id: str


class GuardTrial(Struct):
    """The time in which a fault that `candidate` has learned from would show."""

    since: int = 0  # The policy version that a candidate must be newer than.
    candidate: Kept | None = None
    events: int = 0
    is_waived: bool = False  # An operator has vouched for the live policy, or it only imitated.


class Hold(Struct):
    events: int = 0  # Since the last alarm or restart.
    restarts: int = 0
    probation: int = _LONG_PROBATION_EVENTS
    is_poisoned: bool = False  # The live policy has learned from feedback that raised an alarm.
    is_discarded: bool = False  # An operator has ended it, and the restart is yet to come.


class Guard(Struct):
    """Part of `LoopState`. A `version` argument is the loop's policy version at that moment."""

    trusted: Kept = Kept(FIRST_SNAPSHOT, 0)
    since: int = 0  # Older decisions came from policies that the tests are no longer about.
    trial: GuardTrial = field(default_factory=GuardTrial)
    hold: Hold | None = None
    placement: Placement = field(default_factory=Placement)
    naming: Naming = field(default_factory=Naming)
    ratings: FallingRatings = field(default_factory=FallingRatings)
    regressions: Regressions = field(default_factory=Regressions)
    worse: WorseTest = field(default_factory=WorseTest)
    alarms: list[Alarm] = []  # Those that stand.
    events: int = 0  # Counts over the loop's life, like the four below.
    nominated_at: int = 0
    raised: dict[Alarm, int] = {}
    comparisons: int = 0
    rollbacks: int = 0
    holdout: dict[str, float] = {}
    imitated_when_trusted: int = 0

    @property
    def needed(self) -> list[str]:
        """The models that pruning must spare."""
        return [each.name for each in (self.trusted, self.trial.candidate) if each is not None]

    def wants_snapshot(self, settings: GuardSettings, learned: int) -> bool:
        """Whether the next candidate should not wait for a snapshot to fall due.

        A loop so busy that the guard sees only a sample of what is `learned` asks less often.
        """
        gap = max(settings.guard_trial, _CANDIDATE_GROWTH * self.events, learned - self.events)
        is_due = self.events >= self.nominated_at + gap or self.trial.is_waived
        return is_due and self._seeks_candidate

    def observe(
        self, task: Task, events: Sequence[Answered], version: int, settings: GuardSettings
    ) -> None:
        """Take the events of a batch that is about to be learned."""
        for event in events:
            self._watch(task, event, settings)
            self._review(version, settings)
        self._end_trial(settings)

    def note_imitation(self, imitated: int, settings: GuardSettings) -> None:
        """Until there is feedback enough for a trial, trust follows imitation without one. A hold
        would otherwise serve a blank understudy, and drop all that it had learned."""
        is_due = imitated >= max(_FIRST_IMITATED, _IMITATED_GROWTH * self.imitated_when_trusted)
        is_calm = max(self._evidence(settings).values()) <= _CALM_EVIDENCE
        if is_due and is_calm and self.events < settings.guard_trial and self._seeks_candidate:
            self.trial.is_waived, self.imitated_when_trusted = True, imitated

    def compare(self, judgements: Sequence[Judgement], settings: GuardSettings) -> None:
        """Set the losses of the live policy against those of the control group."""
        for judgement in judgements if settings.share and self.hold is None else ():
            decision = judgement.decision
            explored = decision.output.explored or decision.own is not None
            if explored or decision.policy_version < self.since:
                continue
            if (loss := _loss(judgement)) is not None:
                self.comparisons += self.worse.add(loss, decision.control, settings.guard_tolerance)

    def follow(self, body: Body, version: int, settings: GuardSettings) -> None:
        """Take a record of the journal that has just been applied."""
        match body:
            case Nominate() if self._seeks_candidate and body.id == self._nomination().id:
                self.nominated_at, kept = self.events, Kept(body.snapshot, body.version)
                if self.trial.is_waived:
                    self.trusted, self.trial = kept, GuardTrial(version)
                else:
                    self.trial = GuardTrial(body.version, kept)
            case Finding(alarm=alarm) if body.since == self.since:
                self.holdout = body.scores or self.holdout
                self._set(alarm, body.stands, version, settings.guard_hold and body.holds)
            case Restore(model=model, cause=cause):
                self._begin_afresh(version)
                self.rollbacks += cause == "guard"
                if cause in ("rollback", "import", "forget"):
                    self.trusted = Kept(model, version)
                if cause == "import":  # What is usual was measured with another model.
                    self.placement, self.naming = Placement(), Naming()
                    self.ratings, self.alarms = FallingRatings(), []
                self._note_restart(cause)
            case Retune() if self.hold is not None:
                self.hold.restarts = 0
            case Resume(discard=discard) if self.hold is not None or self.alarms:
                for watch in self._feedback_watches:
                    watch.dismiss() if discard else watch.accept()
                self._begin_afresh(version)
                self.alarms, self.trial.is_waived = [], not discard
                self.trial.since -= not discard  # The live policy as it is may be the candidate.
                self.hold = Hold(is_discarded=True) if discard and self.hold else None

    def order(self, settings: GuardSettings) -> Order | None:
        if (hold := self.hold) is None:
            is_due = self.events >= self.nominated_at + settings.guard_trial or self.trial.is_waived
            return self._nomination() if is_due and self._seeks_candidate else None
        patience = _PATIENCE_EVENTS * 2 ** min(hold.restarts, _MOST_DOUBLINGS)
        is_hopeless = hold.is_poisoned or (self.alarms and hold.events >= patience)
        if hold.is_discarded or (is_hopeless and "shift" not in self.alarms):
            return Order("restart", f"guard-rollback-{self.rollbacks}")
        return None

    def status(self, settings: GuardSettings) -> GuardStatus:
        candidate = self.trial.candidate
        return GuardStatus(
            alarms=sorted(self.alarms),
            evidence=self._evidence(settings),
            raised={kind: self.raised.get(kind, 0) for kind in get_args(Alarm)},
            trusted_version=self.trusted.version,
            candidate_version=None if candidate is None else candidate.version,
            comparisons=self.comparisons,
            rollbacks=self.rollbacks,
            holdout=self.holdout,
            holding=self.hold is not None,
        )

    @property
    def _feedback_watches(self) -> tuple[Watch, ...]:
        return self.placement, self.naming, self.ratings

    @property
    def _seeks_candidate(self) -> bool:
        return not (self.alarms or self.hold or self.trial.candidate)

    def _watch(self, task: Task, event: Answered, settings: GuardSettings) -> None:
        judgement = event.judgement
        if judgement.is_rating and judgement.loss is not None:
            self.ratings.add(judgement.loss, settings.guard_shift)
        else:
            self.ratings.weigh(0)
        if (signs := read_signs(task, event)) is not None:
            self.placement.add(signs)
            self.naming.add(signs)
            self.regressions.add(signs)
        self.events, self.trial.events = self.events + 1, self.trial.events + 1

    def _evidence(self, settings: GuardSettings) -> dict[Alarm, float]:
        by_control = min(math.log(max(self.worse.wealth, 1), 1 / settings.guard_alpha), 1.0)
        return {
            "worse": max(self.regressions.evidence, by_control),
            "shift": max(watch.evidence for watch in self._feedback_watches),
        }

    def _review(self, version: int, settings: GuardSettings) -> None:
        evidence = self._evidence(settings)
        for alarm, amount in evidence.items():
            if amount >= 1 or amount <= _CALM_EVIDENCE:
                self._set(alarm, amount >= 1, version, settings.guard_hold)
        if (hold := self.hold) is not None:
            hold.events += 1
            is_sound = not (self.alarms or hold.is_poisoned or hold.is_discarded)
            is_proven = hold.events >= hold.probation and max(evidence.values()) <= _CALM_EVIDENCE
            if (is_sound and is_proven) or not settings.guard_hold:
                self.hold, self.since = None, version + 1

    def _end_trial(self, settings: GuardSettings) -> None:
        if self.trial.candidate and self.trial.events >= settings.guard_trial:
            watches = (*self._feedback_watches, self.regressions)
            is_calm = max(watch.evidence for watch in watches) <= _CALM_EVIDENCE
            if is_calm and self.worse.wealth < _SUSPICIOUS_WEALTH:
                self.trusted, self.trial = self.trial.candidate, GuardTrial(self.trial.since)
                self.placement.change_policy()

    def _set(self, alarm: Alarm, stands: bool, version: int, holds: bool) -> None:
        if stands == (alarm in self.alarms):
            return
        self.trial = GuardTrial(version + 1)  # No snapshot from before this is a candidate.
        if not stands:
            self.alarms.remove(alarm)
            for watch in self._feedback_watches if alarm == "shift" else ():
                watch.dismiss()
            return
        self.alarms.append(alarm)
        self.raised[alarm] = self.raised.get(alarm, 0) + 1
        if holds:
            self.hold = self.hold or Hold()
            self.hold.events = 0
            self.hold.is_poisoned |= alarm == "shift"

    def _note_restart(self, cause: str) -> None:
        """A hold outlasts an operator's model only while the feedback is still at fault."""
        if (hold := self.hold) is None or cause == "divergence":
            return  # That goes back only to the newest snapshot, which nobody trusts.
        is_shifted = "shift" in self.alarms
        if (hold.is_discarded or cause != "guard") and not is_shifted:
            self.hold = None
        else:
            probation = _PROBATION_EVENTS if hold.is_poisoned else _LONG_PROBATION_EVENTS
            self.hold = Hold(0, hold.restarts + 1, probation, is_poisoned=is_shifted)

    def _begin_afresh(self, version: int) -> None:
        """Compare the policies anew, with the decisions from `version` on."""
        self.since, self.trial = version, GuardTrial(version)
        self.worse, self.regressions = WorseTest(), Regressions()
        self.alarms = [alarm for alarm in self.alarms if alarm == "shift"]

    def _nomination(self) -> Order:
        return Order("nominate", f"guard-nominate-{self.trial.since}-{self.nominated_at}")


def _loss(judgement: Judgement) -> float | None:
    """Where only some tokens are judged, the share of those that are wrong."""
    judged = len(judgement.verdicts) - judgement.verdicts.count(UNJUDGED)
    return judgement.errors / judged if judged and judgement.loss is None else judgement.loss
