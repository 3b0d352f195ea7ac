"""Finding a loop's actors by name, and calling them from a prediction server."""

import asyncio
import time
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from itertools import cycle
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from streaming_bls.encoders.encoder import Encoded, Sentence
from streaming_bls.errors import StreamingBlsError
from streaming_bls.events.replies import Forgetting, Outcome, Retraining
from streaming_bls.loop.protocol import (
    ENCODER_PREFIX,
    INGESTOR,
    PARAMETER_SERVER,
    ActorReport,
    Doubtful,
    Holdings,
    Reports,
    RetrainOrder,
    Update,
)
from streaming_bls.spec import EncoderSpec

_REFRESH_S = 1.0
_REPORT_WAIT_S = 2.0
_UPDATE_WAIT_S = 5.0
_OUTCOME_WAIT_S = 10.0
_CHANGE_WAIT_S = 20.0
# Ray itself fails a call to an actor that has died; this only ends one to an actor that hangs.
_CALL_TIMEOUT_S = 120.0
_RETRY_PAUSE_S = 0.1


def namespace_of(loop: str) -> str:
    return f"streaming-bls/{loop}"


def find_actors(loop: str) -> dict[str, Any]:
    """The actors of a loop that are alive or restarting, by name."""
    namespace, found = namespace_of(loop), {}
    for entry in ray.util.list_named_actors(all_namespaces=True):
        if entry["namespace"] == namespace:
            with suppress(ValueError):  # It has ended since the list was made.
                found[entry["name"]] = ray.get_actor(entry["name"], namespace)
    return dict(sorted(found.items(), key=lambda item: (len(item[0]), item[0])))


class RayPeers:
    """`Peers` on Ray. Servers come and go while a loop runs, so the names are looked up anew."""

    def __init__(self, loop: str) -> None:
        self._loop = loop
        self._actors: dict[str, Any] = {}
        self._found_at = -_REFRESH_S

    async def reports(self) -> Reports:
        await self._refresh()
        actors = self._actors
        calls = [_answer(actor.report.remote(), _REPORT_WAIT_S) for actor in actors.values()]
        reports: list[ActorReport | None] = await asyncio.gather(*calls)
        expected: Reports = dict.fromkeys((INGESTOR, PARAMETER_SERVER))
        return expected | dict(zip(actors, reports, strict=True))

    async def update_for(self, held: Holdings) -> Update | None:
        update = await self._ask(PARAMETER_SERVER, "update_for", held, _UPDATE_WAIT_S)
        if update is not None:
            # A shared delta dies with the parameter server, and is then asked for again.
            deltas = [
                await _answer(each, _CALL_TIMEOUT_S) if isinstance(each, ray.ObjectRef) else each
                for each in update.tensors
            ]
            if all(delta is not None for delta in deltas):
                return update._replace(tensors=deltas)
        await asyncio.sleep(_RETRY_PAUSE_S)
        return None

    async def applied(self, offset: int) -> bool:
        return bool(await self._ask(PARAMETER_SERVER, "wait_applied", offset, _CHANGE_WAIT_S))

    async def snapshot(self) -> str | None:
        return await self._ask(PARAMETER_SERVER, "snapshot")

    async def retrain(self, order: RetrainOrder) -> Retraining | None:
        return await self._ask(PARAMETER_SERVER, "retrain", order)

    async def follow_retrain(self, retrain_id: str, cancel: bool) -> Retraining | None:
        arguments = PARAMETER_SERVER, "follow_retrain", retrain_id, cancel
        return await self._ask(*arguments, timeout_s=_OUTCOME_WAIT_S)

    async def forgetting(self, names: list[str]) -> dict[str, Forgetting] | None:
        return await self._ask(PARAMETER_SERVER, "forgetting", names, timeout_s=_OUTCOME_WAIT_S)

    async def outcome(self, decision_id: str) -> Outcome | None:
        return await self._ask(INGESTOR, "outcome", decision_id, timeout_s=_OUTCOME_WAIT_S)

    async def review(self, limit: int) -> list[Doubtful] | None:
        return await self._ask(INGESTOR, "review", limit, timeout_s=_OUTCOME_WAIT_S)

    async def _ask(
        self, name: str, method: str, *arguments: Any, timeout_s: float = _CALL_TIMEOUT_S
    ) -> Any:
        if name not in self._actors:
            await self._refresh()
        if (actor := self._actors.get(name)) is None:
            return None
        return await _answer(getattr(actor, method).remote(*arguments), timeout_s)

    async def _refresh(self) -> None:
        if time.monotonic() - self._found_at > _REFRESH_S:
            with suppress(TimeoutError, RayError):
                async with asyncio.timeout(_REPORT_WAIT_S):
                    self._actors = await asyncio.to_thread(find_actors, self._loop)
            self._found_at = time.monotonic()


class RayLearnerProgress:
    """`HasApplied` on Ray. One call waits at the parameter server, and this only looks at it."""

    def __init__(self, loop: str) -> None:
        self._namespace, self._actor = namespace_of(loop), cache(ray.get_actor)
        self._calls: dict[int, Future[bool]] = {}

    def __call__(self, offset: int) -> bool:
        if (call := self._calls.get(offset)) is None:
            with suppress(ValueError):  # It has not been made yet.
                actor = self._actor(PARAMETER_SERVER, self._namespace)
                self._calls = {offset: actor.wait_applied.remote(offset, _CHANGE_WAIT_S).future()}
            return False
        if not call.done():
            return False
        if call.exception() is None and call.result():
            return True
        self._calls = {}
        return False


class RayEncoderWorkers:
    """`Workers` on Ray, called in turn."""

    def __init__(self, loop: str, count: int) -> None:
        self.count, self._namespace = count, namespace_of(loop)
        self._names = cycle(f"{ENCODER_PREFIX}{number}" for number in range(count))
        self._actor = cache(ray.get_actor)

    def submit(self, spec: EncoderSpec, sentences: list[Sentence]) -> Future[list[Encoded]]:
        actor = self._actor(next(self._names), self._namespace)
        return actor.encode.remote(spec, sentences).future()


async def _answer(call: ray.ObjectRef, timeout_s: float) -> Any:
    """The result of a call, or None if its actor is down or slow."""
    try:
        async with asyncio.timeout(timeout_s):
            # Shielded, since Ray fails to deliver a late result to a cancelled future.
            return await asyncio.shield(asyncio.wrap_future(call.future()))
    except RayTaskError as error:
        if isinstance(error.cause, StreamingBlsError):
            raise error.cause from None
        raise
    except (TimeoutError, RayError):
        return None
