"""Preparing a simulation against a loop."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import asdict

from streaming_bls.client import Client
from streaming_bls.errors import SettingsError
from streaming_bls.events.feedback import Feedback
from streaming_bls.loop.log import open_log
from streaming_bls.settings.learning import LearnerName, LearningSettings, TaskName
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.simulation import EngineSettings, ScenarioSettings, SimulationSettings
from streaming_bls.simulation.label_fit import check_labels_fit
from streaming_bls.simulation.local import feedback_kinds, shadow_outputs
from streaming_bls.simulation.scenario import Scenario, scenario_for
from streaming_bls.simulation.simulator import Producer, Script
from streaming_bls.spec import Spec
from streaming_bls.tasks import task_named

# Each simulator calls this once, in its own process.
OpenProducer = Callable[[], Producer]

_APPEND_TIMEOUT_S = 60.0


class _ServedModel(msgspec.Struct):
    task: TaskName
    learner: LearnerName
    labels: tuple[str, ...]
    columns: int
    label_column: Literal["upos", "xpos"]
    keep_types: tuple[str, ...] | None
    tokeniser_version: int = 1
    new_labels: int = 0


class _Overview(msgspec.Struct):
    model: _ServedModel


def prepare_remote_scenario(
    files: ScenarioSettings,
    learning: LearningSettings,
    simulation: SimulationSettings,
    engine: EngineSettings,
) -> Scenario:
    """The data for the model that the loop at `engine.url` serves."""
    with Client(str(engine.url), engine.api_key) as client:
        served = asdict(
            msgspec.json.decode(client.call("GET", "/v1/overview"), type=_Overview).model
        )
    settings = LearningSettings(learner=served.pop("learner"), seed=learning.seed)
    room = served.pop("new_labels")
    for name, value in (asdict(learning) | {"model": files.model}).items():
        if value not in (None, getattr(settings, name, None)):
            flag = name.replace("_", "-")
            raise SettingsError(f"--{flag} cannot change the loop at --url; give it to `serve`")
    scenario = scenario_for(Spec(settings=settings, **served), files, simulation)
    if task_named(scenario.spec.task).labels_words:
        for file, part in zip(files.stream, scenario.parts, strict=True):
            check_labels_fit(file, part, scenario.spec, room, engine)
    return scenario


def write_script(
    scenario: Scenario,
    settings: SimulationSettings,
    engine: EngineSettings,
    *,
    keeps_responses: bool = False,
) -> Script:
    spec, stream = scenario.spec, scenario.stream
    return Script(
        str(engine.url),
        engine.api_key,
        spec.task,
        stream,
        shadow_outputs(scenario.shadow, spec, stream) if scenario.shadow else [],
        feedback_kinds(spec, settings),
        settings,
        spec.settings.seed or 0,
        keeps_responses,
        answers_at_once=not engine.delay,
    )


def kafka_producer(settings: LogSettings) -> Producer:
    """Writes each batch of feedback to the loop's topic as one record, a JSON array."""
    log = open_log(settings, Path())

    def produce(events: list[Feedback]) -> None:
        log.append("feedback", [msgspec.json.encode(events)], _APPEND_TIMEOUT_S)

    return produce
