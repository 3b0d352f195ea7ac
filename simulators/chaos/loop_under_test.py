"""The processes under test: `serve`, and for Kafka brokers and a Ray cluster of three nodes."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

import psutil
from kafka.errors import KafkaError

from deploy.kafka.broker import Broker, free_port, start_cluster
from simulators.chaos.sabotage import CLOCK
from simulators.support.ray_nodes import ray_nodes
from streaming_bls.client import Client, UnavailableError
from streaming_bls.events.example import Example
from streaming_bls.events.feedback import Feedback
from streaming_bls.loop.log.event_log import LogUnavailableError
from streaming_bls.settings.log import LogSettings

Found = TypeVar("Found")

PATIENCE_S = 400.0
_ADMIN_KEY = "chaos"
_ACTORS = 4
_REPLICATED = {
    "default.replication.factor": "3",
    "min.insync.replicas": "2",
    "offsets.topic.replication.factor": "3",
    "transaction.state.log.replication.factor": "3",
    "replica.lag.time.max.ms": "8000",
}


class StalledError(Exception):
    """The loop did not do in good time what it should have."""


def wait_for(
    what: str, condition: Callable[[], Found | None], limit_s: float = PATIENCE_S
) -> Found:
    deadline = time.monotonic() + limit_s
    while time.monotonic() < deadline:
        with suppress(UnavailableError, LogUnavailableError, KafkaError):
            if found := condition():
                return found
        time.sleep(0.2)
    raise StalledError(f"waited {limit_s:g} s for {what}")


def running(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    alive = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive


def kill(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


class LoopUnderTest:
    """All that it starts ends with `stack`. `serve` writes to `output`."""

    def __init__(
        self, stack: ExitStack, folder: Path, output: Path, brokers: int, extra: dict[str, str]
    ) -> None:
        self.model, self.state, self.disk = folder / "model", folder / "state", folder / "disk"
        self.is_isolated = self.disk.is_mount()  # It then has a network of its own, too.
        # Ray or a broker may take a port that was picked as free, but never one this low.
        self.output, self._port = output, 8000 if self.is_isolated else free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self.client = Client(self.url, _ADMIN_KEY, timeout=10, retries=0)
        self.clock = folder / CLOCK
        self.sending = threading.Lock()  # The application holds this while it sends feedback.
        self.deleted_events = 0  # In feedback topics that were replaced.
        # What faults send beside the application, from these examples.
        self.examples: Sequence[Example] = ()
        self.sent: dict[str, Feedback] = {}
        self.promised: set[str] = set()
        self.discarded: set[str] = set()
        self.taught = 0
        config = _REPLICATED if brokers > 1 else {}
        self.brokers = [Broker(folder / f"kafka-{it}", config=config) for it in range(brokers)]
        self.cluster: Any = None
        self.serve: psutil.Popen | None = None
        self.versions: list[int] = []  # Each that `status` has shown.
        stack.enter_context(mock.patch.dict(os.environ, extra, STREAMING_BLS_ADMIN_KEY=_ADMIN_KEY))
        if brokers:
            for broker in self.brokers:
                stack.callback(broker.stop)
            start_cluster(self.brokers)
            self.cluster = stack.enter_context(ray_nodes(2))
        stack.callback(lambda: kill(self.processes()))
        self.settings = LogSettings(
            kafka=",".join(each.address for each in self.brokers) or None, snapshots=str(self.disk)
        )

    def command(self, state: Path, port: int) -> list[str]:
        flags = {"model": self.model, "state": state, "port": port, "replicas": 2, "grace": 3}
        flags |= {"snapshots": self.disk, "snapshot-interval": 15, "keep-snapshots": 3}
        flags |= {"control-share": 0}  # The calm run has no control group.
        if self.brokers:
            flags |= {"kafka": self.settings.kafka, "ray-address": self.cluster.address}
        arguments = [f"--{flag}={value}" for flag, value in flags.items()]
        return [sys.executable, "-m", "streaming_bls", "serve", *arguments]

    def start_serve(self) -> None:
        with self.output.open("ab") as output:
            command = self.command(self.state, self._port)
            self.serve = psutil.Popen(command, stdout=output, stderr=output)

    def run_second_serve(self) -> subprocess.CompletedProcess[str]:
        """On Kafka it has a state and a Ray of its own, so only the log can give it away."""
        state = self.state.with_name("second") if self.brokers else self.state
        command = [part for part in self.command(state, 0) if "--ray-address" not in part]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)

    def stop_serve(self) -> int:
        assert self.serve is not None
        self.serve.terminate()
        return self.serve.wait(PATIENCE_S)

    def processes(self) -> list[psutil.Process]:
        """`serve` and its descendants; on a cluster, the actors are the nodes' instead."""
        with suppress(psutil.NoSuchProcess):
            return [self.serve, *self.serve.children(recursive=True)] if self.serve else []
        return []

    def status(self) -> dict[str, Any]:
        if self.serve is not None and self.serve.poll() is not None:
            raise StalledError(f"serve has exited; see {self.output}")
        status = self.client.status()
        if "parameter_server" not in status["down"]:
            self.versions.append(status["policy_version"])
        return status

    def actors(self, role: str | None = None) -> list[dict[str, Any]]:
        """Waits until all of them are up."""

        def all_up() -> list[dict[str, Any]] | None:
            status = self.status()
            return None if status["down"] or len(status["actors"]) < _ACTORS else status["actors"]

        return [each for each in wait_for("every actor", all_up) if role in (None, each["role"])]


def wait_for_learning(tested: LoopUnderTest) -> None:
    """Until every actor is up, and after that an event is learned."""
    tested.actors()
    before = wait_for("the status", tested.status)["feedback"]["learned"]
    wait_for("learning to go on", lambda: tested.status()["feedback"]["learned"] > before)
