"""Whom to believe, learned from the stream in bounded memory.

Everyone faults a few of the tokens that the loop was sure of. A sequential test asks of each
reviewer whether they fault several times as many as the others who judge the same tenant. It reads
only events with an edit, so that those who write only to complain look like everyone else.
"""

import math
from itertools import islice
from statistics import median_low

from msgspec import Struct

from streaming_bls.events.decision import CONFIDENCE_STEPS
from streaming_bls.events.judgement import RIGHT, Judgement
from streaming_bls.judging.surprise import standing
from streaming_bls.tasks.base import Task

REMEMBERED = 1024
_SURE_FROM = 0.8
_LEAST_DOUBT = 0.004  # However sure the loop is, honest people slip.
_FALSE_FACTOR = 4.0  # The hypothesis against a reviewer: so many times the usual faults.
# Suspicion sums log likelihood ratios, each at most 1, so it takes this many events to condemn.
DISTRUSTED_FROM = 12.0
_MEMORY_EVENTS = 30
_PEERS, _PEER_FROM_EVENTS = 15, 3
# A peer counts until the others have sent this many edits. Anonymous users, who may be anyone, go
# before they could condemn a reviewer who came after them.
_ABSENCE, _ANONYMOUS_ABSENCE = 500, 8
_ANONYMOUS = ""


class Habit(Struct, array_like=True):
    """Of one reviewer under one tenant."""

    tenant: str | None
    name: str
    suspicion: float = 0.0
    events: int = 0
    faulted: float = 1.0  # Sure tokens, lately; and how many the loop's confidences expected.
    expected: float = 1.0
    absence: int = 0

    @property
    def is_distrusted(self) -> bool:
        return self.suspicion >= DISTRUSTED_FROM

    @property
    def is_peer(self) -> bool:
        most = _ANONYMOUS_ABSENCE if self.name == _ANONYMOUS else _ABSENCE
        return self.events >= _PEER_FROM_EVENTS and self.absence < most


class Reviewers(Struct):
    habits: dict[str, Habit] = {}  # The one seen last comes last.

    def distrusted(self) -> list[str]:
        return sorted({each.name for each in self.habits.values() if each.is_distrusted})

    def distrusts(self, tenant: str | None, name: str | None) -> bool:
        habit = self.habits.get(_key(tenant, name or _ANONYMOUS))
        return habit is not None and habit.is_distrusted

    def consider(self, task: Task, judgement: Judgement) -> None:
        """Take note of a judgement, and say on it if its reviewer is not believed."""
        if judgement.reviewer is None and not self.habits:
            return
        habit = self.habit_of(judgement.decision.input.tenant, judgement.reviewer or _ANONYMOUS)
        if not judgement.is_rating and (counts := _sure_faults(task, judgement)):
            self._compare(habit, *counts)
        if habit.is_distrusted:
            judgement.distrust = "its reviewer faults far more sure answers than the others do"

    def habit_of(self, tenant: str | None, name: str) -> Habit:
        """A new one takes the place of the believed reviewer who was seen longest ago."""
        key, habits = _key(tenant, name), self.habits
        habit = habits.pop(key, None) or Habit(tenant, name)
        if len(habits) >= REMEMBERED:
            believed = (other for other, each in habits.items() if not each.is_distrusted)
            del habits[next(believed, next(iter(habits)))]
        habits[key] = habit
        return habit

    def _compare(self, habit: Habit, faulted: int, expected: float) -> None:
        others = (
            each
            for each in reversed(self.habits.values())
            if each.tenant == habit.tenant and each is not habit and each.is_peer
        )
        peers = [*islice(others, _PEERS)]
        for peer in peers:
            peer.absence += 1
        usual = max(median_low([it.faulted / it.expected for it in peers] or [1.0]), 1.0)
        evidence = faulted * math.log(_FALSE_FACTOR) - (_FALSE_FACTOR - 1) * usual * expected
        # With nobody to differ from, a reviewer can only be cleared.
        most = 1.0 if peers and habit.name != _ANONYMOUS else 0.0
        habit.suspicion = min(max(habit.suspicion + min(evidence, most), 0), 3 * DISTRUSTED_FROM)
        kept = 1 - 1 / _MEMORY_EVENTS
        habit.faulted = kept * habit.faulted + faulted
        habit.expected = kept * habit.expected + expected
        habit.events, habit.absence = habit.events + 1, 0


def _sure_faults(task: Task, judgement: Judgement) -> tuple[int, float] | None:
    """The sure tokens that an edit faults, and how many to expect of an event that has one."""
    verdicts, steps = standing(task, [judgement])
    if not (faults := verdicts > RIGHT).any():
        return None
    doubts = (1 - steps / CONFIDENCE_STEPS).clip(_LEAST_DOUBT)
    sure = doubts <= 1 - _SURE_FROM
    has_edit = 1 - (1 - doubts).prod()
    return int(faults[sure].sum()), float(doubts[sure].sum() / has_edit) + _LEAST_DOUBT


def _key(tenant: str | None, name: str) -> str:
    return ascii((tenant, name))
