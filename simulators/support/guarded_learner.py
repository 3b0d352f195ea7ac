"""A learner under the loop's guard, with no log and no store, so that a run takes a second."""

import copy
import random
from collections.abc import Sequence
from typing import Any, cast

from streaming_bls.events.decision import Decision
from streaming_bls.events.judgement import Judgement
from streaming_bls.learners import build_learner
from streaming_bls.learners.base import Learner, Progress
from streaming_bls.loop.control import restored, retuned
from streaming_bls.loop.log.records import Body, Nominate, Restore, Retune
from streaming_bls.loop.parameter_server.guard_checks import RateCheck
from streaming_bls.loop.state.gain import Gain
from streaming_bls.loop.state.guard import Guard
from streaming_bls.loop.state.signs import answered
from streaming_bls.settings.guard import GuardSettings
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.weights.random import Random


class GuardedLearner:
    """It stands in for a `Learner`, and is the one that the loop would serve."""

    def __init__(self, learner: Learner, settings: GuardSettings, seed: int = 0) -> None:
        self.live, self.first, self.settings = learner, copy_of(learner), settings
        self.guard, self.gain, self.version, self.holds = Guard(), Gain(), 0, 0
        self._kept = {self.guard.trusted.name: self.first}
        self._rates, self._changes = RateCheck(), LearningSettings()
        self._chance, self._learned = random.Random(seed), 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self.served, name)

    @property
    def trusted(self) -> Learner:
        return self._kept[self.guard.trusted.name]

    @property
    def served(self) -> Learner:
        return self.live if self.guard.hold is None else self.trusted

    def fork(self, settings: GuardSettings) -> "GuardedLearner":
        other = GuardedLearner(copy_of(self.live), settings)
        other.guard, other.gain = copy.deepcopy((self.guard, self.gain))
        other.first, other.version, other._kept = self.first, self.version, dict(self._kept)
        other._learned = self._learned
        return other

    def decide(self, decisions: Sequence[Decision], random: Random | None) -> None:
        has_control = random is not None and self.guard.events >= self.settings.control_after
        for each in decisions:
            each.policy_version = self.version
            is_drawn = has_control and self._chance.random() < self.settings.share
            each.control = is_drawn and each.own is None and self.guard.hold is None
        self.served.decide([each for each in decisions if not each.control], random)
        self.trusted.decide([each for each in decisions if each.control], None)

    def learn(self, judgements: Sequence[Judgement]) -> Progress:
        if not judgements:
            return Progress()
        guard, task, was_held = self.guard, self.live.task, self.guard.hold is not None
        events = answered(judgements, self.live, self.trusted, self.first)
        guard.compare(judgements, self.settings)
        guard.observe(task, events, self.version, self.settings)
        if "shift" not in guard.alarms:
            self.gain.observe(task, events)
        progress = self.live.learn(judgements)
        self._learned += len(judgements)
        self.version += 1
        if finding := self._rates.check(events, guard, task):
            self._follow(finding)
        self.holds += guard.hold is not None and not was_held
        self._obey()
        return progress

    def retune(self, changes: LearningSettings) -> None:
        record = Retune("", changes)
        self.live = cast(Learner, retuned(self.live, changes))
        self._changes = record.over(self._changes)
        self.version += 1
        self._follow(record)

    def _obey(self) -> None:
        guard, order = self.guard, self.guard.order(self.settings)
        if order is not None and order.action == "restart":
            record = Restore(order.id, guard.trusted.name, "guard", keeps_settings=True)
            again = restored(self.live, copy_of(self.trusted), record, self._changes)
            self.live = cast(Learner, again)
            self.version += 1
            self._follow(record)
        elif (
            order
            and guard.wants_snapshot(self.settings, self._learned)
            and self.version > guard.trial.since
        ):
            self._kept = {name: self._kept[name] for name in guard.needed}
            self._kept[order.id] = copy_of(self.live)
            self._follow(Nominate(order.id, order.id, self.version))

    def _follow(self, record: Body) -> None:
        self.guard.follow(record, self.version, self.settings)


def copy_of(learner: Learner) -> Learner:
    return build_learner(learner.spec, learner.state.export())
