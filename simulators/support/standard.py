"""Scenarios read once and run many times over, for the scripts that compare learners."""

import statistics
from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

from msgspec.structs import replace
from scipy.stats import t as student

from simulators.support.scenarios import scenario_file
from streaming_bls.encoders.encoder import Encoder
from streaming_bls.events.example import Example
from streaming_bls.learners.base import Learner
from streaming_bls.learners.reference import train_reference
from streaming_bls.pretrained import with_pretrained
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.simulation import ScenarioSettings, SimulationSettings
from streaming_bls.settings.sources import build, resolve, settings_of
from streaming_bls.settings.training import TrainingSettings
from streaming_bls.simulation.local import simulate
from streaming_bls.simulation.report import Report
from streaming_bls.simulation.scenario import streamed
from streaming_bls.spec import Spec
from streaming_bls.training import labels_in, new_spec, read_corpora
from streaming_bls.weights.state import constant_tensors


class Corpora(NamedTuple):
    spec: Spec
    reference: list[Example]
    stream: list[Example]


@cache
def read_scenario(name: str) -> Corpora:
    """The data of a scenario such as "pos", or of any TOML file. Trees lose their relations."""
    values = resolve(settings_of(ScenarioSettings), {}, {}, [scenario_file(name)])
    files = build(ScenarioSettings, values)
    spec = new_spec(files, LearningSettings())
    parts = read_corpora([*files.reference, *files.stream], spec)
    reference = [*chain(*parts[: len(files.reference)])][: files.reference_sentences]
    stream = [*chain(*(streamed(part, files) for part in parts[len(files.reference) :]))]
    if spec.task == "parse":
        reference, stream = (
            [replace(it, labels=None) for it in each] for each in (reference, stream)
        )
    return Corpora(spec, reference, stream)


@cache
def with_encoder(name: str, encoder: str | None) -> tuple[Spec, Encoder | None]:
    """A scenario's spec and encoder. Its runs share the encoder, and so the encoder's cache."""
    spec, reference, _ = read_scenario(name)
    text = [example.input.tokens for example in reference]
    return with_pretrained(spec, TrainingSettings(encoder=encoder), text)


def reference_policy(name: str, encoder: str | None = None, **settings: Any) -> Learner:
    _, reference, stream = read_scenario(name)
    spec, built = with_encoder(name, encoder)
    spec = replace(spec, settings=LearningSettings(**settings))
    constants = constant_tensors(built.files if built else {})
    return train_reference(spec, reference, labels_in(stream), constants)


def run(name: str, **settings: Any) -> Report:
    """One run on the local engine, with settings of the learner and of the simulation."""
    user = {
        key: settings.pop(key) for key in SimulationSettings.__struct_fields__ if key in settings
    }
    learner = reference_policy(name, **settings)
    report = simulate(learner, read_scenario(name).stream, SimulationSettings(**user))
    report.learner = None  # The scripts keep hundreds of reports.
    return report


def margin(scores: Sequence[float]) -> float:
    """Half the width of the 95% confidence interval of the mean."""
    if len(scores) < 2:
        return 0.0
    return student.ppf(0.975, len(scores) - 1) * statistics.stdev(scores) / len(scores) ** 0.5


def with_margin(scores: Sequence[float]) -> str:
    return f"{statistics.mean(scores):.2f}" + f" ± {margin(scores):.2f}" * (len(scores) > 1)
