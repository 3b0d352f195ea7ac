"""The sums that the dashboards show."""

from collections.abc import Sequence

from msgspec import Struct

from streaming_bls.events.judgement import Judgement
from streaming_bls.protocols import Progress
from streaming_bls.tasks.base import Task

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


def count_events(sums: Statistics, task: Task, events: Sequence[Judgement]) -> None:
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
    marked = [each for each in events if each.verdicts and each.decision.output.labels]
    if marked and task.spec.labels:
        for total, counts in zip(_by_label(sums), task.count_verdicts(marked), strict=True):
            total.update({name: total.get(name, 0) + count for name, count in counts.items()})


def rename_labels(sums: Statistics, task: Task) -> None:
    """A label's counts go with it to its new name."""
    for total in _by_label(sums):
        for old in task.renaming.keys() & total.keys():
            new = task.renaming[old]
            total[new] = total.get(new, 0) + total.pop(old)


def count_progress(sums: Statistics, progress: Progress) -> None:
    for name, value in progress._asdict().items():
        if name == "skipped":
            continue
        # Kernels return numpy's numbers, and JSON has none that is not finite.
        total = getattr(sums, name)
        if abs(value) < float("inf"):
            setattr(sums, name, total + type(total)(value))


def _by_label(sums: Statistics) -> tuple[dict[str, int], ...]:
    return sums.label_judged, sums.label_wrong, sums.spans_judged, sums.spans_wrong


def _moved(mean: float | None, value: float, count: int) -> float:
    return value if mean is None else mean + (value - mean) / min(count, _RECENT_EVENTS)
