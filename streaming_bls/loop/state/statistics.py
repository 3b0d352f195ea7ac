"""The sums that the dashboards show."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streaming_bls.events.judgement import CORRECTED, RIGHT, UNJUDGED, Judgement
from streaming_bls.learners.base import Learner, Progress
from streaming_bls.tasks.chunk import ChunkTask
from streaming_bls.tasks.evidence import Marks
from streaming_bls.tasks.tokens import TokenTask

_RECENT_EVENTS = 1000


class Statistics(Struct):
    """Sums over the loop's whole life. Each loss is taken before its event is learned."""

    losses: int = 0  # Events that revealed a loss, outside the control group.
    loss_sum: float = 0.0
    recent_loss: float | None = None  # A moving average over about a thousand of them.
    control_losses: int = 0
    control_loss_sum: float = 0.0
    recent_control_loss: float | None = None
    explored: int = 0  # Events whose decision explored.
    silent: int = 0  # Decisions learned as right because no feedback came.
    skipped: int = 0  # Events counted as learned that the model could not use.
    failed: int = 0  # Events counted as learned, on which the learner raised an error.
    label_judged: dict[str, int] = {}  # Tokens, by the label shown; only the model's own labels.
    label_wrong: dict[str, int] = {}
    spans_judged: dict[str, int] = {}  # By the type shown, like the next.
    spans_wrong: dict[str, int] = {}
    comparisons: int = 0  # Pairs that were judged.
    comparisons_lost: float = 0.0  # Those in which `b` was better; a tie counts as half.
    # The sums of `Progress`.
    tokens: int = 0
    updates: int = 0
    squared_norm: float = 0.0
    estimates: int = 0
    estimate_sum: float = 0.0
    estimate_squares: float = 0.0
    restores: int = 0  # Rollbacks and imports.
    divergences: int = 0  # Rollbacks because a weight was not finite.


def count_events(sums: Statistics, learner: Learner, events: Sequence[Judgement]) -> None:
    """Call this before the events are learned."""
    for judgement in events:
        decision, loss = judgement.decision, judgement.loss
        if loss is not None and decision.control:
            sums.control_losses += 1
            sums.control_loss_sum += loss
            sums.recent_control_loss = _moved(sums.recent_control_loss, loss, sums.control_losses)
        elif loss is not None:
            sums.losses += 1
            sums.loss_sum += loss
            sums.recent_loss = _moved(sums.recent_loss, loss, sums.losses)
        sums.explored += decision.output.explored
        if losses := judgement.pair_losses:
            sums.comparisons += 1
            sums.comparisons_lost += (losses[0] > losses[1]) + (losses[0] == losses[1]) / 2
    task = learner.task
    marked = [each for each in events if each.verdicts and each.decision.output.labels]
    if marked and isinstance(task, TokenTask) and task.spec.labels:
        _count_marks(sums, task, marked)


def _count_marks(sums: Statistics, task: TokenTask, events: Sequence[Judgement]) -> None:
    names, marks = task.spec.labels, task.marks(events)
    shown = marks.shown
    if not task.labels_words:  # A mark on a head counts against the relation that was shown.
        numbers = {name: number for number, name in enumerate(names)}
        relations = [it for each in events for it in each.decision.output.labels or ()]
        shown = np.array([numbers.get(it, -1) for it in relations])
    judged = marks.verdicts != UNJUDGED
    _add(sums.label_judged, names, shown[judged])
    _add(sums.label_wrong, names, shown[judged & (marks.verdicts != RIGHT)])
    if isinstance(task, ChunkTask):
        types, (judged, wrong) = [name[2:] for name in names], _span_verdicts(task, marks, events)
        _add(sums.spans_judged, types, judged)
        _add(sums.spans_wrong, types, wrong)


def _span_verdicts(
    task: ChunkTask, marks: Marks, events: Sequence[Judgement]
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The first label of each shown span that was judged, and of each that was wrong.

    A span is wrong if one of its tokens is, if it should have gone on, or if an edit cut it short.
    """
    verdicts, named, shown = marks
    continues = np.array([name.startswith("I-") for name in task.spec.labels] + [False])
    starts = np.flatnonzero(~continues[shown])
    faults = (verdicts != RIGHT) & (verdicts != UNJUDGED)
    faults[:-1] |= continues[named[1:]] & (named[1:] == task.following[shown[:-1]]) & faults[1:]
    confirmed = np.logical_or.reduceat(verdicts == RIGHT, starts)
    in_doubt = np.logical_or.reduceat(verdicts == UNJUDGED, starts)
    wrong, labels = np.logical_or.reduceat(faults, starts), shown[starts]
    sizes = [len(each.verdicts) for each in events]
    # Where every token is judged, only an added span leaves part of another unjudged.
    adds = np.repeat([CORRECTED in it.verdicts or it.loss is not None for it in events], sizes)
    wrong |= confirmed & in_doubt & adds[starts]
    is_span = labels != task.outside
    return labels[is_span & (wrong | confirmed & ~in_doubt)], labels[is_span & wrong]


def _add(totals: dict[str, int], names: Sequence[str], numbers: NDArray[np.int32]) -> None:
    counts = np.bincount(numbers[numbers >= 0])
    for number in np.flatnonzero(counts).tolist():
        totals[names[number]] = totals.get(names[number], 0) + int(counts[number])


def count_progress(sums: Statistics, progress: Progress) -> None:
    for name, value in progress._asdict().items():
        if name == "skipped":
            continue
        # Kernels return numpy's numbers, and JSON has none that is not finite.
        total = getattr(sums, name)
        if abs(value) < float("inf"):
            setattr(sums, name, total + type(total)(value))


def _moved(mean: float | None, value: float, count: int) -> float:
    return value if mean is None else mean + (value - mean) / min(count, _RECENT_EVENTS)
