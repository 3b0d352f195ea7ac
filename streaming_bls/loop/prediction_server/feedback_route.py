"""The route `POST /v1/feedback`."""

from codecs import BOM_UTF8
from collections.abc import Iterator

from msgspec import Raw

from streaming_bls.errors import EventError
from streaming_bls.events.decoding import MAX_FEEDBACK_BYTES, decode_feedback
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.replies import Accepted, Refusal
from streaming_bls.loop.log.event_log import EventLog
from streaming_bls.loop.prediction_server.group_commit import GroupCommit
from streaming_bls.loop.prediction_server.http import Call, Response, Route, json_response, refusal
from streaming_bls.loop.prediction_server.intake import Intake

_ACCEPTED = 202


class FeedbackRoute:
    """Puts well-formed events on the feedback topic, as arrays, exactly as they were sent."""

    def __init__(self, log: EventLog, log_timeout_s: float, intake: Intake) -> None:
        self._intake = intake
        self._log: GroupCommit[bytes | Raw] = GroupCommit(
            lambda events: log.append("feedback", list(_records(events)), log_timeout_s),
            log_timeout_s,
            probes=False,
        )

    def routes(self) -> list[Route]:
        gives, takes = Accepted | list[Accepted | Refusal], Feedback | list[Feedback]
        return [Route("POST", "/v1/feedback", "api", self.feedback, gives, takes, _ACCEPTED)]

    async def feedback(self, call: Call) -> Response:
        """Judge one prediction, or each of an array."""
        body, items = await self._intake.read(call)
        if items is None:
            accepted = Accepted(decode_feedback(body).id, accepted=True)
            await self._write([body.removeprefix(BOM_UTF8)])
            return json_response(accepted, _ACCEPTED)
        answers = [_answer(item) for item in items]
        pairs = zip(items, answers, strict=True)
        if valid := [item for item, answer in pairs if isinstance(answer, Accepted)]:
            await self._write(list(valid))
        return json_response(answers, _ACCEPTED)

    async def _write(self, events: list[bytes | Raw]) -> None:
        self._intake.queue.take(len(events))
        try:
            written = await self._log.write(events)
        finally:
            self._intake.queue.give_back(len(events))
        if not written:
            raise EventError(
                "log_unavailable", "the log did not confirm the feedback; send it again"
            )


def _answer(item: Raw) -> Accepted | Refusal:
    try:
        return Accepted(decode_feedback(item).id, accepted=True)
    except EventError as error:
        return refusal(error)


def _records(events: list[bytes | Raw]) -> Iterator[bytes]:
    """Arrays that a topic with Kafka's default limit of a megabyte takes."""
    start = size = 0
    for index, event in enumerate(events):
        if size + len(event) > MAX_FEEDBACK_BYTES:
            yield b"[%b]" % b",".join(events[start:index])
            start, size = index, 0
        size += len(event)
    yield b"[%b]" % b",".join(events[start:])
