"""The loop's learning curve over its whole life, beside that of the frozen reference.

The reference answers no user, so it is run on a sample of the inputs that were judged. Where it
differs from a label that was crossed out, nobody knows if it is right: its error has two bounds.
"""

from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct, field
from msgspec.structs import astuple, replace

from streaming_bls.events.judgement import UNJUDGED, Judgement
from streaming_bls.loop.state.signs import rightness
from streaming_bls.loop.state.statistics import Statistics
from streaming_bls.protocols import Predicting

MAX_POINTS = 240
_FIRST_STRIDE = 5
_SAMPLED_EVENTS = 24  # Of each batch, so that the cost does not grow with traffic.
_RECENT_EVENTS = 1000
_FROM_STATISTICS = (
    *("losses", "loss_sum", "control_losses", "control_loss_sum", "updates", "squared_norm"),
    *("estimates", "estimate_sum", "estimate_squares", "comparisons", "comparisons_lost"),
)


class Totals(Struct, array_like=True):
    """Sums up to some moment. Snapshots hold them as arrays, so a new field goes last."""

    events: float = 0
    time_s: float = 0
    losses: float = 0
    loss_sum: float = 0
    control_losses: float = 0
    control_loss_sum: float = 0
    # Judged tokens of the sample.
    tokens: float = 0
    wrong: float = 0
    reference_wrong: float = 0
    reference_in_doubt: float = 0
    updates: float = 0
    squared_norm: float = 0
    estimates: float = 0
    estimate_sum: float = 0
    estimate_squares: float = 0
    comparisons: float = 0
    comparisons_lost: float = 0


class Point(Struct):
    """Means over a stretch that ends at `events` and `time`; None where it held nothing."""

    events: int
    time: float
    loss: float | None
    control_loss: float | None
    lost_share: float | None  # Of pairs, those in which the policy's own sample was the worse.
    error_rate: float | None
    reference_error_lower: float | None
    reference_error_upper: float | None
    update_norm: float | None
    estimator_variance: float | None


class Curve(Struct, frozen=True):
    """Immutable, so that other threads can read it while the loop learns."""

    now: Totals = field(default_factory=Totals)
    history: tuple[Totals, ...] = ()
    stride: int = _FIRST_STRIDE
    recent_marks: tuple[Totals, ...] = ()

    def after(
        self,
        events: Sequence[Judgement],
        statistics: Statistics,
        reference: Predicting,
        time_s: float,
    ) -> "Curve":
        """The curve with one more batch, which `statistics` already counts."""
        if not events:
            return self
        shared = {name: getattr(statistics, name) for name in _FROM_STATISTICS}
        now = replace(self.now, events=self.now.events + len(events), time_s=time_s, **shared)
        _compare(now, events[:: -(-len(events) // _SAMPLED_EVENTS)], reference)
        history, stride, marks = self.history, self.stride, self.recent_marks
        if now.events - (history[-1].events if history else 0) >= stride:
            history = (*history, now)
        if len(history) >= MAX_POINTS:
            history = history[1::2]
            stride = max(stride * 2, int(now.events) // len(history))
        if now.events - (marks[-1].events if marks else 0) >= _RECENT_EVENTS:
            marks = (*marks[-1:], now)
        return Curve(now, history, stride, marks)

    def points(self) -> list[Point]:
        moments = pairwise((Totals(), *self.history, self.now))
        return [_between(start, end) for start, end in moments if end.events > start.events]

    def recent(self) -> Point:
        """The last one to two thousand events."""
        return _between(self.recent_marks[0] if len(self.recent_marks) > 1 else Totals(), self.now)


def _compare(totals: Totals, sample: Sequence[Judgement], reference: Predicting) -> None:
    events = [each for each in sample if each.verdicts and not each.decision.control]
    outputs = reference.exploit([each.decision.input for each in events]) if events else []
    for judgement, output in zip(events, outputs, strict=True):
        found = rightness(reference.task, judgement, output)
        unjudged = judgement.verdicts.count(UNJUDGED)
        totals.tokens += len(found) - unjudged
        totals.wrong += judgement.errors
        totals.reference_wrong += found.count(False)
        totals.reference_in_doubt += found.count(None) - unjudged


def _between(start: Totals, end: Totals) -> Point:
    sums = Totals(*(last - first for first, last in zip(astuple(start), astuple(end), strict=True)))
    square = _mean(sums.squared_norm, sums.updates)
    estimate = _mean(sums.estimate_sum, sums.estimates)
    return Point(
        events=int(end.events),
        time=end.time_s,
        loss=_mean(sums.loss_sum, sums.losses),
        control_loss=_mean(sums.control_loss_sum, sums.control_losses),
        lost_share=_mean(sums.comparisons_lost, sums.comparisons),
        error_rate=_mean(sums.wrong, sums.tokens),
        reference_error_lower=_mean(sums.reference_wrong, sums.tokens),
        reference_error_upper=_mean(sums.reference_wrong + sums.reference_in_doubt, sums.tokens),
        update_norm=None if square is None else square**0.5,
        estimator_variance=(
            None if estimate is None else sums.estimate_squares / sums.estimates - estimate**2
        ),
    )


def _mean(total: float, count: float) -> float | None:
    return total / count if count else None
