"""What each actor says of itself, and how a prediction server reaches the others."""

from typing import NamedTuple, Protocol

from prometheus_client import Metric

from streaming_bls.events.replies import ActorStatus
from streaming_bls.loop.publishing import Held, Update
from streaming_bls.loop.status import IngestorStatus, TrainerStatus

PARAMETER_SERVER = "parameter_server"
INGESTOR = "ingestor"


class ServerStatus(NamedTuple):
    policy_version: int
    predictions: int
    metrics: list[Metric]


class Report(NamedTuple):
    """`status` is None while the actor recovers."""

    actor: ActorStatus
    status: TrainerStatus | IngestorStatus | ServerStatus | None


Reports = dict[str, Report | None]  # By actor name; None for an actor that did not answer.


class Peers(Protocol):
    """The loop's actors. No call raises because one of them is down."""

    async def reports(self) -> Reports: ...

    async def update_for(self, held: Held) -> Update | None:
        """A policy newer than `held`, or None if there is none after a while."""

    async def applied(self, offset: int) -> bool:
        """Wait a while for the parameter server to apply the journal record at `offset`."""

    async def snapshot(self) -> str | None:
        """Have the parameter server write a snapshot now, and give its name."""
