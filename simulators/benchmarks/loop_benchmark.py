"""The whole loop on `pos`: HTTP batches, Ray, a real Kafka broker and the simulators.

python -m simulators loop_benchmark [--sentences 1000000]
"""

import argparse
import math
from functools import partial
from statistics import mean, median
from typing import Any

import psutil
from prometheus_client.parser import text_string_to_metric_families

from deploy.kafka.broker import Broker
from simulators.support.benchmarking import kafka_broker, memory_by_role, new_log, print_table, save
from simulators.support.peers import vw_tokens_per_second
from simulators.support.scenarios import load_scenario
from streaming_bls.client import Client
from streaming_bls.cluster.session import ray_session
from streaming_bls.cluster.simulation import drive, simulation_loop
from streaming_bls.settings.simulation import EngineSettings, SimulationSettings
from streaming_bls.simulation.remote import kafka_producer
from streaming_bls.simulation.scenario import Scenario

IN_FLIGHT = 8_192
HALF_LOAD_S = 15
SIZES = (1_000, 10_000, 100_000)
ROLES = ("prediction_server", "ingestor", "parameter_server", "broker")


def run_loop(
    scenario: Scenario, broker: Broker, sentences: float, rate: float | None = None
) -> dict[str, Any]:
    """Play at least `sentences` to a new loop that starts from the reference."""
    assert scenario.learner is not None and broker.process is not None
    passes = math.ceil(sentences / len(scenario.stream))
    settings = SimulationSettings(passes=passes, in_flight=IN_FLIGHT)
    log, java = new_log(broker), psutil.Process(broker.process.pid)
    with simulation_loop(scenario.learner, EngineSettings(), log) as loop:
        engine = EngineSettings(url=loop.url, simulators=1, rate=rate)
        broker_before = sum(java.cpu_times()[:2])
        report = drive(scenario, settings, engine, partial(kafka_producer, log))
        cpu = report.details["cpu_seconds_by_role"]
        cpu["broker"] = sum(java.cpu_times()[:2]) - broker_before
        memory, updates = memory_by_role(loop.status()), _counter(loop.url, "updates_total")
    return report.summary() | {
        "rate": report.details["learned"] / report.wall_seconds,
        "microseconds": {role: 1e6 * seconds / len(report.shown) for role, seconds in cpu.items()},
        "megabytes": memory,
        "updated": updates / report.shown.tokens,
    }


def peer_rate(scenario: Scenario) -> float:
    """The sentences that Vowpal Wabbit's native driver learns in a second of one core."""
    _, learned_tokens = vw_tokens_per_second("pos")
    return learned_tokens / mean(len(example.input.tokens) for example in scenario.stream)


def sizing(microseconds: dict[str, float]) -> list[dict[str, Any]]:
    """Busy cores by role. A loop has one ingestor and one parameter server, of one core each."""
    busiest = max(microseconds["ingestor"], microseconds["parameter_server"])
    return [
        {"Sentences a second": rate}
        | {role: rate * microseconds[role] / 1e6 for role in ROLES}
        | {"Loops": math.ceil(rate * busiest / 1e6)}
        for rate in SIZES
    ]


def _counter(url: str, name: str) -> float:
    with Client(url) as client:
        families = text_string_to_metric_families(client.call("GET", "/metrics").decode())
    samples = [sample for family in families for sample in family.samples]
    [value] = [sample.value for sample in samples if sample.name == f"streaming_bls_{name}"]
    return value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=int, default=1_000_000)
    sentences = parser.parse_args().sentences
    scenario, _ = load_scenario("pos")
    peer = [peer_rate(scenario)]
    with kafka_broker() as broker, ray_session():
        first = run_loop(scenario, broker, 1)
        peer.append(peer_rate(scenario))
        full = run_loop(scenario, broker, sentences)
        half = run_loop(scenario, broker, HALF_LOAD_S * full["rate"] / 2, full["rate"] / 2)
    peer.append(peer_rate(scenario))

    runs = {"First pass": first, "Sustained": full, "Half load": half}
    print_table(
        f"Vowpal Wabbit learns {median(peer):,.0f} sentences a second",
        [
            {
                "Run": name,
                "Learned": run["learned"],
                "A second": run["rate"],
                "Times the peer": run["rate"] / median(peer),
                "Tokens updated, %": 100 * run["updated"],
                "To serving, p50 s": run["feedback_to_serving_seconds"]["p50"],
                "p99 s": run["feedback_to_serving_seconds"]["p99"],
            }
            for name, run in runs.items()
        ],
    )
    for title, key in (("CPU µs a sentence", "microseconds"), ("Memory, MB", "megabytes")):
        print_table(title, [{"Run": name} | run[key] for name, run in runs.items()])
    print_table("Projected cores, at the costs of the first pass", sizing(first["microseconds"]))
    save("loop_benchmark", runs | {"peer": peer})


if __name__ == "__main__":
    main()
