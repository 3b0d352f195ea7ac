"""The HTTP interface of Presidio's analyser."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal

import regex
from msgspec import Meta, Struct

from streaming_bls.errors import EventError
from streaming_bls.events.decoding import decode_as
from streaming_bls.events.prediction import Prediction, Request, Threshold
from streaming_bls.limits import MAX_ID_LENGTH
from streaming_bls.loop.prediction_server.http import (
    STATUS_OF_CODE,
    Call,
    Response,
    Route,
    json_response,
)
from streaming_bls.loop.prediction_server.intake import Intake
from streaming_bls.loop.prediction_server.predict_route import PredictRoute
from streaming_bls.loop.prediction_server.predictor import Predictor, new_ids

_ROOT = "/presidio"
_BAD_REQUEST = 400
_EVEN = 0.5
_ROOM_FOR_PLACE = 8  # In an id, for the place of a text in its list.
_VISIBLE = regex.compile(r"[^\s\p{Cc}\p{Cf}]")  # A text with none has no tokens, and no spans.

Handler = Callable[[Call], Awaitable[Response]]


class _Analysis(Struct):
    """As in Presidio, other fields are passed over. `language` and `context` are among them."""

    text: str | list[str]
    entities: list[str] | None = None
    score_threshold: float | None = None
    correlation_id: Annotated[str, Meta(max_length=MAX_ID_LENGTH - _ROOM_FOR_PLACE)] | None = None
    allow_list: list[str] | None = None
    allow_list_match: Literal["exact", "regex"] | None = None
    ad_hoc_recognizers: list[Any] | None = None

    def __post_init__(self) -> None:
        # To pass over this one would leave in a text what its caller meant to have found.
        if self.ad_hoc_recognizers:
            raise ValueError("`ad_hoc_recognizers` are not run; `rules add` gives the loop them")
        if self.allow_list and self.allow_list_match == "regex":
            raise ValueError("`allow_list_match` must be `exact`")


class PresidioRoutes:
    def __init__(self, predictor: Predictor, predict: PredictRoute, intake: Intake) -> None:
        self._predictor, self._predict, self._intake = predictor, predict, intake

    def routes(self) -> list[Route]:
        return [
            Route("GET", f"{_ROOT}/health", "probe", self.health),
            Route("GET", f"{_ROOT}/supportedentities", "api", _plain_errors(self.entities)),
            Route("POST", f"{_ROOT}/analyze", "api", _plain_errors(self.analyze)),
        ]

    async def health(self, call: Call) -> Response:
        return Response(b"Presidio Analyzer service is up", content_type=b"text/plain")

    async def entities(self, call: Call) -> Response:
        return json_response(self._types())

    async def analyze(self, call: Call) -> Response:
        analysis, types = decode_as(await self._intake.body(call), _Analysis), self._types()
        asked = map(self._predictor.learner.task.renaming.of, analysis.entities or types)
        if not (wanted := {*asked} & {*types}):
            raise EventError("unknown_label", "the model finds none of these `entities`")
        name = analysis.correlation_id or new_ids(1)[0]
        if isinstance(analysis.text, str):
            texts = {name: analysis.text}
        else:
            texts = {f"{name}-{at}": text for at, text in enumerate(analysis.text)}
        allowed, least = {*(analysis.allow_list or ())}, analysis.score_threshold or 0
        requests = [
            Request(id=key, text=text, threshold=self._threshold_for(least))
            for key, text in texts.items()
            if _VISIBLE.search(text)
        ]
        found: dict[str, list[dict[str, Any]]] = {key: [] for key in texts}
        for answer in await self._predict.answer_all(requests):
            if isinstance(answer, EventError):
                raise answer
            found[answer.id] = _results(answer, texts[answer.id], wanted, allowed, least)
        response = json_response(found[name] if name in found else [*found.values()])
        if analysis.correlation_id:
            return response
        return response._replace(headers=((b"x-correlation-id", name.encode()),))

    def _threshold_for(self, least: float) -> Threshold | None:
        """A lower default would join doubtful tokens to a sure span, and all would be left out."""
        default = self._predictor.replica.held.threshold
        if default is None or least <= default:
            return None
        return least if least < _EVEN else {}  # The second asks for the best answer.

    def _types(self) -> list[str]:
        task = self._predictor.learner.task
        if task.annotation != "spans":
            raise EventError("invalid_request", f"the task {task.spec.task} has no spans to find")
        return task.names


def _results(
    answer: Prediction, text: str, wanted: set[str], allowed: set[str], least: float
) -> list[dict[str, Any]]:
    return [
        {"entity_type": span.label, "start": span.start, "end": span.end, "score": span.confidence}
        | {"analysis_explanation": None}
        for span in answer.spans or ()
        if span.label in wanted and span.confidence >= least
        if text[span.start : span.end] not in allowed
    ]


def _plain_errors(handler: Handler) -> Handler:
    """Presidio's clients read `error` as a string."""

    async def handle(call: Call) -> Response:
        try:
            return await handler(call)
        except EventError as error:
            await call.discard_body()
            status = STATUS_OF_CODE.get(error.code, _BAD_REQUEST)
            return json_response({"error": error.message}, status)

    return handle
