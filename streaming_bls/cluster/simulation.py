"""The Ray engine: a simulation through HTTP, the event log and every actor of a loop."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from tempfile import TemporaryDirectory
from typing import BinaryIO

from msgspec.structs import replace

from streaming_bls.cluster.deployment import Loop, running_loop
from streaming_bls.cluster.session import ray_session
from streaming_bls.learners.base import Learner
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.serving import ServingSettings
from streaming_bls.settings.simulation import EngineSettings, SimulationSettings
from streaming_bls.simulation.local import Watcher
from streaming_bls.simulation.pacer import Pacer
from streaming_bls.simulation.remote import OpenProducer, kafka_producer, write_script
from streaming_bls.simulation.report import Report
from streaming_bls.simulation.scenario import Scenario


def simulate_on_ray(
    scenario: Scenario,
    settings: SimulationSettings,
    engine: EngineSettings,
    log: LogSettings,
    *,
    played: BinaryIO | None = None,
    watch: Watcher = lambda sentence_scores: None,
) -> Report:
    """Play the scenario to a new loop of its learner or, if it has none, to `engine.url`."""
    with ExitStack() as stack:
        loop = None
        if scenario.learner is not None:
            log = with_own_name(log)
            loop = stack.enter_context(simulation_loop(scenario.learner, engine, log))
            engine = replace(engine, url=loop.url)
        producer = partial(kafka_producer, log) if log.kafka else None
        report = drive(scenario, settings, engine, producer, played=played, watch=watch)
        report.learner = loop.export() if loop else None
        return report


def with_own_name(log: LogSettings) -> LogSettings:
    """Unless a name was chosen, one that keeps a simulation out of a real loop's topics."""
    chosen = log.name != LogSettings().name
    return log if chosen else replace(log, name=f"simulation-{secrets.token_hex(4)}")


@contextmanager
def simulation_loop(
    learner: Learner, engine: EngineSettings, log: LogSettings, port: int = 0
) -> Iterator[Loop]:
    serving = ServingSettings(
        port=port, replicas=engine.replicas, ray_address=engine.ray_address, api_key=engine.api_key
    )
    if not log.control_share:  # The guard would set the score apart from the local engine's.
        log = replace(log, control_share=0.0, guard_hold=False)
    with (
        TemporaryDirectory(prefix="streaming-bls-", ignore_cleanup_errors=True) as scratch,
        running_loop(learner, engine.state or scratch, serving=serving, log=log) as loop,
    ):
        yield loop


def drive(
    scenario: Scenario,
    settings: SimulationSettings,
    engine: EngineSettings,
    open_producer: OpenProducer | None = None,
    *,
    played: BinaryIO | None = None,
    watch: Watcher = lambda sentence_scores: None,
) -> Report:
    """Play the scenario's stream to the loop at `engine.url`, from simulator actors."""
    script = write_script(scenario, settings, engine, keeps_responses=played is not None)
    with ray_session(engine.ray_address):
        from streaming_bls.cluster.simulators import simulator_actors

        with simulator_actors(script, engine.simulators, open_producer) as simulators:
            pacer = Pacer(script, engine, simulators, played, watch)
            reference_counts = pacer.score_served_policy()
            report = pacer.run()
    report.reference_counts = reference_counts
    return report
