"""Applications that send feedback on every answer: one that works, and those with a bug."""

import random
from collections.abc import Callable
from itertools import accumulate
from typing import Any

from streaming_bls.events.decision import Decision
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.spans import SpanEdit
from streaming_bls.scores.spans import spans_of
from streaming_bls.tasks.base import Task

# From the task, the decision, the true labels or heads, and a source of chance.
Client = Callable[[Task, Decision, list[Any], random.Random], Feedback]


def working(task: Task, seen: Decision, gold: list[Any], chance: random.Random) -> Feedback:
    return Feedback(seen.id, corrections=_errors(task, seen, gold))


def shifted_corrections(
    task: Task, seen: Decision, gold: list[Any], chance: random.Random
) -> Feedback:
    """Each correction is put on the next token or, for a whole text, names the next class."""
    errors = _errors(task, seen, gold)
    if task.annotation == "classes":
        return Feedback(seen.id, corrections={at: _next(task, it) for at, it in errors.items()})
    return Feedback(seen.id, corrections={at + 1: it for at, it in errors.items()})


def shifted_answers(task: Task, seen: Decision, gold: list[Any], chance: random.Random) -> Feedback:
    """The whole true answer is shifted, and then compared with what was shown."""
    shifted = [_next(task, gold[0])] if task.annotation == "classes" else [gold[0], *gold[:-1]]
    return working(task, seen, _possible(task, shifted, gold), chance)


def inverted_marks(task: Task, seen: Decision, gold: list[Any], chance: random.Random) -> Feedback:
    return Feedback(seen.id, wrong=sorted({*range(len(gold))} - {*_errors(task, seen, gold)}))


def random_corrections(
    task: Task, seen: Decision, gold: list[Any], chance: random.Random
) -> Feedback:
    """The right tokens are corrected, but to any label or head."""
    drawn = _possible(task, _drawn(task, len(gold), chance), gold)
    return Feedback(seen.id, corrections={at: drawn[at] for at in _errors(task, seen, gold)})


def random_answers(task: Task, seen: Decision, gold: list[Any], chance: random.Random) -> Feedback:
    return working(task, seen, _possible(task, _drawn(task, len(gold), chance), gold), chance)


def wrong_unit(task: Task, seen: Decision, gold: list[Any], chance: random.Random) -> Feedback:
    """Spans in tokens, read as characters; tags by character; heads counted from 0."""
    if task.annotation == "trees":
        return working(task, seen, _possible(task, [max(it - 1, 0) for it in gold], gold), chance)
    starts = [*accumulate((len(token) + 1 for token in seen.input.tokens), initial=0)]
    if task.annotation != "spans":
        errors = _errors(task, seen, gold)
        return Feedback(seen.id, corrections={starts[at]: it for at, it in errors.items()})
    seen.input.offsets = [(at, at + len(it)) for at, it in zip(starts, seen.input.tokens)]  # noqa: B905
    missed = sorted({*spans_of(gold)} - {*spans_of(task.answers(seen.output))})
    return Feedback(seen.id, add=[SpanEdit(start=at, end=end, label=it) for it, at, end in missed])


def _errors(task: Task, seen: Decision, gold: list[Any]) -> dict[int, Any]:
    pairs = enumerate(zip(gold, task.answers(seen.output), strict=True))
    return {at: true for at, (true, shown) in pairs if true != shown}


def _next(task: Task, label: str) -> str:
    labels = task.spec.labels
    return labels[(labels.index(label) + 1) % len(labels)]


def _drawn(task: Task, length: int, chance: random.Random) -> list[Any]:
    return chance.choices(task.spec.labels if task.labels_words else range(length + 1), k=length)


def _possible(task: Task, answers: list[Any], gold: list[Any]) -> list[Any]:
    """The loop refuses a word that is its own head, so that one keeps its true head."""
    return [gold[at] if it == at + 1 else it for at, it in enumerate(answers)]
