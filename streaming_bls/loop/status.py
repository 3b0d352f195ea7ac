"""What the ingestor and the parameter server report, for `/v1/status` and the metrics."""

from typing import TYPE_CHECKING

from msgspec import Struct

from streaming_bls.events.replies import GuardStatus

if TYPE_CHECKING:
    from streaming_bls.loop.curve import Curve


class Counts(Struct):
    """Feedback events over the loop's whole life. `received` is the sum of the others."""

    received: int = 0
    learned: int = 0
    duplicate: int = 0
    late: int = 0
    unknown: int = 0
    invalid: int = 0
    pending: int = 0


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
    skipped: int = 0  # Events that an imported model could not use.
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


class TrainerStatus(Struct, kw_only=True):
    """The loop as of the last published policy."""

    policy_version: int
    counts: Counts
    statistics: Statistics
    curve: "Curve"
    guard: GuardStatus
    paused: bool
    pinned: list[str]
    lost_records: int  # Deleted from the log before the loop read them.
    damaged_snapshots: int  # Passed over when this process started.
    lag_s: float = 0.0  # From the newest journal record applied to now; up to a second when idle.
    snapshot: str = ""  # The newest.
    snapshot_time_s: float = 0.0  # Unix time.
    unsaved_events: int = 0  # Received since then. An idle loop seldom takes a snapshot.
    snapshot_error: str | None = None  # Why the last attempt failed, if it did.
    snapshot_failures: int = 0  # Since this process started.


class IngestorStatus(Struct, kw_only=True):
    """How far behind the ingestor is."""

    feedback_lag: int  # Records not yet read.
    decision_lag: int
    watermark_s: float  # Log time up to which everything has been joined.
    open_decisions: int  # Held in the join's cache.
