"""One prediction server: the application under uvicorn, following the published policy."""

import asyncio
import gc
import threading
from pathlib import Path

import uvicorn
import uvloop

from streaming_bls.loop.control import Control
from streaming_bls.loop.log import open_log
from streaming_bls.loop.metrics import ServerMetrics
from streaming_bls.loop.prediction_server.access import Access
from streaming_bls.loop.prediction_server.adapters.label_studio import LabelStudioRoutes
from streaming_bls.loop.prediction_server.adapters.presidio import PresidioRoutes
from streaming_bls.loop.prediction_server.admin_routes import AdminRoutes
from streaming_bls.loop.prediction_server.app import App
from streaming_bls.loop.prediction_server.edit_routes import EditRoutes
from streaming_bls.loop.prediction_server.example_routes import ExampleRoutes
from streaming_bls.loop.prediction_server.feedback_route import FeedbackRoute
from streaming_bls.loop.prediction_server.http_protocol import HttpProtocol
from streaming_bls.loop.prediction_server.inquiry_routes import InquiryRoutes
from streaming_bls.loop.prediction_server.intake import Intake
from streaming_bls.loop.prediction_server.openapi import schema_routes
from streaming_bls.loop.prediction_server.page import page_routes
from streaming_bls.loop.prediction_server.policy_subscription import PolicySubscription
from streaming_bls.loop.prediction_server.ports import shared_socket
from streaming_bls.loop.prediction_server.predict_route import PredictRoute
from streaming_bls.loop.prediction_server.predictor import Predictor
from streaming_bls.loop.prediction_server.replica import Replica
from streaming_bls.loop.prediction_server.review_route import ReviewRoute
from streaming_bls.loop.prediction_server.status_routes import StatusRoutes
from streaming_bls.loop.protocol import Health, Peers, ServerStatus
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.serving import ServingSettings

_DRAIN_S = 10
_POLICY_CHECK_S = 0.05
_OBJECTS_BETWEEN_COLLECTIONS = 20_000  # More than the requests in hand hold, so few survive one.


class _Uvicorn(uvicorn.Server):
    stop: threading.Event

    async def main_loop(self) -> None:
        """Wake once a second, to renew the `Date` header, where uvicorn would wake ten times."""
        while not await self.on_tick(0) and not await asyncio.to_thread(self.stop.wait, 1):
            pass


class PredictionServer:
    """It listens only once it can predict, or it would draw callers away from those that can."""

    def __init__(
        self, serving: ServingSettings, log: LogSettings, state: Path, peers: Peers
    ) -> None:
        self._serving, self._log = serving, open_log(log, state)
        self._metrics = metrics = ServerMetrics()
        self._predictor = Predictor(Replica(), log.share)
        self._subscription = PolicySubscription(self._predictor, peers, metrics)
        intake, control = Intake(serving), Control(log, state)
        metrics.queued.set_function(lambda: intake.queue.held)
        self._predict = PredictRoute(
            self._predictor, self._log, serving.log_timeout, intake, metrics
        )
        feedback = FeedbackRoute(self._log, serving.log_timeout, intake)
        routes = [
            *self._predict.routes(),
            *feedback.routes(),
            *LabelStudioRoutes(self._predictor, self._predict, feedback, intake).routes(),
            *PresidioRoutes(self._predictor, self._predict, intake).routes(),
            *InquiryRoutes(self._predictor, peers, self._log, intake, Access(serving)).routes(),
            *StatusRoutes(log.name, self._predictor, self._subscription, peers, control).routes(),
            *EditRoutes(control, peers, self._predictor).routes(),
            *ReviewRoute(self._predictor, peers).routes(),
            *ExampleRoutes(control, peers, self._predictor).routes(),
            *AdminRoutes(control, peers, self._predictor).routes(),
        ]
        app = App([*routes, *schema_routes(routes), *page_routes()], serving, metrics)
        self._uvicorn = _Uvicorn(_uvicorn_config(app, serving))

    def status(self) -> ServerStatus | None:
        version = self._predictor.replica.held.version
        return self._metrics.status(version) if self._uvicorn.started else None

    def health(self) -> Health:
        return Health(self._predict.log.fault)

    def run(self, stop: threading.Event) -> None:
        """Serve until `stop` is set, then answer the requests in hand."""
        uvloop.run(self._run(stop))

    async def _run(self, stop: threading.Event) -> None:
        async with asyncio.TaskGroup() as tasks:
            following = tasks.create_task(self._subscription.run())
            while self._predictor.replica.learner is None and not stop.is_set():
                await asyncio.sleep(_POLICY_CHECK_S)
            if not stop.is_set():
                # What numba and Ray have loaded is for good; collecting it would stall requests.
                gc.freeze()
                gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
                listener = shared_socket(self._serving.host, self._serving.port)
                self._uvicorn.stop = stop
                await self._uvicorn.serve([listener])
            following.cancel()


def _uvicorn_config(app: App, serving: ServingSettings) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http=HttpProtocol,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=serving.keep_alive,
        timeout_graceful_shutdown=_DRAIN_S,
    )
