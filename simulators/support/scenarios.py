"""Finding the scenario files of `simulators` by name."""

from pathlib import Path
from typing import Any

from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.simulation import ScenarioSettings, SimulationSettings
from streaming_bls.settings.sources import build, resolve, settings_of
from streaming_bls.simulation.scenario import Scenario, prepare_scenario

_STRUCTS = (ScenarioSettings, LearningSettings, SimulationSettings)


def scenario_file(name: str) -> Path:
    return Path(name) if name.endswith(".toml") else Path(__file__).parents[1] / f"{name}.toml"


def load_scenario(name: str, **changes: Any) -> tuple[Scenario, SimulationSettings]:
    """A scenario such as "pos", or any TOML file, with its reference policy trained.

    `changes` override the file as flags would: `load_scenario("np", learner="bls", noise=0.1)`.
    """
    settings = [setting for struct in _STRUCTS for setting in settings_of(struct)]
    if unknown := changes.keys() - {setting.name for setting in settings}:
        raise TypeError(f"a scenario has no setting {', '.join(sorted(unknown))}")
    values = resolve(settings, changes, {}, [scenario_file(name)])
    simulation = build(SimulationSettings, values)
    files, learning = build(ScenarioSettings, values), build(LearningSettings, values)
    return prepare_scenario(files, learning, simulation), simulation
