"""The actors: each runs one plain class in a thread, and answers for it."""

import asyncio
import ctypes
import logging
import os
import platform
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import psutil
import ray

from streaming_bls.cluster.peers import RayPeers
from streaming_bls.cluster.ray_internals import count_start
from streaming_bls.events.replies import ActorStatus, Role
from streaming_bls.loop.ingestor.ingestor import Ingestor
from streaming_bls.loop.parameter_server.parameter_server import ParameterServer
from streaming_bls.loop.prediction_server.prediction_server import PredictionServer
from streaming_bls.loop.protocol import Held, Report, Update
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.serving import ServingSettings

_MOST_WAITING_CALLS = 2048
_M_MMAP_THRESHOLD, _LARGE_BLOCK_BYTES = -3, 2**20
logger = logging.getLogger(__name__)


class Plan(NamedTuple):
    """All that an actor is given. Ray keeps it for restarts, even when the driver has gone."""

    serving: ServingSettings
    log: LogSettings
    state: Path
    detached: bool
    home_node: str  # Where the loop was started, which certainly sees `state`.


class _Actor:
    role: ClassVar[Role]

    def __init__(self, plan: Plan) -> None:
        logging.basicConfig(format="%(levelname)s %(message)s")
        logging.getLogger("streaming_bls").setLevel(logging.INFO)
        self._plan, self._part = plan, self._build(plan)
        self._restarts = count_start()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name=self.role, daemon=True)
        self._thread.start()

    async def plan(self) -> Plan:
        return self._plan

    async def report(self) -> Report:
        context, process = ray.get_runtime_context(), psutil.Process()
        status, times = self._part.status(), process.cpu_times()
        actor = ActorStatus(
            name=context.get_actor_name() or self.role,
            role=self.role,
            pid=process.pid,
            node=context.get_node_id(),
            address=ray.util.get_node_ip_address(),
            restarts=self._restarts,
            cpu_seconds=round(times.user + times.system, 3),
            memory_bytes=process.memory_info().rss,
            policy_version=getattr(status, "policy_version", None),
        )
        return Report(actor, status)

    async def drain(self) -> bool:
        self._stop.set()
        await asyncio.to_thread(self._thread.join)
        return getattr(self._part.status(), "snapshot_error", None) is None

    def _build(self, plan: Plan) -> Any:
        raise NotImplementedError

    def _run(self) -> None:
        try:
            self._part.run(self._stop)
        except BaseException:
            logger.exception("the %s failed, and will restart", self.role)
            os._exit(1)


class ParameterServerActor(_Actor):
    role = "parameter_server"

    def _build(self, plan: Plan) -> ParameterServer:
        _give_back_large_blocks()
        self._waiters = ThreadPoolExecutor(_MOST_WAITING_CALLS, "waiter")
        return ParameterServer(plan.log, plan.state)

    async def update_for(self, held: Held, wait_s: float) -> Update | None:
        return await asyncio.wrap_future(self._waiters.submit(self._part.update_for, held, wait_s))

    async def wait_applied(self, offset: int, wait_s: float) -> bool:
        return await asyncio.to_thread(self._part.wait_applied, offset, wait_s)

    async def snapshot(self) -> str | None:
        if self._part.status() is None:
            return None
        return await asyncio.to_thread(self._part.snapshot)


class IngestorActor(_Actor):
    role = "ingestor"

    def _build(self, plan: Plan) -> Ingestor:
        return Ingestor(plan.log, plan.state)


class PredictionServerActor(_Actor):
    role = "prediction_server"

    def _build(self, plan: Plan) -> PredictionServer:
        return PredictionServer(plan.serving, plan.log, plan.state, RayPeers(plan.log.name))


def _give_back_large_blocks() -> None:
    """glibc would keep freed deltas and snapshots in each thread's heap: 150 MB on a tagger."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _LARGE_BLOCK_BYTES)
