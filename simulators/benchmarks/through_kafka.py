"""Each task through Ray, two prediction servers and a real Kafka broker, beside the local engine.

python -m simulators through_kafka [RUN...]
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import confluent_kafka
import msgspec
from msgspec.structs import replace

from deploy.kafka.broker import Broker
from simulators.papers.translation_system import europarl_system, read_domain
from simulators.support.benchmarking import kafka_broker, new_log, print_table, save
from simulators.support.scenarios import load_scenario
from streaming_bls.cluster.session import ray_session
from streaming_bls.cluster.simulation import drive, simulation_loop
from streaming_bls.corpora import read_document
from streaming_bls.events.example import Example
from streaming_bls.events.feedback import Feedback
from streaming_bls.files import write_lines
from streaming_bls.learners import with_settings
from streaming_bls.learners.loglinear.learner import LogLinearLearner
from streaming_bls.learners.reference import train_reference
from streaming_bls.policies.forest import ForestPolicy
from streaming_bls.settings.learning import LearnerName, LearningSettings, TaskName
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.simulation import EngineSettings, SimulationSettings
from streaming_bls.simulation.local import simulate
from streaming_bls.simulation.pacer import DEFAULT_IN_FLIGHT
from streaming_bls.simulation.remote import kafka_producer
from streaming_bls.simulation.scenario import Scenario
from streaming_bls.simulation.sentence_scores import score_policy
from streaming_bls.simulation.simulator import Producer
from streaming_bls.spec import Spec
from streaming_bls.translation.nbest import nbest_lines

TOLERANCE = 0.5
CAPTIONS = 3_000
CAPTION_PASSES = {"translate": 1, "rerank": 3}
LIST_SIZE = 20


def confluent_producer(log: LogSettings) -> Producer:
    """What any application could write: one JSON event a record, keyed as it likes."""
    producer = confluent_kafka.Producer(
        {"bootstrap.servers": log.kafka, "compression.type": "zstd"}
    )

    def produce(events: list[Feedback]) -> None:
        for event in events:
            producer.produce(f"{log.name}.feedback", msgspec.json.encode(event), key=event.id)
        if producer.flush(60):
            raise TimeoutError("Kafka did not acknowledge the feedback")

    return produce


def captions(task: TaskName, learner: LearnerName) -> tuple[Scenario, SimulationSettings]:
    """The Europarl system meets image captions: over its forests, or over its n-best lists."""
    system, stream = europarl_system(), read_domain("captions").stream[:CAPTIONS]
    settings = LearningSettings(learner=learner)
    if task == "translate":
        start = with_settings(system, settings)
    else:
        with TemporaryDirectory() as scratch:
            stream = _nbest_lists(system, stream, Path(scratch, "lists"))
        start = train_reference(Spec(task=task, settings=settings), [])
    return Scenario(start.spec, [stream], start), SimulationSettings(passes=CAPTION_PASSES[task])


def _nbest_lists(system: LogLinearLearner, stream: list[Example], path: Path) -> list[Example]:
    assert isinstance(system.policy, ForestPolicy)
    weights = system.weights
    lists = (system.policy.candidates(example.input, weights, LIST_SIZE) for example in stream)
    write_lines(path, chain.from_iterable(map(nbest_lines, count(), lists)))
    inputs = read_document(path, Spec(task="rerank")).inputs
    return [
        Example(given, references=example.references)
        for given, example in zip(inputs, stream, strict=True)
    ]


class Run(NamedTuple):
    load: Callable[[], tuple[Scenario, SimulationSettings]]
    producer: Callable[[LogSettings], Producer] = kafka_producer
    in_flight: int = DEFAULT_IN_FLIGHT
    near_local: bool = True  # Learners that sample whole outputs vary too much for that.


RUNS = {
    "pos": Run(partial(load_scenario, "pos")),
    "pos-confluent": Run(partial(load_scenario, "pos"), confluent_producer),
    "pos-prompt": Run(partial(load_scenario, "pos"), in_flight=8),
    "parse": Run(partial(load_scenario, "parse")),
    "chunk-el": Run(partial(load_scenario, "np-weak", learner="el"), near_local=False),
    "rerank-pr": Run(partial(captions, "rerank", "pr"), near_local=False),
    "translate-el": Run(partial(captions, "translate", "el"), near_local=False),
}


def compare(name: str, broker: Broker) -> dict[str, Any]:
    run, log = RUNS[name], new_log(broker)
    scenario, settings = run.load()
    assert scenario.learner is not None
    engine, settings = EngineSettings(replicas=2), replace(settings, in_flight=run.in_flight)
    with simulation_loop(scenario.learner, engine, log) as loop:
        live = drive(scenario, settings, replace(engine, url=loop.url), partial(run.producer, log))
        # What is shown may explore, so it can be under the reference while the policy is over it.
        final = score_policy(loop.export(), scenario.stream).score
    prompt, late = (
        simulate(
            with_settings(scenario.learner, LearningSettings()),
            scenario.stream,
            replace(settings, in_flight=in_flight),
            score_reference=False,
        ).score
        for in_flight in (1, run.in_flight)
    )
    learned, sentences = live.details["learned"], len(live.shown)
    assert live.reference_score is not None
    near = abs(live.score - late) <= TOLERANCE or not run.near_local
    row = {
        "Run": name,
        "Reference": live.reference_score,
        "Local, 1 in flight": prompt,
        "In flight": run.in_flight,
        "Local": late,
        "Ray and Kafka": live.score,
        "Mean staleness": live.details["mean_staleness"],
        "Final policy": final,
        "Sentences": sentences,
        "Learned": learned,
        "Passes": learned == sentences and final > live.reference_score and near,
    }
    print(row, file=sys.stderr, flush=True)
    return row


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
