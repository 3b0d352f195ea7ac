"""The guard: which policy is trusted, and whether the live one or the feedback has gone wrong.

All of it follows from the journal, with no clock and no chance, and it changes no weight. What it
wants done, `GuardActions` appends to the journal.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from msgspec import Struct, field

from streaming_bls.events.decision import Decision
from streaming_bls.events.judgement import UNJUDGED, Judgement
from streaming_bls.events.replies import Alarm, GuardStatus
from streaming_bls.loop.log.journal import Entry
from streaming_bls.loop.log.records import Batch, Finding, Nominate, Restore, Resume
from streaming_bls.loop.state.sequential_tests import Mean, ShiftTest, WorseTest
from streaming_bls.settings.guard import GuardSettings
from streaming_bls.storage.snapshots import FIRST_SNAPSHOT

_SUSPICIOUS_WEALTH = 2.0  # A trial does not end in the midst of mounting evidence.


class Kept(NamedTuple):
    """A model in the snapshot store, and the policy version that it was."""

    name: str
    version: int


class Order(NamedTuple):
    """What the guard wants in the journal. Every parameter server gives it the same id."""

    action: Literal["pause", "rollback", "nominate"]
    id: str


class Trial(Struct):
    """The losses of both groups, on decisions from the policy version `since` onwards."""

    since: int = 0
    candidate: Kept | None = None
    live: Mean = field(default_factory=Mean)
    control: Mean = field(default_factory=Mean)


class Guard(Struct):
    """Part of `LoopState`. A `version` argument is the loop's policy version at that moment."""

    trusted: Kept = Kept(FIRST_SNAPSHOT, 0)
    since: int = 0  # Older decisions came from policies that the tests are no longer about.
    trial: Trial = field(default_factory=Trial)
    worse: WorseTest = field(default_factory=WorseTest)
    shift: ShiftTest = field(default_factory=ShiftTest)
    alarms: list[Alarm] = []  # Those that stand.
    halted: bool = False  # Learning is paused, and the ingestor has written a batch since.
    unproven: bool = False  # Whether anything was learned since the last rollback or import.
    raised: dict[Alarm, int] = {}  # Counts over the loop's life, like the next two.
    comparisons: int = 0
    rollbacks: int = 0
    holdout: dict[str, float] = {}

    @property
    def needed(self) -> list[str]:
        """The models that pruning must spare."""
        return [each.name for each in (self.trusted, self.trial.candidate) if each is not None]

    def observe(
        self, judgements: Sequence[Judgement], version: int, settings: GuardSettings
    ) -> None:
        """Take the losses of a batch that is about to be learned."""
        if not settings.share:
            return
        for judgement in judgements:
            decision = judgement.decision
            explored = decision.output.explored or decision.own is not None
            if explored or decision.policy_version < self.since:
                continue
            if (loss := _loss(judgement)) is not None:
                self._add(loss, decision, version, settings)

    def follow(self, entry: Entry, version: int, paused: bool) -> None:
        """Take an entry that has just been applied."""
        match entry.body:
            case Batch(joined=joined):
                self.halted, self.unproven = paused, self.unproven or bool(joined)
            case Nominate() as named if named.id == self._nomination().id and not self.alarms:
                self.trial = Trial(named.version, Kept(named.snapshot, named.version))
            case Finding(alarm=alarm) as found if found.since == self.since:
                self.holdout = found.scores or self.holdout
                if found.stands:
                    self._raise(alarm, version)
                elif alarm in self.alarms:
                    self.alarms.remove(alarm)
                    self.trial = Trial(version + 1)  # No snapshot from before this is a candidate.
            case Restore(model=model, cause=cause):
                self._restart(version)
                self.rollbacks += cause == "guard"
                self.unproven = cause == "divergence"
                if cause in ("rollback", "import"):
                    self.trusted = Kept(model, version)
                    # A standing alarm keeps the level that the feedback has yet to return to.
                    self.shift = self.shift if "shift" in self.alarms else ShiftTest()
            case Resume(discard=discard):
                self.halted = False
                if "shift" in self.alarms:
                    self.alarms.remove("shift")
                    # Whoever discards the feedback says that the old level was the true one.
                    self.shift = ShiftTest(self.shift.limits(0)) if discard else ShiftTest()
                    self.trial = Trial(version + 1)

    def order(self, settings: GuardSettings, paused: bool) -> Order | None:
        shifted = settings.guard_pause and "shift" in self.alarms
        if shifted and not paused:
            return Order("pause", f"guard-pause-{self.raised['shift']}")
        # What broken feedback taught is undone only when no more of it can follow.
        poisoned = shifted and self.halted and self.unproven
        if settings.guard_rollback and (poisoned or {*self.alarms} - {"shift"}):
            return Order("rollback", f"guard-rollback-{self.rollbacks}")
        if self.alarms or self.trial.candidate is not None:
            return None
        return self._nomination()

    def status(self, settings: GuardSettings) -> GuardStatus:
        wealth: dict[Alarm, float] = {"worse": self.worse.wealth, "shift": self.shift.wealth}
        evidence = {
            kind: 1.0 if kind in self.alarms else math.log(max(each, 1), 1 / settings.guard_alpha)
            for kind, each in wealth.items()
        }
        candidate = self.trial.candidate
        return GuardStatus(
            alarms=sorted(self.alarms),
            evidence=evidence,
            raised={kind: self.raised.get(kind, 0) for kind in get_args(Alarm)},
            trusted_version=self.trusted.version,
            candidate_version=None if candidate is None else candidate.version,
            comparisons=self.comparisons,
            rollbacks=self.rollbacks,
            holdout=self.holdout,
        )

    def _add(self, loss: float, decision: Decision, version: int, settings: GuardSettings) -> None:
        trial, enough = self.trial, 1 / settings.guard_alpha
        if decision.policy_version >= trial.since:
            (trial.control if decision.control else trial.live).add(loss)
        if self.worse.add(loss, decision.control, settings.guard_tolerance):
            self.comparisons += 1
            if self.worse.wealth >= enough:
                self._raise("worse", version)
        if not decision.control:
            return
        if "shift" not in self.alarms:
            self.shift.add(loss, settings.guard_shift)
            if self.shift.wealth >= enough:
                self._raise("shift", version)
        if self.trial.control.count >= settings.guard_trial and self.trial.live.count:
            self._end_trial(version, settings)

    def _raise(self, alarm: Alarm, version: int) -> None:
        if alarm not in self.alarms:
            self.alarms.append(alarm)
            self.raised[alarm] = self.raised.get(alarm, 0) + 1
            self.trial = Trial(version + 1)

    def _end_trial(self, version: int, settings: GuardSettings) -> None:
        """Trust the candidate if the live policy did no worse, or lift the alarms that are over."""
        candidate, live, control = self.trial.candidate, self.trial.live, self.trial.control
        if candidate and max(self.worse.wealth, self.shift.wealth) >= _SUSPICIOUS_WEALTH:
            return
        self.trial = Trial(version + 1)
        if live.value <= control.value and candidate:
            self._restart(version + 1)
            # It has learned more than the policy that it replaces, and less than the live one.
            self.trusted, self.shift = candidate, ShiftTest((live.value, control.value))
        elif live.value <= control.value and "worse" in self.alarms:
            # Losses say nothing of what the other alarms are about.
            unrelated: list[Alarm] = [alarm for alarm in self.alarms if alarm != "worse"]
            self._restart(version + 1)
            self.alarms = unrelated
        low, high = self.shift.limits(settings.guard_shift)
        if "shift" in self.alarms and low <= control.value <= high:
            self.alarms.remove("shift")
            self.shift = ShiftTest(self.shift.limits(0))

    def _restart(self, version: int) -> None:
        """Begin the comparison afresh, with the decisions from `version` on."""
        self.since, self.trial, self.worse = version, Trial(version), WorseTest()
        self.alarms = [alarm for alarm in self.alarms if alarm == "shift"]

    def _nomination(self) -> Order:
        return Order("nominate", f"guard-nominate-{self.trial.since}")


def _loss(judgement: Judgement) -> float | None:
    """Where only some tokens are judged, the share of those that are wrong."""
    judged = len(judgement.verdicts) - judgement.verdicts.count(UNJUDGED)
    return judgement.errors / judged if judged and judgement.loss is None else judgement.loss
