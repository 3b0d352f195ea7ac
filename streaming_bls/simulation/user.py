"""The simulated user, who knows the gold answer and gives only feedback."""

import math
import random
from collections.abc import Sequence
from typing import Any

from streaming_bls.errors import SettingsError
from streaming_bls.events.decision import Output
from streaming_bls.events.example import Example
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.prediction import Answer
from streaming_bls.settings.learning import FeedbackKind, TaskName
from streaming_bls.settings.simulation import UserKind, UserSettings
from streaming_bls.simulation.span_edits import edit_spans
from streaming_bls.tasks import metric_for, task_named

Seen = Output | Answer
_ONE_SIDED = ("removals", "additions")
_SPAN_EDITS = ("spans", *_ONE_SIDED)


def choose_kinds(
    task: TaskName, learner: str, accepted: Sequence[FeedbackKind], settings: UserSettings
) -> list[UserKind]:
    """The kinds of feedback to send to a learner that takes `accepted`, or a refusal."""
    users = task_named(task).users
    possible = [kind for taken in accepted for kind, needs in users.items() if needs == taken]
    wanted = settings.feedback
    if wanted is None:
        wanted = "loss" if settings.loss_levels and "loss" in possible else possible[0]
    if wanted != "mixed" and wanted not in possible:
        raise SettingsError(
            f"the learner {learner} on the task {task} cannot learn from {wanted}; "
            f"it can from {', '.join(possible)}"
        )
    kinds = [
        kind
        for kind in possible
        if wanted == kind or (wanted == "mixed" and kind not in _ONE_SIDED)
    ]
    if settings.loss_levels and not {"loss", "pairs"} & {*kinds}:
        raise SettingsError(f"--loss-levels needs --feedback loss or pairs, not {wanted}")
    if (settings.reviewed or settings.read < 1 or settings.clicks) and wanted not in _SPAN_EDITS:
        raise SettingsError(f"--reviewed, --read and --clicks need edits of spans, not {wanted}")
    misses_tokens = settings.miss and wanted not in ("spans", "removals")
    if (misses_tokens or settings.judged < 1) and not {"marks", "corrections"} & {*kinds}:
        raise SettingsError(
            f"--miss and --judged need --feedback marks or corrections, not {wanted}"
        )
    if settings.noise and wanted in _SPAN_EDITS:
        raise SettingsError("--noise works with any feedback but spans")
    return kinds


def token_answers(task: TaskName, holder: Example | Seen) -> Sequence[Any]:
    """What marks are about: each token's head in a tree, and otherwise its label."""
    return (holder.heads if task_named(task).annotation == "trees" else holder.labels) or ()


class SimulatedUser:
    """Judges outputs. With several `kinds` of feedback, each event draws one."""

    def __init__(
        self, task: TaskName, kinds: Sequence[UserKind], settings: UserSettings, seed: int
    ) -> None:
        self._task = task
        self._kinds = kinds
        self._settings = settings
        self._metric = metric_for(task)
        self._random = random.Random(seed)
        self._flawless = not settings.noise and not settings.miss and settings.judged == 1

    def judge(
        self,
        decision_id: str,
        example: Example,
        shown: Seen,
        second: Seen | None = None,
        confidence: Sequence[float] | None = None,
    ) -> Feedback | None:
        """Feedback on `shown`, or on it and `second`. None if the user says nothing."""
        if self._settings.drop and self._random.random() < self._settings.drop:
            return None
        kind = self._kinds[0] if len(self._kinds) == 1 else self._random.choice(self._kinds)
        if kind in ("marks", "corrections"):
            return self._mark(decision_id, example, shown, confidence, kind == "corrections")
        if kind in _SPAN_EDITS:
            labels = example.labels or [], shown.labels or []
            return edit_spans(decision_id, *labels, kind, self._settings, self._random)
        loss = self._loss(example, shown)
        if kind == "loss" or second is None:
            return Feedback(decision_id, loss=self._rate(loss))
        other = self._loss(example, second)
        if kind == "pairs":
            return Feedback(decision_id, losses={"a": self._rate(loss), "b": self._rate(other)})
        if loss == other:
            return None
        flipped = self._random.random() < self._settings.noise
        return Feedback(decision_id, preferred="a" if (loss < other) != flipped else "b")

    def _loss(self, example: Example, shown: Seen) -> float:
        return self._metric.loss(self._metric.count(example, shown))

    def _rate(self, loss: float) -> float:
        levels = self._settings.loss_levels
        if self._settings.noise and self._random.random() < self._settings.noise:
            return (
                self._random.randrange(levels) / (levels - 1) if levels else self._random.random()
            )
        if levels is None:
            return loss
        steps = loss * (levels - 1)
        up = self._settings.loss_rounding == "up"
        return (math.ceil(steps - 1e-9) if up else math.floor(steps + 0.5)) / (levels - 1)

    def _mark(
        self,
        decision_id: str,
        example: Example,
        shown: Seen,
        confidence: Sequence[float] | None,
        corrects: bool,
    ) -> Feedback | None:
        gold, given = token_answers(self._task, example), token_answers(self._task, shown)
        loss = right = None
        if self._flawless:
            wrong = [] if gold == given else [t for t, g in enumerate(gold) if g != given[t]]
            loss = self._loss(example, shown) if wrong else 0.0
        else:
            # The true loss would give away what this user got wrong, or did not look at.
            judged = self._judged_tokens(len(gold), confidence)
            if not judged:
                return None
            wrong = [t for t in judged if self._looks_wrong(gold[t] != given[t])]
            if len(judged) < len(gold):
                right = sorted({*judged} - {*wrong})
        if not corrects:
            return Feedback(decision_id, loss, wrong, right)
        corrections = {t: gold[t] for t in wrong if gold[t] != given[t]}
        mistaken = [t for t in wrong if t not in corrections]
        return Feedback(decision_id, loss, mistaken or None, right, corrections)

    def _judged_tokens(self, length: int, confidence: Sequence[float] | None) -> Sequence[int]:
        if self._settings.judged == 1:
            return range(length)
        # Rounding at random keeps the share right over short sentences too.
        count = int(self._settings.judged * length + self._random.random())
        if self._settings.judged_by == "chance":
            return sorted(self._random.sample(range(length), count))
        if confidence is None:
            raise SettingsError("this learner gives no confidence; use --judged-by chance")
        return sorted(sorted(range(length), key=confidence.__getitem__)[:count])

    def _looks_wrong(self, is_wrong: bool) -> bool:
        noticed = is_wrong and self._random.random() >= self._settings.miss
        return noticed != (self._random.random() < self._settings.noise)
