"""The events of simulated users who edit spans."""

import random

from msgspec.structs import replace

from streaming_bls.events.feedback import Feedback
from streaming_bls.events.spans import SpanEdit
from streaming_bls.limits import MAX_PARTS
from streaming_bls.scores.spans import TypedSpan, spans_of
from streaming_bls.settings.simulation import UserKind, UserSettings


def edit_spans(
    decision_id: str,
    gold: list[str],
    shown: list[str],
    kind: UserKind,
    settings: UserSettings,
    chance: random.Random,
) -> Feedback | None:
    """`spans` removes and adds, `removals` can only remove, and `additions` only adds."""
    read = max(1, round(settings.read * len(gold)))
    right, given = ({span for span in spans_of(it) if span[1] < read} for it in (gold, shown))

    def noticed(spans: set[TypedSpan]) -> set[TypedSpan]:
        return {it for it in sorted(spans) if not settings.miss or chance.random() >= settings.miss}

    if kind == "removals":
        remove, add = _edits(noticed(given - right)), None
    else:
        remove, add = _edits(given - right), _edits(noticed(right - given))
    if kind == "additions":
        return Feedback(decision_id, add=add, complete=False) if add else None
    feedback = Feedback(decision_id, remove=remove, add=add)
    if settings.reviewed == "spans":
        feedback.reviewed = "spans"
    elif settings.read < 1:
        feedback.reviewed = [SpanEdit(token_start=0, token_end=read)]
    return feedback


def as_clicks(feedback: Feedback) -> list[Feedback]:
    """An event for each edit, as an application sends them that has no button to submit."""
    blank = replace(feedback, remove=[], add=[], reviewed=None, complete=None)
    clicks = [replace(blank, remove=[edit]) for edit in feedback.remove or ()]
    clicks += [replace(blank, add=[edit]) for edit in feedback.add or ()]
    return [replace(each, part=f"click-{at}") for at, each in enumerate(clicks[:MAX_PARTS])]


def _edits(spans: set[TypedSpan]) -> list[SpanEdit]:
    return [SpanEdit(token_start=at, token_end=end, label=name) for name, at, end in sorted(spans)]
