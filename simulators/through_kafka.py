"""Each task through Ray, two prediction servers and a real Kafka broker, beside the local engine.

python -m simulators.through_kafka [RUN...]
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import msgspec
from confluent_kafka import Producer as ConfluentProducer

from deploy.kafka.broker import Broker
from simulators.rig import kafka_broker, new_log, print_table, save
from simulators.scenarios import load_scenario
from streaming_bls.cluster.session import ray_session
from streaming_bls.cluster.simulation import drive, simulation_loop
from streaming_bls.events.feedback import Feedback
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.simulation import EngineSettings, SimulationSettings
from streaming_bls.simulation.remote import kafka_producer
from streaming_bls.simulation.scenario import Scenario
from streaming_bls.simulation.simulator import Producer

TOLERANCE = 0.5


def confluent_producer(log: LogSettings) -> Producer:
    """What any application could write: one JSON event a record, keyed as it likes."""
    producer = ConfluentProducer({"bootstrap.servers": log.kafka, "compression.type": "zstd"})

    def produce(events: list[Feedback]) -> None:
        for event in events:
            producer.produce(f"{log.name}.feedback", msgspec.json.encode(event), key=event.id)
        if producer.flush(60):
            raise TimeoutError("Kafka did not acknowledge the feedback")

    return produce


class Run(NamedTuple):
    load: Callable[[], tuple[Scenario, SimulationSettings]]
    producer: Callable[[LogSettings], Producer] = kafka_producer
    near_local: bool = True  # Learners that sample whole outputs vary too much for that.


RUNS = {
    "pos": Run(partial(load_scenario, "pos")),
    "pos-confluent": Run(partial(load_scenario, "pos"), confluent_producer),
    "parse": Run(partial(load_scenario, "parse")),
    "chunk-el": Run(partial(load_scenario, "np-weak", learner="el"), near_local=False),
}


def compare(name: str, broker: Broker) -> dict[str, Any]:
    run, log = RUNS[name], new_log(broker)
    scenario, settings = run.load()
    assert scenario.learner is not None
    with simulation_loop(scenario.learner, EngineSettings(replicas=2), log) as loop:
        live = drive(scenario, settings, EngineSettings(url=loop.url), partial(run.producer, log))
    local = scenario.simulate(settings, score_reference=False)
    learned, sentences = live.details["learned"], len(live.shown)
    assert live.reference_score is not None
    return {
        "Run": name,
        "Reference": live.reference_score,
        "Local": local.score,
        "Ray and Kafka": live.score,
        "Sentences": sentences,
        "Learned": learned,
        "Passes": learned == sentences
        and live.score > live.reference_score
        and (abs(live.score - local.score) <= TOLERANCE or not run.near_local),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", metavar="RUN", help=f"of {', '.join(RUNS)}; or all")
    names = parser.parse_args().runs or list(RUNS)
    if unknown := {*names} - {*RUNS}:
        parser.error(f"no run is called {', '.join(unknown)}")
    with kafka_broker() as broker, ray_session():
        rows = [compare(name, broker) for name in names]
    print_table("Progressive scores", rows)
    save("through_kafka", rows)
    sys.exit(not all(row["Passes"] for row in rows))


if __name__ == "__main__":
    main()
