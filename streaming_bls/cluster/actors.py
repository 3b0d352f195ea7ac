"""The actors: each runs one plain class in a thread, and answers for it."""

import asyncio
import ctypes
import logging
import os
import platform
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import msgspec
import psutil
import ray

from streaming_bls.cluster.peers import RayEncoderWorkers, RayLearnerProgress, RayPeers
from streaming_bls.cluster.ray_internals import recall, remember
from streaming_bls.cluster.rebuild_task import run_as_task
from streaming_bls.cluster.shared_deltas import SharedDeltas
from streaming_bls.cluster.watchdog import watch
from streaming_bls.encoders.encoder import Encoded, Sentence
from streaming_bls.errors import FileError, NewerFormatError, SettingsError
from streaming_bls.events.example import Example
from streaming_bls.events.replies import ActorStatus, Forgetting, Outcome, Retraining, Role
from streaming_bls.loop.ingestor.ingestor import Ingestor
from streaming_bls.loop.log.journal import Owner
from streaming_bls.loop.log.records import JournalError
from streaming_bls.loop.parameter_server.encoding_ahead import EncoderWorker
from streaming_bls.loop.parameter_server.parameter_server import ParameterServer
from streaming_bls.loop.prediction_server.prediction_server import PredictionServer
from streaming_bls.loop.protocol import (
    FIRST_SERVER,
    INGESTOR,
    PARAMETER_SERVER,
    ActorReport,
    Doubtful,
    Health,
    Holdings,
    RetrainOrder,
    Update,
)
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.serving import ServingSettings
from streaming_bls.spec import EncoderSpec

_MOST_WAITING_CALLS = 2048
_M_MMAP_THRESHOLD, _LARGE_BLOCK_BYTES = -3, 2**20
_PERMANENT_ERRORS = (JournalError, NewerFormatError, SettingsError)
_MOST_CRASHES = 5  # In a row, before a part is given up.
_STEADY_S = 60.0  # A crash after this long begins a new row.
_LONGEST_PAUSE_S = 30.0
logger = logging.getLogger(__name__)


class ActorPlan(NamedTuple):
    """All that an actor is given. Ray keeps it for restarts, even when the driver has gone."""

    serving: ServingSettings
    log: LogSettings
    state: Path
    detached: bool
    home_node: str  # Where the loop was started, which certainly sees `state`.
    owner: Owner
    holdout: Sequence[Example] = ()


class _Past(msgspec.Struct):
    """What an actor's earlier processes left for it."""

    starts: int = 0
    crashes: int = 0
    cause: str = ""


class _Actor:
    role: ClassVar[Role]

    def __init__(self, plan: ActorPlan) -> None:
        logging.basicConfig(format="%(levelname)s %(message)s")
        logging.getLogger("streaming_bls").setLevel(logging.INFO)
        self._plan, self._name = plan, ray.get_runtime_context().get_actor_name() or self.role
        self._past = msgspec.json.decode(recall() or b"{}", type=_Past)
        # The next start hears of a crash only if this one ends in one.
        remember(msgspec.json.encode(_Past(self._past.starts + 1)))
        # The part is built in its thread, since Ray gives up an actor whose constructor raises.
        self._part: Any = None
        self._ending: Health | None = None
        self._has_worked = False
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name=self.role, daemon=True)
        self._thread.start()
        watching = (plan.log.name, self._watches, self._stop)
        if self._name in (PARAMETER_SERVER, INGESTOR, FIRST_SERVER):
            threading.Thread(target=watch, args=watching, name="watchdog", daemon=True).start()

    async def ping(self) -> None:
        """For the watchdog."""

    async def plan(self) -> ActorPlan:
        return self._plan

    async def report(self) -> ActorReport:
        context, process = ray.get_runtime_context(), psutil.Process()
        status, times = self._status(), process.cpu_times()
        self._has_worked |= status is not None
        actor = ActorStatus(
            name=self._name,
            role=self.role,
            pid=process.pid,
            node=context.get_node_id(),
            address=ray.util.get_node_ip_address(),
            restarts=self._past.starts,
            cpu_seconds=round(times.user + times.system, 3),
            memory_bytes=process.memory_info().rss,
            policy_version=getattr(status, "policy_version", None),
        )
        return ActorReport(actor, status, self._health())

    async def drain(self) -> bool:
        self._stop.set()
        await asyncio.to_thread(self._thread.join)
        return self._ending is None and getattr(self._status(), "snapshot_error", None) is None

    def _build(self, plan: ActorPlan) -> Any:
        raise NotImplementedError

    def _watches(self, name: str) -> bool:
        """The parameter server watches all the others, and two of those watch it."""
        return (name == PARAMETER_SERVER) != (self._name == PARAMETER_SERVER)

    def _status(self) -> Any:
        return self._part and self._part.status()

    def _health(self) -> Health:
        health = self._ending or (self._part.health() if self._part else Health())
        if health.fault is None and self._past.crashes and not self._has_worked:
            return health._replace(fault=f"it is restarting after {self._past.cause}")
        return health

    def _run(self) -> None:
        if self._past.crashes > 1:
            self._stop.wait(min(2.0 ** min(self._past.crashes - 2, 10), _LONGEST_PAUSE_S))
        began_s = time.monotonic()
        try:
            self._part = self._build(self._plan)
            self._part.run(self._stop)
        except _PERMANENT_ERRORS as error:
            self._give_up(str(error))
        except BaseException as error:
            crashes = 1 + self._past.crashes * (time.monotonic() - began_s < _STEADY_S)
            cause = f"{type(error).__name__}: {error}"
            logger.exception("the %s failed", self.role)
            # A store that is down may come back, however long that takes.
            if crashes < _MOST_CRASHES or isinstance(error, FileError):
                remember(msgspec.json.encode(_Past(self._past.starts + 1, crashes, cause)))
                os._exit(1)
            self._give_up(
                f"it failed {crashes} times in a row, last with {cause}. Its log has the "
                "traceback; mend the cause, and start `serve` again"
            )

    def _give_up(self, fault: str) -> None:
        logger.error("THE %s HAS STOPPED: %s", self.role.replace("_", " ").upper(), fault)
        self._ending = Health(fault, permanent=True)


