"""The route `POST /v1/predict`."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Raw

from streaming_bls.errors import EventError
from streaming_bls.events.decision import Decision
from streaming_bls.events.decoding import decode_request
from streaming_bls.events.prediction import Prediction, Request
from streaming_bls.loop.log.decisions import encode_decisions
from streaming_bls.loop.log.event_log import EventLog
from streaming_bls.loop.metrics import ServerMetrics
from streaming_bls.loop.prediction_server.group_commit import GroupCommit
from streaming_bls.loop.prediction_server.http import (
    Call,
    Response,
    Route,
    array_routes,
    encode_json,
    json_response,
    refusal,
)
from streaming_bls.loop.prediction_server.idle_wait import Gatherer
from streaming_bls.loop.prediction_server.intake import Intake
from streaming_bls.loop.prediction_server.predictor import Decided, Predictor

MAX_ARRAY_TOKENS = 1_000_000
# A long array is predicted in slices of about this long, and other callers get their turn between.
_SLICE_S = 0.02
_FIRST_SLICE_BYTES = 4096
_MAX_SLICE_BYTES = 256 * 1024
_TOO_MANY_TOKENS = EventError(
    "too_large", f"the array holds more than {MAX_ARRAY_TOKENS} tokens; send this item in another"
)

Answers = list[Prediction | EventError]
Amend = Callable[[list[Decision]], None]


class _Turn(NamedTuple):
    """The single requests that arrive until the event loop is idle."""

    requests: list[Request]
    answers: asyncio.Task[Answers]


class PredictRoute:
    """The requests that arrive together share one call of the policy and one append to the log."""

    def __init__(
        self,
        predictor: Predictor,
        log: EventLog,
        log_timeout_s: float,
        intake: Intake,
        metrics: ServerMetrics,
    ) -> None:
        self._predictor, self._intake, self._metrics = predictor, intake, metrics

        def append(decisions: list[Decision]) -> None:
            log.append("decisions", encode_decisions(decisions), log_timeout_s)

        self.log = GroupCommit(append, log_timeout_s, probes=True)
        metrics.log_up.set_function(lambda: self.log.up)
        self._turns: dict[bool, _Turn] = {}
        self._gatherer = Gatherer()
        self._slice_bytes = _FIRST_SLICE_BYTES

    def routes(self) -> list[Route]:
        return array_routes(Route("POST", "/v1/predict", "api", self.predict, Prediction, Request))

    async def predict(self, call: Call) -> Response:
        """Predict one input, or each of an array."""
        body, items = await self._intake.read(call)
        queue, size = self._intake.queue, 1 if items is None else len(items)
        queue.take(size)
        try:
            if items is not None:
                return Response(await self._answer_array(items))
            request = decode_request(body)
            if self._predictor.is_slow([len(body)]):
                decided = await self._predictor.decide_in_thread([request], len(body))
                (answer,) = await self._publish([request], decided)
            else:
                answers, index = self._join_turn(request)
                answer = (await answers)[index]
        finally:
            queue.give_back(size)
        if isinstance(answer, EventError):
            raise answer
        return json_response(answer)

    async def answer_all(self, requests: Sequence[Request], amend: Amend | None = None) -> Answers:
        """For an adapter: as if the requests had come in an array.

        `amend` gets the decisions before they are logged.
        """
        self._intake.check_count(len(requests))
        self._intake.queue.take(len(requests))
        try:
            encoded = await self._answer_array([Raw(encode_json(it)) for it in requests], amend)
        finally:
            self._intake.queue.give_back(len(requests))
        return [
            EventError(**each["error"]) if "error" in each else msgspec.convert(each, Prediction)
            for each in msgspec.json.decode(encoded)
        ]

    def _join_turn(self, request: Request) -> tuple[asyncio.Task[Answers], int]:
        # Requests that log nothing take a turn of their own, which never waits for the log.
        learn = request.learn is not False
        if (turn := self._turns.get(learn)) is None:
            turn = self._turns[learn] = _Turn([], asyncio.create_task(self._answer_turn(learn)))
        turn.requests.append(request)
        return turn.answers, len(turn.requests) - 1

    async def _answer_array(self, items: list[Raw], amend: Amend | None = None) -> bytes:
        parts: list[asyncio.Task[bytes]] = []
        start = tokens = 0
        while start < len(items) and tokens <= MAX_ARRAY_TOKENS:
            began, (end, size) = time.perf_counter(), _slice_end(items, start, self._slice_bytes)
            decoded = [_decoded(item) for item in items[start:end]]
            requests = [each for each in decoded if isinstance(each, Request)]
            if self._predictor.is_slow([*map(len, items[start:end])]):
                decided = await self._predictor.decide_in_thread(requests, size)
            else:
                decided = await self._predictor.decide_aside(requests)
            decisions = [each for each in decided if isinstance(each, Decision)]
            tokens += sum(len(each.input.tokens) for each in decisions)
            if amend:
                amend(decisions)
            parts.append(asyncio.create_task(self._encoded_answers(decoded, requests, decided)))
            start = end
            fitting = int(size * _SLICE_S / (time.perf_counter() - began))
            self._slice_bytes = min(fitting, 2 * self._slice_bytes, _MAX_SLICE_BYTES)
            await asyncio.sleep(0)
            # One slice is logged while the next is predicted; more would only hold memory.
            if len(parts) > 1:
                await parts[-2]
        refused = [encode_json(refusal(_TOO_MANY_TOKENS))] * (len(items) - start)
        return b"[%b]" % b",".join([await part for part in parts] + refused)

    async def _encoded_answers(
        self, decoded: list[Request | EventError], requests: list[Request], decided: Decided
    ) -> bytes:
        answers = iter(await self._publish(requests, decided))
        merged = [next(answers) if isinstance(each, Request) else each for each in decoded]
        return encode_json(
            [refusal(each) if isinstance(each, EventError) else each for each in merged]
        )[1:-1]

    async def _answer_turn(self, learn: bool) -> Answers:
        await self._gatherer.wait()
        requests = self._turns.pop(learn).requests
        self._gatherer.last_size = len(requests)
        return await self._publish(requests, await self._predictor.decide_aside(requests))

    async def _publish(self, requests: Sequence[Request], decided: Decided) -> Answers:
        """Log the decisions that may be learned from, and answer."""
        to_log = [
            each
            for request, each in zip(requests, decided, strict=True)
            if request.learn is not False and isinstance(each, Decision)
        ]
        logged = bool(to_log) and await self.log.write(to_log)
        decisions = [each for each in decided if isinstance(each, Decision)]
        self._count(to_log, len(decisions), logged)
        for omitted in (it for each in decisions if each.left_out for it in each.left_out):
            self._metrics.left_out.labels(omitted.reason).inc()
        responses = self._predictor.learner.task.respond(decisions, logged=logged)
        self._metrics.doubts += [
            (response.doubt or 0.0, decision.input.base is not None)
            for response, decision in zip(responses, decisions, strict=True)
        ]
        predictions = iter(responses)
        answers = [next(predictions) if isinstance(each, Decision) else each for each in decided]
        for request, answer in zip(requests, answers, strict=True):
            if request.learn is False and isinstance(answer, Prediction):
                answer.logged = False
        return answers

    def _count(self, to_log: list[Decision], total: int, logged: bool) -> None:
        metrics = self._metrics
        (metrics.logged if logged else metrics.unlogged).inc(len(to_log))
        if calm := total - len(to_log):
            metrics.calm.inc(calm)
        if explored := sum(each.output.explored for each in to_log):
            metrics.explored.inc(explored)
        if control := sum(each.control for each in to_log):
            metrics.control.inc(control)


def _decoded(item: Raw) -> Request | EventError:
    try:
        return decode_request(item)
    except EventError as error:
        return error.with_traceback(None)


def _slice_end(items: list[Raw], start: int, wanted_bytes: int) -> tuple[int, int]:
    """The end and the size of the shortest slice from `start` that has `wanted_bytes`."""
    size = 0
    for index in range(start, len(items)):
        size += len(items[index])
        if size >= wanted_bytes:
            return index + 1, size
    return len(items), size
