"""What the kernel is told of each sentence, beside its marks."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streaming_bls.events.decision import CONFIDENCE_STEPS
from streaming_bls.events.judgement import UNJUDGED, Judgement
from streaming_bls.tasks.tokens import TokenTask
from streaming_bls.weights.rows import Row

# What an event judges: any tokens that it chooses, the spans and no gap, only its faults, or the
# answer as a whole.
TOKENS, SPANS, FAULTS, RATING = range(4)
# All but the last two are of the sentence's whole text.
SENTENCE = np.dtype(
    [
        ("judges", "i8"),
        ("weight", "f8"),
        ("moved", "i8"),  # Whether a threshold chose the spans that were shown.
        ("faults", "i8"),  # That may be why the event was sent.
        ("loss", "f8"),  # Of a rating, like the next.
        ("loss_per_error", "f8"),
        ("share", "f8"),  # Of the text's sentences.
        ("errors_elsewhere", "f8"),  # That the confidences expect in the text's other sentences.
    ]
)
Told = Any  # One such record.
_pack = struct.Struct("qdqqdddd").pack  # Several times quicker than numpy is to make one.
_UNPACKED = np.arange(2**16, dtype=np.float32) / np.float32(CONFIDENCE_STEPS)


def describe_sentences(task: TokenTask, sentences: Sequence[Judgement]) -> NDArray[np.void]:
    records, whole = bytearray(), None
    for part in sentences:
        if (part.whole or part) is not whole:  # A text's sentences come together.
            whole = part.whole or part
            of_text = _describe_text(task, whole)
            errors = _expected_errors(whole) if part.whole and whole.is_rating else 0.0
        elsewhere = errors and max(errors - _expected_errors(part), 0.0)
        records += _pack(*of_text, elsewhere)
    return np.frombuffer(records, SENTENCE)


def confidences(judgements: Sequence[Judgement]) -> Row:
    """What each token was shown with. Another system's output has none, and gets zeros."""
    found = bytearray()
    for judgement in judgements:
        decision = judgement.decision
        packed, size = decision.output.packed_confidence, 2 * len(decision.input.tokens)
        found += packed if len(packed) == size else bytes(size)
    return _UNPACKED.take(np.frombuffer(found, np.uint16))


def _describe_text(task: TokenTask, whole: Judgement) -> tuple[float, ...]:
    share = 1 / (1 + len(whole.decision.input.sentences or ()))
    moved = whole.decision.threshold is not None
    if whole.is_rating:
        rating = whole.loss or 0.0, task.loss_per_error(whole.decision.output)
        return RATING, whole.weight, moved, 0, *rating, share
    judges = _scope(task, whole) if UNJUDGED in whole.verdicts else TOKENS
    # Those who review the doubtful answers find few that are clean, and are no complainers.
    return judges, whole.weight, moved, 0 if whole.is_thorough else whole.errors, 0, 0, share


def _scope(task: TokenTask, judgement: Judgement) -> int:
    if judgement.only_edits and judgement.errors:
        return FAULTS
    verdicts, gaps = judgement.verdicts, task.gaps(judgement.decision.output)
    return SPANS if gaps == [at for at, it in enumerate(verdicts) if it == UNJUDGED] else TOKENS


def _expected_errors(judgement: Judgement) -> float:
    return float((1 - confidences([judgement])).sum())
