"""The routes that teach examples, retrain on them, and forget someone's."""

import asyncio
import uuid
from typing import Any

from streaming_bls.errors import EventError, FileError
from streaming_bls.events.decoding import decode_as
from streaming_bls.events.example import Owners, Taught
from streaming_bls.events.replies import Forgetting, Retraining, RetrainRequest, Teaching
from streaming_bls.limits import MAX_ID_LENGTH, MAX_TEACHING_BYTES
from streaming_bls.loop.control import Control
from streaming_bls.loop.examples.kept import owners_of_taught
from streaming_bls.loop.log.names import digests
from streaming_bls.loop.prediction_server.admin_routes import (
    MAX_COMMAND_BYTES,
    answered,
    in_thread,
    refusing,
    require_active,
)
from streaming_bls.loop.prediction_server.http import Call, Response, Route, json_response
from streaming_bls.loop.prediction_server.predictor import Predictor
from streaming_bls.loop.protocol import Peers, RetrainOrder
from streaming_bls.protocols import Predicting
from streaming_bls.settings.training import TrainingSettings

_ROOT = "/v1/admin"
_ID = (("id", "string"),)

JsonObjects = list[dict[str, Any]]


class ExampleRoutes:
    def __init__(self, control: Control, peers: Peers, predictor: Predictor) -> None:
        self._control, self._peers, self._predictor = control, peers, predictor
        self._reading = asyncio.Lock()  # One body at a time, which bounds the memory.

    def routes(self) -> list[Route]:
        retrain = f"{_ROOT}/retrain"
        return [
            Route(
                "POST", f"{_ROOT}/examples", "admin", self.teach, Teaching, JsonObjects, query=_ID
            ),
            Route("POST", retrain, "admin", self.retrain, Retraining, RetrainRequest),
            Route("GET", retrain, "admin", self.retraining, Retraining, query=_ID),
            Route("DELETE", retrain, "admin", self.cancel_retrain, Retraining, query=_ID),
            Route("POST", f"{_ROOT}/forget", "admin", self.forget, Forgetting, Owners),
        ]

    async def teach(self, call: Call) -> Response:
        """Learn from labelled examples, or from none if one is faulty. An `id` marks a repeat."""
        require_active(self._predictor)
        async with self._reading:
            body = await call.body(MAX_TEACHING_BYTES, budgeted=False)
            taught = await self._read(await asyncio.to_thread(decode_as, body, JsonObjects))
            offset = await in_thread(self._control.teach, taught, _id_in(call))
        return json_response(Teaching(len(taught), await self._peers.applied(offset)))

    async def retrain(self, call: Call) -> Response:
        """Begin to retrain on the kept examples. It ends unless it is asked after every 20 s."""
        require_active(self._predictor)
        async with self._reading:
            body = await call.body(MAX_TEACHING_BYTES, budgeted=False)
            asked = await asyncio.to_thread(decode_as, body, RetrainRequest)
            taught = await self._read(asked.examples) if asked.examples else []
        training = TrainingSettings(
            encoder=asked.encoder,
            encoder_layers=asked.encoder_layers,
            base=asked.base,
            rename=asked.rename,
            fine_tune=asked.fine_tune,
        )
        order = RetrainOrder(uuid.uuid4().hex, training, taught, asked.out)
        with refusing():
            begun = await self._peers.retrain(order)
        return json_response(answered(begun))

    async def retraining(self, call: Call) -> Response:
        """How far a retrain has come, or how it ended."""
        return json_response(answered(await self._peers.follow_retrain(_id_in(call), False)))

    async def cancel_retrain(self, call: Call) -> Response:
        """End a retrain that has not yet replaced the model."""
        return json_response(answered(await self._peers.follow_retrain(_id_in(call), True)))

    async def forget(self, call: Call) -> Response:
        """Forget a subject, tenant or reviewer for good. Repeat it to hear when that is `done`."""
        require_active(self._predictor)
        whose = decode_as(await call.body(MAX_COMMAND_BYTES), Owners)
        if len(names := digests(whose.subject, whose.tenant, whose.reviewer)) != 1:
            raise EventError("invalid_request", "name one `subject`, `tenant` or `reviewer`")
        if not (known := await self._peers.forgetting(names)):
            await self._peers.applied(await in_thread(self._control.forget, names[0]))
            known = await self._peers.forgetting(names) or {}
        waiting = Forgetting(stage="Waiting for the learner to reach the record")
        return json_response(known.get(names[0], waiting))

    async def _read(self, objects: JsonObjects) -> list[Taught]:
        try:
            taught = await asyncio.to_thread(_taught, self._predictor.learner, objects)
        except FileError as error:
            place = "" if error.line is None else f"example {error.line}: "
            raise EventError("invalid_request", place + error.cause) from error
        owners = await asyncio.to_thread(lambda: [*map(owners_of_taught, taught)])
        names = [*{name for each in owners for name in each}]
        if names and (forgotten := await self._peers.forgetting(names)):
            count = sum(not forgotten.keys().isdisjoint(each) for each in owners)
            cause = f"{count:,} examples are of a subject, tenant or reviewer who is forgotten"
            raise EventError("refused", cause)
        return taught


def _taught(model: Predicting, objects: JsonObjects) -> list[Taught]:
    # The readers are slow to import, and most servers never need them.
    from streaming_bls.corpora import Objects
    from streaming_bls.teaching import read_taught

    return read_taught(model, Objects(objects))


def _id_in(call: Call) -> str:
    return call.query.get("id", "")[:MAX_ID_LENGTH]
