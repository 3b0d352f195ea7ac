"""Label Studio's ML back end: predictions for its editor, and its annotations as feedback."""

import hashlib
from bisect import bisect_left, bisect_right
from operator import itemgetter
from typing import Any
from urllib.parse import quote_plus

from msgspec import Struct, field

from streaming_bls.errors import EventError
from streaming_bls.events.decoding import decode_as
from streaming_bls.events.prediction import Prediction, Request
from streaming_bls.loop.prediction_server.adapters.labelling_config import TextControl, find_control
from streaming_bls.loop.prediction_server.feedback_route import FeedbackRoute
from streaming_bls.loop.prediction_server.http import (
    Call,
    Response,
    Route,
    encode_json,
    json_response,
)
from streaming_bls.loop.prediction_server.intake import Intake
from streaming_bls.loop.prediction_server.predict_route import PredictRoute
from streaming_bls.loop.prediction_server.predictor import Predictor
from streaming_bls.scores.spans import without_overlaps

_ROOT = "/label-studio"
_SUBMISSIONS = ("ANNOTATION_CREATED", "ANNOTATION_UPDATED")
_REDIRECT = 307


# These hold only what is read. The rest of the bodies has credentials in it.
class _Setup(Struct):
    schema: str


class _StudioTask(Struct):
    data: dict[str, Any]


class _Asking(Struct):
    tasks: list[_StudioTask]
    label_config: str


class _Action(Struct):
    action: str


class _Value(Struct):
    start: Any = None  # Other controls have offsets of other kinds.
    end: Any = None
    labels: list[str] = []
    choices: list[str] = []


class _Region(Struct):
    from_name: str | None = None
    value: _Value = field(default_factory=_Value)


class _Highlight(Struct, frozen=True):
    start: int
    end: int
    label: str


class _Submitted(Struct):
    id: int
    result: list[_Region] | None = None
    was_cancelled: bool = False
    completed_by: int | None = None
    updated_by: int | None = None


class _Project(Struct):
    id: int
    label_config: str


class _Submission(Struct):
    annotation: _Submitted
    task: _StudioTask
    project: _Project


class LabelStudioRoutes:
    """A webhook brings the text and no id of ours. So the editor's predictions are not logged, and
    an annotation judges an answer that is made for it when it comes."""

    def __init__(
        self, predictor: Predictor, predict: PredictRoute, feedback: FeedbackRoute, intake: Intake
    ) -> None:
        self._predictor, self._predict, self._feedback = predictor, predict, feedback
        self._intake = intake

    def routes(self) -> list[Route]:
        return [
            Route("GET", f"{_ROOT}/health", "api", self.health),
            Route("POST", f"{_ROOT}/setup", "api", self.setup),
            Route("POST", f"{_ROOT}/predict", "api", self.predict),
            Route("POST", f"{_ROOT}/webhook", "api", self.webhook),
        ]

    async def health(self, call: Call) -> Response:
        return json_response({"status": "UP"})

    async def setup(self, call: Call) -> Response:
        """Of a refusal, Label Studio shows only the address. So it is sent to one that says why."""
        config = decode_as(await self._intake.body(call), _Setup).schema
        try:
            self._control(config)
        except EventError as error:
            if "because" in call.query:
                raise
            place = "setup?because=" + quote_plus(error.message, safe="',:$")
            return Response(b"{}", _REDIRECT, headers=((b"location", place.encode()),))
        return json_response({"model_version": _version(self._predictor.replica.held.version)})

    async def predict(self, call: Call) -> Response:
        """A text that the model cannot read gets no prediction, and spoils no other's."""
        asking = decode_as(await self._intake.body(call), _Asking)
        control = self._control(asking.label_config)
        texts = _texts(control, asking.tasks)
        answers = await self._predict.answer_all([Request(text=it, learn=False) for it in texts])
        results = [
            _prediction(control, answer, text) if isinstance(answer, Prediction) else []
            for answer, text in zip(answers, texts, strict=True)
        ]
        return json_response({"results": results})

    async def webhook(self, call: Call) -> Response:
        """The id is made of what an annotation says, so the join drops it if it comes again."""
        body = await self._intake.body(call)
        if decode_as(body, _Action).action not in _SUBMISSIONS:
            return json_response({})
        submission = decode_as(body, _Submission)
        annotation, control = submission.annotation, self._control(submission.project.label_config)
        text = control.text_of(submission.task.data)
        values = [it.value for it in annotation.result or () if it.from_name == control.name]
        chosen = [choice for value in values for choice in value.choices]
        if annotation.was_cancelled or (control.kind == "choices" and not chosen):
            return json_response({})
        spans = [_Highlight(it.start, it.end, label) for it in values for label in it.labels]
        spans = decode_as(encode_json(spans), list[_Highlight])  # This checks the offsets' types.
        said = hashlib.sha256(encode_json([text, chosen, sorted(map(encode_json, spans))]))
        name = f"label-studio-{submission.project.id}-{annotation.id}-{said.hexdigest()[:12]}"
        (answer,) = await self._predict.answer_all([Request(id=name, text=text)])
        if isinstance(answer, EventError):
            raise answer
        if not answer.logged:
            raise EventError("log_unavailable", "the log is down, so the annotation is not learned")
        event: dict[str, Any] = {"label": chosen[0]} if chosen else _edits(answer, spans)
        if reviewer := annotation.updated_by or annotation.completed_by:
            event["reviewer"] = f"label-studio-{reviewer}"
        return json_response(await self._feedback.send(encode_json({"id": name, **event})))

    def _control(self, config: str) -> TextControl:
        return find_control(config, self._predictor.learner.task)


