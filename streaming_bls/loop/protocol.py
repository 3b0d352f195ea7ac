"""The messages between a loop's three processes: policies, and what each says of itself."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from msgspec import Struct
from prometheus_client import Metric

from streaming_bls.events.decision import Decision
from streaming_bls.events.example import Taught
from streaming_bls.events.replies import (
    ActorStatus,
    Forgetting,
    GainStatus,
    GuardStatus,
    Outcome,
    Retraining,
    ThresholdStatus,
)
from streaming_bls.loop.log.records import Body, Counts
from streaming_bls.loop.state.checks import Checks
from streaming_bls.loop.state.curve import Curve
from streaming_bls.loop.state.statistics import Statistics
from streaming_bls.progress import Report
from streaming_bls.settings.training import TrainingSettings
from streaming_bls.spec import Spec
from streaming_bls.weights.state import Tensors

PARAMETER_SERVER = "parameter_server"
INGESTOR = "ingestor"
SERVER_PREFIX = "prediction_server-"
ENCODER_PREFIX = "encoder_worker-"
FIRST_SERVER = f"{SERVER_PREFIX}0"

Duty = Literal["active", "standby"]  # Whether the journal is this deployment's, or another's.


class Holdings(NamedTuple):
    """What a prediction server has. The default is nothing."""

    version: int = -1
    counts: Counts | None = None
    trusted_version: int = -1
    duty: Duty = "active"
    holding: bool = False  # Whether `version` stands for the trusted policy.
    threshold: float | None = None  # Of requests that bring none.


class WholePolicy(NamedTuple):
    version: int
    spec: Spec
    tensors: Tensors


class Update(NamedTuple):
    """What brings a prediction server from the version `base`, or from nothing, to `version`."""

    version: int
    base: int | None
    spec: Spec
    tensors: list[Tensors]  # Deltas in order; without a base, one whole policy.
    counts: Counts  # The feedback that `version` reflects.
    feedback_times_ms: list[int]  # Log times of a sample of the feedback in the deltas.
    trusted: WholePolicy | None  # Only when it is new to that server.
    duty: Duty = "active"
    holding: bool = False
    threshold: float | None = None


class ParameterServerStatus(Struct, kw_only=True):
    """The loop as of the last published policy."""

    policy_version: int
    counts: Counts
    statistics: Statistics
    curve: Curve
    guard: GuardStatus
    gain: GainStatus | None = None
    checks: Checks = Checks()
    threshold: ThresholdStatus | None = None
    paused: bool
    standby: bool = False
    distrusted_reviewers: list[str] = []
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
    logged_events: int  # Feedback events over the loop's life, read or not.
    unread_events: int
    watermark_s: float  # Log time up to which everything has been joined.
    open_decisions: int  # Held in the join's cache.
    imitated_share: float = 1.0  # Under 1 while answers come faster than they can be imitated.


class Doubtful(NamedTuple):
    """A decision from the review queue."""

    decision: Decision
    doubt: float
    time_ms: int


class EncoderWorkerStatus(NamedTuple):
    sentences: int


class ServerStatus(NamedTuple):
    policy_version: int
    predictions: int
    metrics: list[Metric]
    doubts: Sequence[tuple[float, bool]] = ()  # Of recent answers, with whether each had a base.


class Health(NamedTuple):
    """What keeps a part from its work, if anything does, and what puts the loop at risk."""

    fault: str | None = None  # The cause and the cure.
    permanent: bool = False  # The part has stopped, since no retry would help.
    warnings: Mapping[str, str] = {}  # By kind.
    works: bool = False  # In spite of the fault.


class ActorReport(NamedTuple):
    """`status` is None while the actor recovers."""

    actor: ActorStatus
    status: ParameterServerStatus | IngestorStatus | ServerStatus | EncoderWorkerStatus | None
    health: Health = Health()

    @property
    def is_up(self) -> bool:
        """A prediction server answers even while it cannot reach the log."""
        if isinstance(self.status, ServerStatus):
            return not self.health.permanent
        return self.status is not None and (self.health.fault is None or self.health.works)


Reports = dict[str, ActorReport | None]  # By actor name; None for an actor that did not answer.


class RetrainOrder(NamedTuple):
    id: str
    training: TrainingSettings
    taught: list[Taught]
    out: bool  # Whether the model is only to be written.


class Rebuilt(NamedTuple):
    """What is to go into the journal, and how a retrain ends if it does."""

    records: list[Body]
    retraining: Retraining | None = None


# Carries out an order or, given none, the rebuild that `forget` owes. If `Report` raises, it stops.
Rebuilder = Callable[[RetrainOrder | None, Report], Rebuilt]


class Peers(Protocol):
    """The loop's actors. No call raises because one of them is down."""

    async def reports(self) -> Reports: ...

    async def update_for(self, held: Holdings) -> Update | None:
        """A policy newer than `held`, or None if there is none after a while."""

    async def applied(self, offset: int) -> bool:
        """Wait a while for the parameter server to apply the journal record at `offset`."""

    async def outcome(self, decision_id: str) -> Outcome | None:
        """What the ingestor made of the feedback for an id."""

    async def review(self, limit: int) -> list[Doubtful] | None:
        """Take the most doubtful open decisions from the ingestor."""

    async def retrain(self, order: RetrainOrder) -> Retraining | None:
        """Have the parameter server begin a retrain. This raises if it refuses."""

    async def follow_retrain(self, retrain_id: str, cancel: bool) -> Retraining | None: ...

    async def forgetting(self, names: list[str]) -> dict[str, Forgetting] | None:
        """Of those digests, the ones that are forgotten."""

    async def snapshot(self) -> str | None:
        """Have the parameter server write a snapshot now, and give its name."""
