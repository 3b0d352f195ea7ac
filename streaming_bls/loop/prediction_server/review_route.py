"""The route `GET /v1/admin/review`."""

from msgspec.structs import replace

from streaming_bls.errors import EventError
from streaming_bls.events.replies import ReviewItem
from streaming_bls.loop.prediction_server.admin_routes import require_active
from streaming_bls.loop.prediction_server.http import Call, Response, Route, json_response
from streaming_bls.loop.prediction_server.predictor import Predictor
from streaming_bls.loop.protocol import Doubtful, Peers

_ITEMS, _MOST_ITEMS = 10, 1_000


class ReviewRoute:
    def __init__(self, predictor: Predictor, peers: Peers) -> None:
        self._predictor, self._peers = predictor, peers

    def routes(self) -> list[Route]:
        limit = (("limit", "integer"),)
        return [
            Route("GET", "/v1/admin/review", "admin", self.review, list[ReviewItem], query=limit)
        ]

    async def review(self, call: Call) -> Response:
        """The most doubtful answers that still take feedback. Nobody else gets them for a while."""
        require_active(self._predictor)
        taken = await self._peers.review(call.number("limit", _ITEMS, _MOST_ITEMS))
        if taken is None:
            raise EventError("learner_unavailable", "the ingestor, which has the queue, is not up")
        return json_response([*map(self._item, taken)])

    def _item(self, doubtful: Doubtful) -> ReviewItem:
        """Feedback is on what was shown, which under `shown` is not the loop's own answer."""
        task = self._predictor.learner.task
        decision = task.renaming.decision(replace(doubtful.decision, own=None))
        (prediction,) = task.respond([decision], logged=True)
        prediction.doubt = doubtful.doubt
        given = decision.input
        item = ReviewItem(task.request_for(given), prediction, doubtful.time_ms / 1000)
        if given.text is not None:
            item.text, item.offset_unit = given.text, "utf16" if given.in_utf16 else "codepoint"
        return item
