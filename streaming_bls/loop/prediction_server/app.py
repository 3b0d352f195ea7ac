"""The ASGI application: finding a request's route, and answering whatever happens."""

import logging
from collections.abc import Iterable
from time import perf_counter

from streaming_bls.errors import EventError
from streaming_bls.loop.metrics import ServerMetrics
from streaming_bls.loop.prediction_server.access import PREFLIGHT_HEADERS, Access
from streaming_bls.loop.prediction_server.budgets import BodyBudget
from streaming_bls.loop.prediction_server.http import (
    Call,
    Message,
    Receive,
    Response,
    Route,
    Send,
    error_response,
)
from streaming_bls.settings.serving import ServingSettings

_BUFFERED_BODIES = 4  # Of the largest size.
logger = logging.getLogger(__name__)


class App:
    def __init__(
        self, routes: Iterable[Route], settings: ServingSettings, metrics: ServerMetrics
    ) -> None:
        self._routes: dict[str, dict[str, Route]] = {}
        for route in routes:
            self._routes.setdefault(route.path, {})[route.method] = route
        self._access, self._metrics = Access(settings), metrics
        self._buffers = BodyBudget(_BUFFERED_BODIES * settings.max_body_bytes)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        began, call = perf_counter(), Call(scope, receive, self._buffers)
        path = scope["path"] if scope["path"] in self._routes else self._pattern_of(scope["path"])
        try:
            response = await self._respond(call, path)
        except EventError as error:
            response = error_response(error.with_traceback(None))  # That holds the body.
            call.finish()
            await call.discard_body()
        except Exception:
            logger.exception("%s %s failed", scope["method"], scope["path"])
            response = error_response(EventError("internal", "the server failed; see its log"))
        finally:
            call.finish()
        headers = (
            (b"content-type", response.content_type),
            (b"content-length", b"%d" % len(response.body)),
            *response.headers,
            *self._access.cors_headers(call.headers),
        )
        await send({"type": "http.response.start", "status": response.status, "headers": headers})
        await send({"type": "http.response.body", "body": response.body})
        self._metrics.requests(path, response.status).inc()
        self._metrics.durations(path).observe(perf_counter() - began)

    def _pattern_of(self, path: str) -> str:
        for pattern in self._routes:
            if pattern.endswith("{id}") and path.startswith(pattern.removesuffix("{id}")):
                return pattern
        return "other"

    async def _respond(self, call: Call, path: str) -> Response:
        method, routes = call.scope["method"], self._routes.get(path, {})
        route = routes.get("GET" if method == "HEAD" else method)
        self._access.check(call.headers, "page" if route is None else route.clearance)
        if route is not None:
            return await route.handler(call)
        if not routes:
            raise EventError("not_found", "there is no such route; /openapi.json lists them")
        if method == "OPTIONS":
            return Response(b"", headers=PREFLIGHT_HEADERS)
        allowed = ", ".join(routes)
        response = error_response(EventError("method_not_allowed", f"{path} takes {allowed}"))
        return response._replace(headers=((b"allow", allowed.encode()),))
