"""Single logged requests on `pos`, against a bare uvicorn echo; and what learning costs them.

python -m simulators request_benchmark [--seconds 4]
"""

import argparse
import math
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from statistics import median
from typing import Any
from urllib.parse import urlsplit

import msgspec

from deploy.kafka.broker import free_port
from simulators.support.benchmarking import kafka_broker, new_log, print_table, save
from simulators.support.http_load import CONNECTIONS, Load, measure
from simulators.support.scenarios import load_scenario
from streaming_bls.cluster.deployment import Loop
from streaming_bls.cluster.simulation import drive, simulation_loop
from streaming_bls.learners import build_learner
from streaming_bls.settings.simulation import EngineSettings, SimulationSettings
from streaming_bls.simulation.local import simulate
from streaming_bls.simulation.scenario import Scenario

ROUNDS = 5
WARM_UP_S = 5  # The broker is new, and Java has yet to compile it.
ARRIVAL_RATE = 1_000
LEARNING_RATE = 500  # Sentences a second, beside the requests that are timed.


@contextmanager
def echo_server() -> Iterator[int]:
    port = free_port()
    with subprocess.Popen(
        [sys.executable, "-m", "simulators.support.http_load", str(port)]
    ) as server:
        try:
            while server.poll() is None and not _listening(port):
                time.sleep(0.05)
            yield port
        finally:
            server.terminate()


@contextmanager
def learning(loop: Loop, scenario: Scenario, seconds: float) -> Iterator[None]:
    """Have the loop learn and publish for a little over `seconds`, and snapshot every second."""
    stream = scenario.stream[: math.ceil(LEARNING_RATE * (seconds + 1))]
    engine = EngineSettings(url=loop.url, simulators=1, rate=LEARNING_RATE)
    started = threading.Event()
    with ThreadPoolExecutor() as pool:
        run = pool.submit(
            drive,
            Scenario(scenario.spec, [stream]),
            SimulationSettings(in_flight=len(stream)),
            engine,
            watch=lambda _: started.set(),
        )
        run.add_done_callback(lambda _: started.set())
        started.wait()
        yield
        run.result()


def publishing_costs(scenario: Scenario) -> list[dict[str, Any]]:
    """The time to take a delta and apply it to a server's copy, after more and more learning."""
    learner = scenario.learner
    assert learner is not None
    replica = build_learner(learner.spec, learner.state.whole_policy())
    rows = []
    for sentences in (10, 100, 1_000, 10_000):
        learner.state.take_delta()
        simulate(learner, scenario.stream[sentences : 2 * sentences], score_reference=False)
        started = time.process_time()
        replica.state.apply(delta := learner.state.take_delta())
        microseconds = 1e6 * (time.process_time() - started)
        changed = sum(len(tensor) for name, tensor in delta.items() if name.endswith(".rows"))
        rows.append({"Rows changed": changed, "µs": microseconds, "A row": microseconds / changed})
    return rows


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=4, help="of each measurement")
    seconds = parser.parse_args().seconds
    scenario, _ = load_scenario("pos")
    assert scenario.learner is not None
    bodies = [msgspec.json.encode({"tokens": each.input.tokens}) for each in scenario.stream]
    with (
        kafka_broker() as broker,
        echo_server() as echo,
        simulation_loop(
            scenario.learner, EngineSettings(), new_log(broker, snapshot_interval=1)
        ) as loop,
    ):
        ports = {"Echo": echo, "Loop": urlsplit(loop.url).port or 80}
        measure(ports["Loop"], bodies, WARM_UP_S)
        rounds = [
            {name: measure(port, bodies, seconds) for name, port in ports.items()}
            for _ in range(ROUNDS)
        ]
        loads: dict[str, Load] = {
            f"{name}, saturated": sorted(each[name] for each in rounds)[ROUNDS // 2]
            for name in ports
        }
        for name, port in ports.items():
            loads[f"{name}, fixed rate"] = measure(port, bodies, 2 * seconds, ARRIVAL_RATE)
        with learning(loop, scenario, 2 * seconds):
            loads["Loop, fixed rate, learning, a snapshot a second"] = measure(
                ports["Loop"], bodies, 2 * seconds, ARRIVAL_RATE
            )
    share = median(each["Loop"].rate / each["Echo"].rate for each in rounds)
    rows = [{"Server": name} | load._asdict() for name, load in loads.items()]
    print_table(f"{CONNECTIONS} connections: the loop has {share:.2f} of the echo's rate", rows)
    print_table("Publishing", publishing := publishing_costs(scenario))
    save("request_benchmark", {"share": share, "loads": rows, "publishing": publishing})


if __name__ == "__main__":
    main()
