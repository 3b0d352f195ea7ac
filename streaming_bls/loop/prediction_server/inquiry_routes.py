"""The routes that answer "why?": of a token's label, and of what became of feedback."""

import asyncio

from msgspec.structs import replace

from streaming_bls.errors import EventError
from streaming_bls.events.decoding import decode_as
from streaming_bls.events.explanation import ExplainRequest, Explanation
from streaming_bls.events.replies import Outcome, RejectedPage
from streaming_bls.explaining import explain
from streaming_bls.limits import MAX_ID_LENGTH
from streaming_bls.loop.log.event_log import EventLog
from streaming_bls.loop.log.journal import journal_end
from streaming_bls.loop.log.rejections import read_rejections
from streaming_bls.loop.prediction_server.access import Access
from streaming_bls.loop.prediction_server.admin_routes import in_thread
from streaming_bls.loop.prediction_server.http import Call, Response, Route, json_response
from streaming_bls.loop.prediction_server.intake import Intake
from streaming_bls.loop.prediction_server.predictor import Predictor
from streaming_bls.loop.protocol import Peers

_OUTCOMES = "/v1/feedback/"
_PAGE, _LARGEST_PAGE = 100, 1_000
# A message may quote its event.
_WITHHELD = {"event": None, "event_base64": None, "message": "the admin key shows the event"}


class InquiryRoutes:
    """Each kind of work takes one thread at a time, so that none crowds out the predictions."""

    def __init__(
        self, predictor: Predictor, peers: Peers, log: EventLog, intake: Intake, access: Access
    ) -> None:
        self._access = access
        self._predictor, self._peers, self._log, self._intake = predictor, peers, log, intake
        self._explaining, self._reading = asyncio.Lock(), asyncio.Lock()

    def routes(self) -> list[Route]:
        paging = (("start", "integer"), ("limit", "integer"))
        return [
            Route("POST", "/v1/explain", "api", self.explain, Explanation, ExplainRequest),
            Route("GET", _OUTCOMES + "{id}", "api", self.outcome, Outcome),
            Route("GET", "/v1/rejected", "api", self.rejected, RejectedPage, query=paging),
        ]

    async def explain(self, call: Call) -> Response:
        """What each feature, the encoder and the base gave to the answer for one token."""
        request = decode_as((await self._intake.read(call))[0], ExplainRequest)
        async with self._explaining:
            learner, version = self._predictor.learner, self._predictor.replica.held.version
            return json_response(await asyncio.to_thread(explain, learner, request, version))

    async def outcome(self, call: Call) -> Response:
        """What became of the last feedback event for a prediction."""
        decision_id = call.scope["path"].removeprefix(_OUTCOMES)
        if not 0 < len(decision_id) <= MAX_ID_LENGTH:
            raise EventError("invalid_request", f"an id has 1 to {MAX_ID_LENGTH} characters")
        outcome = await self._peers.outcome(decision_id)
        if outcome is not None and outcome.outcome == "learned":
            # That is so only once the parameter server has judged it.
            if await self._peers.applied(await in_thread(journal_end, self._log) - 1):
                outcome = await self._peers.outcome(decision_id)
            else:
                outcome = Outcome(decision_id, "pending")
        if outcome is None:
            raise EventError("learner_unavailable", "the ingestor, which knows, is not up")
        return json_response(outcome)

    async def rejected(self, call: Call) -> Response:
        """A page of the events that taught nothing, oldest first. Bodies need the admin key."""
        start, limit = call.number("start", 0), call.number("limit", _PAGE, _LARGEST_PAGE)
        async with self._reading:
            page = await in_thread(read_rejections, self._log, start, limit)
        if not self._access.may_read_events(call.headers):
            page.events = [replace(each, **_WITHHELD) for each in page.events]
        return json_response(page)
