"""Loops to test against: one in this process with no Ray, and `serve` itself."""

import asyncio
import os
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import cache, partial

import psutil
import urllib3
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from streaming_bls.client import Client, UnavailableError
from streaming_bls.corpora.generated import generate
from streaming_bls.events.replies import ActorStatus
from streaming_bls.learners.reference import train_reference
from streaming_bls.loop.ingestor.ingestor import Ingestor
from streaming_bls.loop.parameter_server.parameter_server import ParameterServer
from streaming_bls.loop.prediction_server.ports import reserve_port
from streaming_bls.loop.prediction_server.prediction_server import PredictionServer
from streaming_bls.loop.protocol import ActorReport
from streaming_bls.loop.startup import prepare_loop
from streaming_bls.offline.jobs import run_job
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.serving import ServingSettings
from streaming_bls.spec import Spec
from streaming_bls.storage.model_file import write_model

PATIENCE_S = 300  # A cold start compiles the kernels.


def wait_for(condition, timeout_s=PATIENCE_S):
    """The first true value of `condition`."""
    deadline = time.monotonic() + timeout_s
    while True:
        with suppress(UnavailableError):
            if value := condition():
                return value
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)


@cache
def small_reference(task="tag", **settings):
    """Trained on generated news. Tests share it, so none may teach it."""
    spec = Spec(task=task, settings=LearningSettings(bits=14, **settings))
    labels = {label for example in generate("chat", task, 300) for label in example.labels}
    return train_reference(spec, generate("news", task, 100), labels)


def reference_file(folder, task="tag", **settings):
    path = folder / f"{task}-{'-'.join(map(str, settings.values()))}.model"
    write_model(path, small_reference(task, **settings))
    return path


def teach(client, examples):
    """Show the examples and mark the wrong labels. Gives the share that was wrong."""
    shown = client.predict([{"tokens": example.input.tokens} for example in examples])
    assert all(prediction.logged for prediction in shown)
    events = [
        {"id": seen.id, "wrong": [at for at, label in enumerate(gold) if seen.labels[at] != label]}
        for seen, gold in zip(shown, (example.labels for example in examples), strict=True)
    ]
    assert all(reply.accepted for reply in client.feedback(events))
    return sum(len(event["wrong"]) for event in events) / sum(len(seen.labels) for seen in shown)


def wait_until_served(client, received):
    """Wait until every prediction server reflects that many events, and give the status."""

    def settled():
        status = client.status()
        counts = status["feedback"]
        versions = {actor.get("policy_version") for actor in status["actors"]} - {None}
        done = counts["received"] - counts["pending"] >= received
        return done and not status["down"] and len(versions) == 1 and status

    return wait_for(settled)


def samples(client):
    text = client.call("GET", "/metrics").decode()
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def metric(client, name, **labels):
    """The sum over all samples of a metric that have those labels."""
    found = [
        sample.value
        for sample in samples(client)
        if sample.name == f"streaming_bls_{name}" and labels.items() <= sample.labels.items()
    ]
    assert found, f"no sample of {name} with {labels}"
    return sum(found)