def _version(policy_version: int) -> str:
    """Label Studio asks again for a task only when this has changed."""
    return f"streaming-bls-{policy_version}"


def _texts(control: TextControl, tasks: list[_StudioTask]) -> list[str]:
    """A task with no text gets an empty one. If none has a text, the config is at fault."""
    texts, faults = [], []
    for task in tasks:
        try:
            texts.append(control.text_of(task.data))
        except EventError as error:
            texts.append("")
            faults.append(error)
    if faults and len(faults) == len(tasks):
        raise faults[0]
    return texts


def _prediction(control: TextControl, answer: Prediction, text: str) -> dict[str, Any]:
    """Its `score` falls as doubt rises, so sorting tasks by it puts the doubtful ones first."""
    place = {"from_name": control.name, "to_name": control.to_name, "type": control.kind}
    if answer.classes:
        score = answer.classes[0].probability
        regions = [place | {"value": {"choices": [control.name_of(answer.label)]}, "score": score}]
    else:
        score, regions = round(1 / (1 + (answer.doubt or 0)), 4), []
        for span in answer.spans or ():
            words = {"start": span.start, "end": span.end, "text": text[span.start : span.end]}
            value = words | {"labels": [control.name_of(span.label)]}
            regions.append(place | {"value": value, "score": span.confidence})
    return {"model_version": _version(answer.policy_version), "score": score, "result": regions}


def _edits(answer: Prediction, marked: list[_Highlight]) -> dict[str, Any]:
    """Adding a span that was shown confirms it."""
    wanted = _learnable(marked, answer.offsets or [])
    shown = [_Highlight(it.start or 0, it.end or 0, it.label) for it in answer.spans or ()]
    kept = {*wanted}
    return {"remove": [it for it in shown if it not in kept], "add": wanted, "complete": True}


def _learnable(marked: list[_Highlight], tokens: list[tuple[int, int]]) -> list[_Highlight]:
    """The editor allows regions that feedback does not, and one would cost the whole annotation.

    Each is trimmed to the tokens, and goes if it covers none or a longer one overlaps it.
    """
    trimmed = []
    for span in marked:
        first = bisect_right(tokens, span.start, key=itemgetter(1))
        after = bisect_left(tokens, (span.end,))
        if first < after and span.start < span.end:
            start, end = max(span.start, tokens[first][0]), min(span.end, tokens[after - 1][1])
            trimmed.append((start, end, span.label))
    return [_Highlight(*span) for span in without_overlaps(trimmed)]