class ParameterServerActor(_Actor):
    role = "parameter_server"

    def _build(self, plan: ActorPlan) -> ParameterServer:
        _give_back_large_blocks()
        self._waiters = ThreadPoolExecutor(_MOST_WAITING_CALLS, "waiter")
        self._shared, count = SharedDeltas(), plan.serving.encoder_workers
        workers = RayEncoderWorkers(plan.log.name, count) if count else None
        rebuilder = partial(run_as_task, plan.log, plan.state)
        return ParameterServer(
            plan.log, plan.state, plan.owner, plan.holdout, workers, rebuilder, plan.serving
        )

    async def update_for(self, held: Holdings, wait_s: float) -> Update | None:
        if self._part is None:
            return None
        return await asyncio.wrap_future(self._waiters.submit(self._shared_update, held, wait_s))

    async def wait_applied(self, offset: int, wait_s: float) -> bool:
        if self._part is None:
            return False
        return await asyncio.to_thread(self._part.wait_applied, offset, wait_s)

    async def snapshot(self) -> str | None:
        if self._status() is None or self._ending is not None:
            return None
        return await asyncio.to_thread(self._part.snapshot)

    async def retrain(self, order: RetrainOrder) -> Retraining | None:
        return self._status() and self._part.rebuilds.retrain(order)

    async def follow_retrain(self, retrain_id: str, cancel: bool) -> Retraining | None:
        return self._status() and self._part.rebuilds.follow(retrain_id, cancel)

    async def forgetting(self, names: list[str]) -> dict[str, Forgetting] | None:
        return self._part and self._part.forgetting(names)

    def _shared_update(self, held: Holdings, wait_s: float) -> Update | None:
        update = self._part.update_for(held, wait_s)
        return update and self._shared.send(update)


class EncoderWorkerActor(_Actor):
    role = "encoder_worker"

    def _build(self, plan: ActorPlan) -> EncoderWorker:
        self._core = ThreadPoolExecutor(1, "encoder")
        return EncoderWorker(plan.log, plan.state)

    async def encode(self, spec: EncoderSpec, sentences: list[Sentence]) -> list[Encoded]:
        return await asyncio.wrap_future(self._core.submit(self._part.encode, spec, sentences))


class IngestorActor(_Actor):
    role = "ingestor"

    def _build(self, plan: ActorPlan) -> Ingestor:
        return Ingestor(plan.log, plan.state, plan.owner, RayLearnerProgress(plan.log.name))

    async def outcome(self, decision_id: str) -> Outcome | None:
        return self._part and await asyncio.to_thread(self._part.outcome, decision_id)

    async def review(self, limit: int) -> list[Doubtful] | None:
        return self._part and await asyncio.to_thread(self._part.review, limit)


class PredictionServerActor(_Actor):
    role = "prediction_server"

    def _build(self, plan: ActorPlan) -> PredictionServer:
        return PredictionServer(plan.serving, plan.log, plan.state, RayPeers(plan.log.name))


def _give_back_large_blocks() -> None:
    """glibc would keep freed deltas and snapshots in each thread's heap: 150 MB on a tagger."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _LARGE_BLOCK_BYTES)