class LocalLoop:
    """The three parts of a loop as threads, on a real port and a real log."""

    def __init__(self, model, state, log=None, holdout=(), **serving):
        self.log, self.state = log or LogSettings(grace=0.2, batch_interval=0.01), state
        prepare_loop(self.log, state, model, LearningSettings())
        with reserve_port("127.0.0.1", 0) as holder:
            self.port = holder.getsockname()[1]
        settings = replace(ServingSettings(**{"log_timeout": 30} | serving), port=self.port)
        self.parameter_server = ParameterServer(
            self.log,
            state,
            holdout=holdout,
            rebuilder=partial(run_job, self.log, state),
            thresholding=settings,
        )
        self._parts = {
            "prediction_server": PredictionServer(settings, self.log, state, self),
            "ingestor": Ingestor(
                self.log, state, has_applied=partial(self.parameter_server.wait_applied, wait_s=0)
            ),
            "parameter_server": self.parameter_server,
        }
        self._threads = {}
        for role, part in self._parts.items():
            stop = threading.Event()
            self._threads[role] = threading.Thread(target=part.run, args=[stop], daemon=True), stop
            self._threads[role][0].start()
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = Client(self.url, settings.admin_key or settings.api_key, retries=0)
        wait_until_served(self.client, 0)

    def request(self, method, path, **options):
        return urllib3.request(method, self.url + path, retries=False, timeout=60, **options)

    def hold_bodies(self, stack, count, size):
        """Connections whose bodies lack one byte, once the server holds all the others."""
        head = b"POST /v1/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
        budget, callers = self.uvicorn.config.app._buffers, []
        wait_for(lambda: not budget.held)
        for _ in range(count):
            caller = stack.enter_context(socket.create_connection(("127.0.0.1", self.port), 60))
            caller.sendall(head % size + b" " * (size - 1))
            callers.append(caller)
            wait_for(lambda: budget.held == len(callers) * (size - 1))
        return callers

    @property
    def uvicorn(self):
        return self._parts["prediction_server"]._uvicorn

    def stop(self, role):
        thread, stop = self._threads.pop(role)
        stop.set()
        thread.join()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.client.close()
        for role in list(self._threads):
            self.stop(role)

    async def reports(self):
        return {role: self._report(role) if role in self._threads else None for role in self._parts}

    async def update_for(self, held):
        return await asyncio.to_thread(self.parameter_server.update_for, held, 0.1)

    async def applied(self, offset):
        return await asyncio.to_thread(self.parameter_server.wait_applied, offset, 30)

    async def outcome(self, decision_id):
        return await asyncio.to_thread(self._parts["ingestor"].outcome, decision_id)

    async def review(self, limit):
        return await asyncio.to_thread(self._parts["ingestor"].review, limit)

    async def retrain(self, order):
        return self.parameter_server.rebuilds.retrain(order)

    async def follow_retrain(self, retrain_id, cancel):
        return self.parameter_server.rebuilds.follow(retrain_id, cancel)

    async def forgetting(self, names):
        return self.parameter_server.forgetting(names)

    async def snapshot(self):
        return await asyncio.to_thread(self.parameter_server.snapshot)

    def _report(self, role):
        status = self._parts[role].status()
        version = getattr(status, "policy_version", None)
        actor = ActorStatus(role, role, os.getpid(), "", "", 0, 0, 0, version)
        return ActorReport(actor, status, self._parts[role].health())


def command_line(*arguments, python=(sys.executable,)):
    return [*python, "-m", "streaming_bls", *map(str, arguments)]


def run(*arguments, env=None):
    return subprocess.run(
        command_line(*arguments), capture_output=True, text=True, env=env, timeout=PATIENCE_S
    )


class Serve:
    """`streaming-bls serve` on a free port. Leaving the block ends all that it started."""

    def __init__(self, folder, *arguments, env=None, python=(sys.executable,)):
        self._stderr = folder / f"serve-{time.monotonic_ns()}.log"
        with self._stderr.open("w") as stderr:
            command = command_line("serve", "--port", 0, *arguments, python=python)
            self.process = psutil.Popen(
                command, stderr=stderr, env=env, cwd=folder, process_group=0
            )

    def __enter__(self):
        try:
            wait_for(lambda: "Serving" in self.output or self.process.poll() is not None)
            found = re.search(r"Serving .* at (\S+)", self.output)
            assert found, self.output
        except BaseException:
            self.__exit__()
            raise
        self.url = found[1]
        return self

    def __exit__(self, *exception):
        if self.process.poll() is None:
            for process in self.processes():
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait()

    @property
    def output(self):
        return self._stderr.read_text()

    def processes(self):
        return [self.process, *self.process.children(recursive=True)]


def still_running(processes):
    running = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                running.append(process)
    return running
