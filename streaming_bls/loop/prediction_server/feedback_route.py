"""The route `POST /v1/feedback`."""

import asyncio
from codecs import BOM_UTF8
from collections.abc import Iterator

from streaming_bls.errors import EventError
from streaming_bls.events.decoding import MAX_FEEDBACK_BYTES, decode_feedback
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.replies import Accepted, Refusal
from streaming_bls.loop.log.envelopes import unwrap
from streaming_bls.loop.log.event_log import EventLog
from streaming_bls.loop.prediction_server.group_commit import GroupCommit
from streaming_bls.loop.prediction_server.http import (
    Call,
    Response,
    Route,
    array_routes,
    json_response,
    refusal,
)
from streaming_bls.loop.prediction_server.intake import Intake

_ACCEPTED = 202
_SLICE_BYTES = 256 * 1024  # Of an array, between which other callers get their turn.


class FeedbackRoute:
    """Puts well-formed events on the feedback topic, as arrays, without their envelopes."""

    def __init__(self, log: EventLog, log_timeout_s: float, intake: Intake) -> None:
        self._intake = intake
        self._log: GroupCommit[bytes] = GroupCommit(
            lambda events: log.append("feedback", list(_records(events)), log_timeout_s),
            log_timeout_s,
            probes=False,
        )

    def routes(self) -> list[Route]:
        route = Route("POST", "/v1/feedback", "api", self.feedback, Accepted, Feedback, _ACCEPTED)
        return array_routes(route)

    async def feedback(self, call: Call) -> Response:
        """Judge one prediction, or each of an array."""
        body, items = await self._intake.read(call, enveloped=True)
        if items is None:
            return json_response(await self.send(body), _ACCEPTED)
        answers: list[Accepted | Refusal] = []
        valid, size = [], 0
        for event in (unwrap(bytes(item)) for item in items):
            try:
                answers.append(_accepted(event))
                valid.append(event)
            except EventError as error:
                answers.append(refusal(error))
            if (size := size + len(event)) >= _SLICE_BYTES:
                size = 0
                await asyncio.sleep(0)
        if valid:
            await self._write(valid)
        return json_response(answers, _ACCEPTED)

    async def send(self, event: bytes) -> Accepted:
        accepted = _accepted(event)
        await self._write([event.removeprefix(BOM_UTF8)])
        return accepted

    async def _write(self, events: list[bytes]) -> None:
        self._intake.queue.take(len(events))
        try:
            written = await self._log.write(events)
        finally:
            self._intake.queue.give_back(len(events))
        if not written:
            raise EventError(
                "log_unavailable", "the log did not confirm the feedback; send it again"
            )


def _accepted(event: bytes) -> Accepted:
    return Accepted(decode_feedback(event).id, accepted=True)


def _records(events: list[bytes]) -> Iterator[bytes]:
    """Arrays that a topic with Kafka's default limit of a megabyte takes."""
    start = size = 0
    for index, event in enumerate(events):
        if size + len(event) > MAX_FEEDBACK_BYTES:
            yield b"[%b]" % b",".join(events[start:index])
            start, size = index, 0
        size += len(event)
    yield b"[%b]" % b",".join(events[start:])
