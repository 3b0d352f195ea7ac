"""What the loop has gained over its first model, in the task's own score, on the same answers.

An item is what the score counts: a span, or else a token. One that differs from an answer that was
only crossed out is in doubt, and the interval covers its being right and its being wrong.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streaming_bls.events.decision import Output
from streaming_bls.events.judgement import CORRECTED, RIGHT, UNJUDGED, Judgement
from streaming_bls.events.replies import GainStatus, ScoreGain
from streaming_bls.loop.state.signs import Answered, rightness
from streaming_bls.scores.spans import spans_of
from streaming_bls.tasks.base import Task

LEAST_ANSWERS = 300
_BLOCK_ANSWERS, _MOST_BLOCKS = 20, 100
_DEVIATIONS = 2.15  # Student's t at 95%, for the fewest blocks.
_WHOLE_SHARE = 0.95
# A block holds, for the served answers and then the first model's, the items that are right, in
# doubt and found; and then the items that are wanted, and the answers that are known whole.
_RIGHT, _DOUBT, _FOUND, _FIRST, _WANTED, _WHOLE, _WIDTH = 0, 1, 2, 3, 6, 7, 8

Sums = NDArray[np.float64]


class Gain(Struct):
    """It covers the later half of the loop's answers, but at least 300 and at most 2,000."""

    blocks: list[list[int]] = []  # The last is being filled.
    answers: int = 0
    status: GainStatus | None = None

    def observe(self, task: Task, events: Sequence[Answered]) -> None:
        filled = self.answers // _BLOCK_ANSWERS
        for judgement, _, _, first in events:
            if first is None or not judgement.verdicts:
                continue
            if self.answers % _BLOCK_ANSWERS == 0:
                self.blocks = [*self.blocks[-_MOST_BLOCKS:], [0] * _WIDTH]
            counts = _counts(task, judgement, first)
            self.blocks[-1] = [sum(pair) for pair in zip(self.blocks[-1], counts, strict=True)]
            self.answers += 1
        if self.answers >= LEAST_ANSWERS and self.answers // _BLOCK_ANSWERS > filled:
            full = self.blocks[:-1] if self.answers % _BLOCK_ANSWERS else self.blocks
            wanted = max(LEAST_ANSWERS, self.answers // 2) // _BLOCK_ANSWERS
            self.status = _status(task, np.array(full[-min(wanted, _MOST_BLOCKS) :], np.float64))


def _counts(task: Task, judgement: Judgement, first: Output) -> list[int]:
    decision, verdicts = judgement.decision, judgement.verdicts
    is_whole = verdicts.count(RIGHT) + verdicts.count(CORRECTED) == len(verdicts)
    counts = []
    for output in (decision.own or decision.output, first):
        items = _items(task, judgement, output)
        counts += [items.count(True), items.count(None), len(items)]
    wanted = len(spans_of(_corrected(task, judgement))) if task.annotation == "spans" else 0
    return [*counts, wanted, is_whole]


def _items(task: Task, judgement: Judgement, output: Output) -> list[bool | None]:
    """Whether each is right, leaving out those that the user did not look at."""
    tokens, verdicts = rightness(task, judgement, output), judgement.verdicts
    if task.annotation != "spans":
        return [it for it, verdict in zip(tokens, verdicts, strict=True) if verdict != UNJUDGED]
    items: list[bool | None] = []
    true_spans = set(spans_of(_corrected(task, judgement)))
    for span in spans_of(task.answers(output)):
        _, start, end = span
        if False in tokens[start:end]:
            items.append(False)
        elif None not in tokens[start:end]:
            items.append(span in true_spans)  # The true one may go on.
        elif judgement.loss is not None or any(verdicts[start:end]):
            items.append(None)
    return items


def _corrected(task: Task, judgement: Judgement) -> list[str]:
    shown = task.answers(judgement.decision.output)
    return [judgement.named.get(token, label) for token, label in enumerate(shown)]


def _status(task: Task, blocks: Sums) -> GainStatus:
    answers, scores = len(blocks) * _BLOCK_ANSWERS, {}
    shows_recall = blocks[:, _WHOLE].sum() >= _WHOLE_SHARE * answers
    if task.annotation != "spans":
        scores[task.metric.name] = _score_gain(blocks, lambda found, _: found)
        return GainStatus(answers, scores)
    if shows_recall:
        scores[task.metric.name] = _score_gain(blocks, lambda found, wanted: (found + wanted) / 2)
    scores["precision"] = _score_gain(blocks, lambda found, _: found)
    if not shows_recall:
        note = "the feedback cannot show recall or F1, since it does not give every missed span"
        return GainStatus(answers, scores, note)
    scores["recall"] = _score_gain(blocks, lambda _, wanted: wanted)
    return GainStatus(answers, scores)


def _score_gain(blocks: Sums, divisor: Callable[[Sums, Sums], Sums]) -> ScoreGain:
    """The interval is a jackknife's, which leaves out one block at a time."""
    total = blocks.sum(axis=0)
    sums = np.vstack([total, total - blocks])

    def score(policy: int, credit: float) -> Sums:
        right = sums[:, policy + _RIGHT] + credit * sums[:, policy + _DOUBT]
        return 100 * right / divisor(sums[:, policy + _FOUND], sums[:, _WANTED]).clip(1)

    def bound(credit: float, side: int) -> float:
        gains = score(0, credit) - score(_FIRST, 1 - credit)
        deviation = math.sqrt((len(blocks) - 1) * gains[1:].var())
        return round(float(gains[0] + side * _DEVIATIONS * deviation), 2)

    served, first = float(score(0, 0.5)[0]), float(score(_FIRST, 0.5)[0])
    gain = round(served - first, 2)
    return ScoreGain(round(served, 2), round(first, 2), gain, low=bound(0, -1), high=bound(1, 1))
