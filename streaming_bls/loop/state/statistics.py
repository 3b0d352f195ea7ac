"""The sums that the dashboards show."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from streaming_bls.events.decision import Judged
from streaming_bls.learners.base import Learner, Progress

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
    failed: int = 0  # Events counted as learned, in a batch on which the learner raised an error.
    label_judged: dict[str, int] = {}  # Tokens, by the label shown; only the model's own labels.
    label_wrong: dict[str, int] = {}
    # The sums of `Progress`.
    tokens: int = 0
    updates: int = 0
    squared_norm: float = 0.0
    estimates: int = 0
    estimate_sum: float = 0.0
    estimate_squares: float = 0.0
    restores: int = 0  # Rollbacks and imports.
    divergences: int = 0  # Rollbacks because a weight was not finite.


def count_events(sums: Statistics, learner: Learner, events: Sequence[Judged]) -> None:
    """Call this before the events are learned."""
    judged: list[str] = []
    wrong: list[str] = []
    for decision, feedback in events:
        loss = learner.task.observed_loss(decision, feedback)
        if loss is not None and decision.control:
            sums.control_losses += 1
            sums.control_loss_sum += loss
            sums.recent_control_loss = _moved(sums.recent_control_loss, loss, sums.control_losses)
        elif loss is not None:
            sums.losses += 1
            sums.loss_sum += loss
            sums.recent_loss = _moved(sums.recent_loss, loss, sums.losses)
        sums.explored += decision.output.explored
        labels = decision.output.labels
        if labels and feedback.judges_tokens and not (feedback.add or feedback.remove):
            crossed_out = {*(feedback.wrong or ()), *(feedback.corrections or ())}
            wrong += [labels[at] for at in crossed_out]
            if feedback.judges_all:
                judged += labels
            else:
                judged += [labels[at] for at in crossed_out.union(feedback.right or ())]
    known = set(learner.spec.labels)
    for total, seen in ((sums.label_judged, judged), (sums.label_wrong, wrong)):
        for label, count in Counter(seen).items():
            if label in known:
                total[label] = total.get(label, 0) + count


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
