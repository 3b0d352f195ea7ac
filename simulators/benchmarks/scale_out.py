"""`pos` with 1, 2 and 4 prediction servers over four Ray nodes, through a real Kafka broker.

python -m simulators scale_out [--passes 3]

The nodes share this machine's cores, so this shows what more servers cost, not what they gain.
"""

import argparse
from functools import partial
from typing import Any

from deploy.kafka.broker import Broker
from simulators.support.benchmarking import kafka_broker, new_log, print_table, save
from simulators.support.ray_nodes import ray_nodes
from simulators.support.scenarios import load_scenario
from streaming_bls.cluster.session import ray_session
from streaming_bls.cluster.simulation import drive, simulation_loop
from streaming_bls.settings.simulation import EngineSettings, SimulationSettings
from streaming_bls.simulation.remote import kafka_producer
from streaming_bls.simulation.scenario import Scenario

REPLICAS = (1, 2, 4)
IN_FLIGHT = 1_024


def run(scenario: Scenario, broker: Broker, engine: EngineSettings, passes: int) -> dict[str, Any]:
    assert scenario.learner is not None
    log, settings = new_log(broker), SimulationSettings(passes=passes, in_flight=IN_FLIGHT)
    with simulation_loop(scenario.learner, engine, log) as loop:
        report = drive(
            scenario, settings, EngineSettings(url=loop.url), partial(kafka_producer, log)
        )
        servers = [each for each in loop.status()["actors"] if each["role"] == "prediction_server"]
    details, sentences = report.details, len(report.shown)
    return {
        "Servers": len(servers),
        "On nodes": len({server["node"] for server in servers}),
        "Score, first pass": report.score_of(report.counts[: sentences // passes]),
        "All learned": details["learned"] == sentences,
        "Sentences a second": sentences / report.wall_seconds,
    } | {
        f"{role}, µs": 1e6 * details["cpu_seconds_by_role"][role] / sentences
        for role in ("prediction_server", "parameter_server")
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passes", type=int, default=3)
    passes = parser.parse_args().passes
    scenario, _ = load_scenario("pos")
    with kafka_broker() as broker, ray_nodes(max(REPLICAS)) as nodes, ray_session(nodes.address):
        engines = [EngineSettings(ray_address=nodes.address, replicas=count) for count in REPLICAS]
        rows = [run(scenario, broker, engine, passes) for engine in engines]
    print_table(f"{passes} passes, {IN_FLIGHT:,} sentences in flight", rows)
    save("scale_out", rows)


if __name__ == "__main__":
    main()
