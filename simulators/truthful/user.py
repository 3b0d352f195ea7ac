"""The events that a draw's users send for one answer."""

import math
import random
from typing import Any

from streaming_bls.scores.spans import spans_of

from .draws import Draw

Event = dict[str, Any]
_MOST_PARTS = 64
_NO_COMPLAINT: Event = {"wrong": []}


class User:
    """`gold` and `shown` are labels or, in a tree, heads."""

    def __init__(self, task: str, habits: Draw) -> None:
        self._task, self._habits, self._chance = task, habits, random.Random(habits.seed)
        self._names = random.Random(habits.seed)  # Apart, so that names change no event.
        self._is_lenient = self._chance.random() < 0.5  # A thumb goes up if half is right.
        self._says_reviewed = not habits.misses and self._chance.random() < 0.3

    def events(self, gold: list[Any], shown: list[Any]) -> list[Event]:
        habits = self._habits
        if self._chance.random() >= habits.judged:
            return [_NO_COMPLAINT] * (habits.kind == "silence")
        if habits.kind in ("loss", "stars", "thumbs"):
            rating = self._rating(loss(self._task, gold, shown))
            events = [{"loss": rating}] * (rating > 0 or habits.clean)
        else:
            events = self._edits(gold, shown)
        if habits.reviewers:
            name = f"reviewer-{self._names.randrange(habits.reviewers)}"
            return [event | {"reviewer": name} for event in events]
        return events

    def _rating(self, loss: float) -> float:
        if self._habits.kind == "stars":
            return math.floor(4 * loss + 0.5) / 4
        if self._habits.kind == "thumbs":
            return float(loss > 0.5 * self._is_lenient)
        return loss

    def _edits(self, gold: list[Any], shown: list[Any]) -> list[Event]:
        habits = self._habits
        if self._task == "chunk":
            edits = self._span_edits(gold, shown)
        else:
            wrong = [at for at, answer in enumerate(gold) if answer != shown[at]]
            edits = [
                ("corrections", {at: gold[at]}) for at in wrong if self._reports(habits.errors)
            ]
        if habits.kind == "parts":
            clicks = [_event([edit]) | {"part": str(at)} for at, edit in enumerate(edits)]
            return clicks[:_MOST_PARTS] or [_NO_COMPLAINT] * habits.clean
        if not edits and not (habits.clean or (habits.kind == "shown" and gold == shown)):
            return []
        if habits.kind == "marks":
            touched = sorted({at for _, edit in edits for at in _tokens_of(edit)})
            return [{"wrong": [at for at in touched if gold[at] != shown[at]]}]
        event = _event(edits) or _NO_COMPLAINT
        if self._says_reviewed and self._task == "chunk" and habits.kind == "edits":
            return [event | {"reviewed": "spans"}]
        return [event]

    def _span_edits(self, gold: list[str], shown: list[str]) -> list[tuple[str, Any]]:
        right, given = set(spans_of(gold)), set(spans_of(shown))
        kinds = (
            ("remove", given - right, self._habits.errors),
            ("add", right - given, self._habits.misses),
        )
        return [
            (field, [{"token_start": start, "token_end": end, "label": label}])
            for field, spans, share in kinds
            for label, start, end in sorted(spans)
            if self._reports(share)
        ]

    def _reports(self, share: float) -> bool:
        return self._chance.random() < share


def counts(task: str, gold: list[Any], shown: list[Any]) -> tuple[int, int]:
    """The score is the first over the second, for one text or summed over many."""
    if task != "chunk":
        return sum(one == other for one, other in zip(gold, shown, strict=True)), len(gold)
    right, given = set(spans_of(gold)), set(spans_of(shown))
    return 2 * len(right & given), len(right) + len(given)


def loss(task: str, gold: list[Any], shown: list[Any]) -> float:
    right, total = counts(task, gold, shown)
    return 1 - right / total if total else 0.0


def _event(edits: list[tuple[str, Any]]) -> Event:
    event: Event = {}
    for field, edit in edits:
        if isinstance(edit, dict):
            event.setdefault(field, {}).update(edit)
        else:
            event.setdefault(field, []).extend(edit)
    return event


def _tokens_of(edit: Any) -> Any:
    return edit if isinstance(edit, dict) else range(edit[0]["token_start"], edit[0]["token_end"])
