"""What the join costs: CPU for each event, and memory with many decisions open.

    python -m simulators join_benchmark [--open 10000000] [--kafka HOST:PORT]

The ingestor and the parameter server each have a process, without Ray, and take turns.
The open decisions are real ones under random ids, the worst case for the index.
"""

import argparse
import os
import random
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import psutil
from msgspec.structs import replace

from simulators.support.benchmarking import print_table
from simulators.support.learning import learn
from simulators.support.scenarios import load_scenario
from streaming_bls.events.decision import Decision, Judged
from streaming_bls.events.feedback import Feedback
from streaming_bls.loop.ingestor.ingestor import Ingestor
from streaming_bls.loop.log import open_log
from streaming_bls.loop.log.decisions import encode_decisions
from streaming_bls.loop.log.event_log import EventLog
from streaming_bls.loop.log.journal import journal_end
from streaming_bls.loop.parameter_server.parameter_server import ParameterServer
from streaming_bls.loop.startup import prepare_loop
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.simulation import UserSettings
from streaming_bls.simulation.scenario import Scenario
from streaming_bls.simulation.user import SimulatedUser

_FILL_ROUND = 20_000
_RECORD = 100  # Decisions or events, as one HTTP batch gives.
_part: Any = None  # In a role's process, its Ingestor or ParameterServer.


class Role:
    """Charges a part with all the CPU of its process, its clients' threads included."""

    def __init__(self, stack: ExitStack, kind: type, settings: LogSettings, state: Path) -> None:
        self._pool = stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
        self._process = psutil.Process(self._pool.submit(_start, kind, settings, state).result())
        self._charged_s = 0.0

    def call(self, method: str, *arguments: Any) -> Any:
        return self._pool.submit(_call, method, *arguments).result()

    def take_cpu_s(self) -> float:
        before_s, self._charged_s = self._charged_s, sum(self._process.cpu_times()[:2])
        return self._charged_s - before_s

    def peak_mb(self) -> int:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 // 10**6


def _start(kind: type, settings: LogSettings, state: Path) -> int:
    global _part
    _part = kind(settings, state)
    _part.recover()
    return os.getpid()


def _call(method: str, *arguments: Any) -> Any:
    return getattr(_part, method)(*arguments)


def log_decisions(log: EventLog, events: Iterator[Judged], count: int) -> list[Feedback]:
    """Log `count` decisions under new ids, and give the feedback for them."""
    ids = [random.randbytes(16).hex() for _ in range(count)]
    decisions, feedback = [], []
    for new_id, (decision, marks) in zip(ids, islice(events, count), strict=True):
        decisions.append(replace(decision, id=new_id))
        feedback.append(replace(marks, id=new_id))
    chunks = (decisions[at : at + _RECORD] for at in range(0, count, _RECORD))
    log.append("decisions", [record for each in chunks for record in encode_decisions(each)], 60)
    return feedback


def marked_stream(scenario: Scenario) -> list[Judged]:
    """The reference's outputs, with their marks."""
    assert scenario.learner is not None
    user, stream = SimulatedUser("tag", ["marks"], UserSettings(), 0), scenario.stream
    outputs = scenario.learner.exploit([example.input for example in stream])
    return [
        (Decision("id", 0, example.input, output), marks)
        for example, output in zip(stream, outputs, strict=True)
        if (marks := user.judge("id", example, output))
    ]


def learning_s(scenario: Scenario, count: int) -> float:
    """The CPU time of the learner alone, on as many events."""
    assert scenario.learner is not None
    events = cycle(marked_stream(scenario))
    learn(scenario.learner, [next(events)])
    began_s = time.process_time()
    for _ in range(0, count, _RECORD):
        learn(scenario.learner, list(islice(events, _RECORD)))
    return time.process_time() - began_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--open", type=int, default=0, help="decisions left without feedback")
    parser.add_argument("--events", type=int, default=50_000)
    parser.add_argument("--round", type=int, default=300, help="events in a round of the join")
    parser.add_argument("--kafka")
    options = parser.parse_args()

    scenario, _ = load_scenario("pos")
    assert scenario.learner is not None
    learner, events = scenario.learner, cycle(marked_stream(scenario))
    name = f"join-{uuid.uuid4().hex[:8]}"
    settings = LogSettings(name=name, kafka=options.kafka, snapshot_interval=1e6)
    with ExitStack() as stack:
        state = Path(stack.enter_context(TemporaryDirectory()))
        prepare_loop(settings, state, learner)
        log = stack.enter_context(open_log(settings, state))
        ingestor, parameter_server = (
            Role(stack, kind, settings, state) for kind in (Ingestor, ParameterServer)
        )

        def learn(feedback: list[Feedback]) -> None:
            chunks = (feedback[at : at + _RECORD] for at in range(0, len(feedback), _RECORD))
            log.append("feedback", [msgspec.json.encode(chunk) for chunk in chunks], 60)
            ingestor.call("step")
            end = journal_end(log)
            while not parameter_server.call("wait_applied", end - 1, 0):
                parameter_server.call("step", 1)

        learn(log_decisions(log, events, 1))  # This loads the kernels.
        row: dict[str, Any] = {"log": "Kafka" if options.kafka else "SQLite", "open": options.open}
        ingestor.take_cpu_s()
        old: list[Feedback] = []
        for _ in range(0, options.open, _FILL_ROUND):
            old += log_decisions(log, events, _FILL_ROUND)[:10]
            ingestor.call("step")
        row["filing µs"] = ingestor.take_cpu_s() / options.open * 1e6 if options.open else "-"
        parameter_server.take_cpu_s()
        random.shuffle(old)
        for _ in range(0, options.events, options.round):
            learn(log_decisions(log, events, options.round) + old[:30])
            del old[:30]
        counts = parameter_server.call("status").counts
        assert counts.learned == counts.received > options.events
        row["ingestor µs"] = ingestor.take_cpu_s() / counts.learned * 1e6
        row["parameter server µs"] = parameter_server.take_cpu_s() / counts.learned * 1e6
        row["of which learning"] = learning_s(scenario, counts.learned) / counts.learned * 1e6
        parameter_server.call("snapshot")
        row |= {
            "ingestor MB": ingestor.peak_mb(),
            "parameter server MB": parameter_server.peak_mb(),
        }
        row["cache MB"] = sum(file.stat().st_size for file in (state / "join").iterdir()) // 10**6
    print_table("CPU for each event, peak memory, and the cache on disk", [row])


if __name__ == "__main__":
    main()
