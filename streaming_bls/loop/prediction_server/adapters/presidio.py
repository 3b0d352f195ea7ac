"""The HTTP interface of Presidio's analyser."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from streaming_bls.errors import EventError
from streaming_bls.events.decision import Decision
from streaming_bls.events.decoding import decode_as
from streaming_bls.events.prediction import EVEN_CHANCE, Prediction, Request, Span, Threshold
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
_ROOM_FOR_PLACE = 8  # In an id, for the place of a text in its list.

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
        task, threshold = self._predictor.learner.task, self._threshold_for(least)

        def is_shown(span: Span, text: str) -> bool:
            is_allowed = text[span.start : span.end] in allowed
            return span.label in wanted and span.confidence >= least and not is_allowed

        def note_withheld(decisions: list[Decision]) -> None:
            for decision, it in zip(decisions, task.respond(decisions, logged=False), strict=True):
                hidden = [span for span in it.spans or () if not is_shown(span, texts[it.id])]
                decision.withheld = [(span.start or 0, span.end or 0) for span in hidden] or None

        requests = [Request(id=key, text=text, threshold=threshold) for key, text in texts.items()]
        answers, found = await self._predict.answer_all(requests, note_withheld), {}
        for (key, text), answer in zip(texts.items(), answers, strict=True):
            found[key] = [_result(it) for it in self._spans(answer, text) if is_shown(it, text)]
        response = json_response(found[name] if name in found else [*found.values()])
        if analysis.correlation_id:
            return response
        return response._replace(headers=((b"x-correlation-id", name.encode()),))

    def _spans(self, answer: Prediction | EventError, text: str) -> list[Span]:
        """The loop refuses a text with no tokens, and Presidio finds nothing in it."""
        if isinstance(answer, Prediction):
            return answer.spans or []
        if answer.code == "too_large" or self._predictor.learner.tokeniser.split(text).tokens:
            raise answer
        return []

    def _threshold_for(self, least: float) -> Threshold | None:
        """A lower default would join doubtful tokens to a sure span, and all would be left out."""
        default = self._predictor.replica.held.threshold
        if default is None or least <= default:
            return None
        return least if least < EVEN_CHANCE else {}  # The second asks for the best answer.

    def _types(self) -> list[str]:
        task = self._predictor.learner.task
        if task.annotation != "spans":
            raise EventError("invalid_request", f"the task {task.spec.task} has no spans to find")
        return task.names


def _result(span: Span) -> dict[str, Any]:
    place = {"entity_type": span.label, "start": span.start, "end": span.end}
    return place | {"score": span.confidence, "analysis_explanation": None}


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
