"""The routes that list snapshots and change the model."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from streaming_bls.errors import EventError, StreamingBlsError
from streaming_bls.events.decoding import decode_as
from streaming_bls.events.replies import Changed, Resumption, Snapshot, SnapshotChoice
from streaming_bls.loop.control import Control
from streaming_bls.loop.log.event_log import LogUnavailableError
from streaming_bls.loop.prediction_server.http import Call, Response, Route, json_response
from streaming_bls.loop.prediction_server.predictor import Predictor
from streaming_bls.loop.protocol import PARAMETER_SERVER, ParameterServerStatus, Peers

MAX_MODEL_BYTES = 2**30
MAX_COMMAND_BYTES = 4096
_ROOT = "/v1/admin"

Result = TypeVar("Result")


class AdminRoutes:
    """Each change is a journal record, so it survives a restart and needs no learner to be up."""

    def __init__(self, control: Control, peers: Peers, predictor: Predictor) -> None:
        self._control, self._peers, self._predictor = control, peers, predictor
        self._importing = asyncio.Lock()

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/v1/snapshots", "api", self.snapshots, list[Snapshot]),
            Route("POST", f"{_ROOT}/snapshot", "admin", self.snapshot, SnapshotChoice),
            Route("GET", f"{_ROOT}/export", "admin", self.export, bytes, query=(("id", "string"),)),
            Route("POST", f"{_ROOT}/import", "admin", self.import_model, Changed, bytes),
            Route("POST", f"{_ROOT}/rollback", "admin", self.rollback, Changed, SnapshotChoice),
            Route("POST", f"{_ROOT}/pin", "admin", self.pin, Changed, SnapshotChoice),
            Route("POST", f"{_ROOT}/unpin", "admin", self.unpin, Changed, SnapshotChoice),
            Route("POST", f"{_ROOT}/pause", "admin", self.pause, Changed),
            Route("POST", f"{_ROOT}/resume", "admin", self.resume, Changed, Resumption),
        ]

    async def snapshots(self, call: Call) -> Response:
        """The snapshots, oldest first."""
        report = (await self._peers.reports()).get(PARAMETER_SERVER)
        parameter_server = (
            report.status if report and isinstance(report.status, ParameterServerStatus) else None
        )
        return json_response(await snapshot_entries(self._control, parameter_server))

    async def snapshot(self, call: Call) -> Response:
        """Write a snapshot now."""
        return json_response(SnapshotChoice(await self._new_snapshot()))

    async def export(self, call: Call) -> Response:
        """A snapshot as a model file; with no `id`, the model as it is now."""
        name = call.query.get("id") or await self._new_snapshot()
        data = await in_thread(self._control.export, name)
        return Response(data, content_type=b"application/octet-stream")

    async def import_model(self, call: Call) -> Response:
        """Go on from the model file in the body, with no pause in predictions."""
        async with self._importing:
            data = await call.body(MAX_MODEL_BYTES, budgeted=False)
            return await self._change(self._control.import_model, data)

    async def rollback(self, call: Call) -> Response:
        """Undo what was learned since a snapshot."""
        return await self._change(self._control.rollback, await _chosen_snapshot(call))

    async def pin(self, call: Call) -> Response:
        """Keep a snapshot from being pruned."""
        return await self._change(self._control.pin, await _chosen_snapshot(call))

    async def unpin(self, call: Call) -> Response:
        """Let a snapshot be pruned again."""
        return await self._change(self._control.unpin, await _chosen_snapshot(call))

    async def pause(self, call: Call) -> Response:
        """Stop learning. Predictions go on, and feedback is kept."""
        return await self._change(self._control.pause)

    async def resume(self, call: Call) -> Response:
        """Learn again."""
        body = await call.body(MAX_COMMAND_BYTES)
        return await self._change(
            self._control.resume, decode_as(body or b"{}", Resumption).discard
        )

    async def _change(self, append: Callable[..., int], *arguments: Any) -> Response:
        require_active(self._predictor)
        offset = await in_thread(append, *arguments)
        return json_response(Changed(await self._peers.applied(offset)))

    async def _new_snapshot(self) -> str:
        require_active(self._predictor)
        with refusing():
            name = await self._peers.snapshot()
        return answered(name)


def require_active(predictor: Predictor) -> None:
    if predictor.replica.held.duty != "active":
        raise EventError("standby", "a standby changes nothing; ask the active deployment")


async def snapshot_entries(
    control: Control, parameter_server: ParameterServerStatus | None
) -> list[Snapshot]:
    pinned = parameter_server.pinned if parameter_server else []
    return [
        Snapshot(each.name, each.policy_version, each.time_s, each.size, each.name in pinned)
        for each in await in_thread(control.snapshots)
    ]


async def _chosen_snapshot(call: Call) -> str:
    return decode_as(await call.body(MAX_COMMAND_BYTES), SnapshotChoice).id


async def in_thread(function: Callable[..., Result], *arguments: Any) -> Result:
    with refusing():
        return await asyncio.to_thread(function, *arguments)


@contextmanager
def refusing() -> Iterator[None]:
    """Give the caller any error that is theirs to mend."""
    try:
        yield
    except LogUnavailableError as error:
        raise EventError("log_unavailable", str(error)) from error
    except StreamingBlsError as error:
        raise EventError("refused", str(error)) from error


def answered(answer: Result | None) -> Result:
    """The parameter server's answer, which is None if it gave none."""
    if answer is None:
        raise EventError("learner_unavailable", "the parameter server is down or recovering")
    return answer
