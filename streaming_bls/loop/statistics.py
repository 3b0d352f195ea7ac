"""Keeping the sums that the dashboards show."""

from collections import Counter
from collections.abc import Sequence

from streaming_bls.events.decision import Judged
from streaming_bls.learners.base import Learner, Progress
from streaming_bls.loop.status import Statistics

_RECENT_EVENTS = 1000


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
        # Kernels return numpy's numbers, and JSON has none that is not finite.
        total = getattr(sums, name)
        if abs(value) < float("inf"):
            setattr(sums, name, total + type(total)(value))


def _moved(mean: float | None, value: float, count: int) -> float:
    return value if mean is None else mean + (value - mean) / min(count, _RECENT_EVENTS)
