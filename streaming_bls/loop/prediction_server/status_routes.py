"""The routes that tell how a loop is doing."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import asdict, replace
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from streaming_bls.errors import EventError
from streaming_bls.events.replies import BaseStatus, Fault, ServedPolicy, Snapshot, Status
from streaming_bls.loop.control import Control
from streaming_bls.loop.log.records import Counts
from streaming_bls.loop.metrics import Exposition
from streaming_bls.loop.prediction_server.admin_routes import snapshot_entries
from streaming_bls.loop.prediction_server.http import Call, Response, Route, json_response
from streaming_bls.loop.prediction_server.policy_subscription import PolicySubscription
from streaming_bls.loop.prediction_server.predictor import Predictor
from streaming_bls.loop.protocol import (
    PARAMETER_SERVER,
    IngestorStatus,
    ParameterServerStatus,
    Peers,
    Reports,
    ServerStatus,
)
from streaming_bls.loop.state.checks import Checks

_POLICY_WAIT_S = 1.0
_LISTING_WAIT_S = 1.0
_DOUBTFUL_SAMPLE = (
    "the judged answers are among the most doubtful, so these are not the scores of all traffic"
)


class StatusRoutes:
    """Any prediction server answers for the whole loop, with what it last heard of the learner."""

    def __init__(
        self,
        name: str,
        predictor: Predictor,
        subscription: PolicySubscription,
        peers: Peers,
        control: Control,
    ) -> None:
        self._name, self._predictor, self._subscription = name, predictor, subscription
        self._peers, self._control = peers, control
        self._parameter_server: ParameterServerStatus | None = None
        self._snapshots: list[Snapshot] = []
        self._listing: asyncio.Task[None] | None = None

    def routes(self) -> list[Route]:
        received = (("received", "integer"),)
        return [
            Route("GET", "/healthz", "probe", self.health, dict[str, bool]),
            Route("GET", "/readyz", "probe", self.readiness, dict[str, bool]),
            Route("GET", "/metrics", "api", self.metrics, str),
            Route("GET", "/v1/status", "api", self.status, Status),
            Route("GET", "/v1/policy", "api", self.policy, ServedPolicy, query=received),
            # What the built-in page draws. It changes with the page, so it is not in OpenAPI.
            Route("GET", "/v1/overview", "api", self.overview),
        ]

    async def health(self, call: Call) -> Response:
        """This server is alive."""
        return json_response({"alive": True})

    async def readiness(self, call: Call) -> Response:
        """This server can predict, even if the log or the learner is down."""
        return json_response({"ready": True})

    async def metrics(self, call: Call) -> Response:
        """The metrics of the whole loop, for Prometheus."""
        text = Exposition(self._name, await self._peers.reports()).text()
        return Response(text, content_type=CONTENT_TYPE_PLAIN_0_0_4.encode())

    async def status(self, call: Call) -> Response:
        """The policy version, the actors, and what became of all feedback."""
        return json_response(self._status(await self._peers.reports()))

    async def policy(self, call: Call) -> Response:
        """This server's policy. Waits up to a second for it to reflect `received` events."""
        wanted = call.number("received", 0)
        with suppress(TimeoutError):
            async with asyncio.timeout(_POLICY_WAIT_S):
                while self._served().received < wanted:
                    await self._subscription.changed()
        return json_response(self._served())

    async def overview(self, call: Call) -> Response:
        reports = await self._peers.reports()
        status, learner = self._status(reports), self._predictor.learner
        servers = [report.status for report in reports.values() if report is not None]
        overview: dict[str, Any] = {
            "time": time.time(),
            "model": {
                "task": learner.spec.task,
                "annotation": learner.task.annotation,
                "learner": learner.spec.settings.learner,
                "explorer": learner.spec.settings.explorer,
                "labels": learner.task.labels,
                "names": learner.task.names,
                "takes_rules": learner.searches and learner.task.labels_words,
                "takes_threshold": learner.task.annotation == "spans" and learner.takes_shown,
                "takes_base": learner.spec.base == "request",
                "columns": learner.spec.columns,
                "label_column": learner.spec.label_column,
                "tags_itself": bool(learner.spec.tags),
                "new_labels": learner.spec.settings.new_labels or 0,
                "keep_types": learner.spec.keep_types,
                "tokeniser_version": learner.spec.tokeniser_version,
                "feedback_kinds": learner.feedback_kinds,
            },
            "predictions": sum(
                each.predictions for each in servers if isinstance(each, ServerStatus)
            ),
            "curve": self._parameter_server.curve.points() if self._parameter_server else [],
            "snapshots": await self._known_snapshots(),
        }
        return json_response(asdict(status) | overview)

    async def _known_snapshots(self) -> list[Snapshot]:
        """A store that hangs holds up one listing, not every page that is open."""
        if self._listing is None or self._listing.done():
            self._listing = asyncio.create_task(self._list_snapshots())
            await asyncio.wait([self._listing], timeout=_LISTING_WAIT_S)
        return self._snapshots

    async def _list_snapshots(self) -> None:
        with suppress(EventError):
            self._snapshots = await snapshot_entries(self._control, self._parameter_server)

    def _served(self) -> ServedPolicy:
        held = self._predictor.replica.held
        counts = held.counts or Counts()
        return ServedPolicy(held.version, counts.received - counts.pending)

    def _status(self, reports: Reports) -> Status:
        report = reports.get(PARAMETER_SERVER)
        if report is not None and isinstance(report.status, ParameterServerStatus):
            self._parameter_server = report.status
        held = self._predictor.replica.held
        version, counts = held.version, held.counts or Counts()
        learning = self._parameter_server
        if learning is not None and learning.policy_version >= version:
            version, counts = learning.policy_version, learning.counts
        healths = {name: each.health for name, each in reports.items() if each is not None}
        statuses = [each.status for each in reports.values() if each is not None]
        logged = sum(each.logged_events for each in statuses if isinstance(each, IngestorStatus))
        status = Status(
            self._name,
            version,
            paused=learning is not None and learning.paused,
            feedback=asdict(counts),
            actors=[report.actor for report in reports.values() if report is not None],
            down=[name for name, each in reports.items() if each is None or not each.is_up],
            backlog=max(0, logged - counts.received),
            standby=held.duty != "active",
            faults=[
                Fault(name, it.permanent, it.fault) for name, it in healths.items() if it.fault
            ],
            warnings={kind: text for it in healths.values() for kind, text in it.warnings.items()},
        )
        if learning is not None:
            status.guard, status.gain = learning.guard, learning.gain
            status.threshold = learning.threshold
            status.failed, status.skipped = learning.statistics.failed, learning.statistics.skipped
            status.distrusted_reviewers = learning.distrusted_reviewers
        self._add_doubt(status, statuses)
        return status

    def _add_doubt(self, status: Status, statuses: Sequence[object]) -> None:
        learner = self._predictor.learner
        checks = self._parameter_server.checks if self._parameter_server else Checks()
        recent = [it for each in statuses if isinstance(each, ServerStatus) for it in each.doubts]
        alone = [doubt for doubt, had_base in recent if not had_base]
        status.doubt = checks.levels(learner.task.metric, alone, len(recent) - len(alone))
        if learner.imitates:
            shares = [each.imitated_share for each in statuses if isinstance(each, IngestorStatus)]
            agreement = checks.agreement(learner.task.metric)
            status.base = BaseStatus(checks.imitated, agreement, round(min([1.0, *shares]), 3))
        if status.gain and checks.favours_doubt([doubt for doubt, _ in recent]):
            note = "; ".join(filter(None, [status.gain.note, _DOUBTFUL_SAMPLE]))
            status.gain = replace(status.gain, note=note)
