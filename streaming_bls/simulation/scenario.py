"""Reading a simulation's files, and making the policy that it starts from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any

from streaming_bls.errors import SettingsError
from streaming_bls.events.example import Example
from streaming_bls.learners import with_settings
from streaming_bls.learners.base import Learner
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.simulation import ScenarioSettings, SimulationSettings
from streaming_bls.simulation.crowd import staged
from streaming_bls.simulation.function_heads import with_function_heads
from streaming_bls.simulation.local import feedback_kinds, simulate
from streaming_bls.simulation.report import Report
from streaming_bls.spec import Spec
from streaming_bls.storage.model_file import read_model
from streaming_bls.text.tokeniser import Tokeniser
from streaming_bls.training import labels_in, new_spec, read_corpora, read_for, train

_ONLY_FOR_TRAINING = (
    *("encoder", "encoder_layers", "base", "rename"),
    *("grammar", "language_model", "initial_weights"),
)


@dataclass
class Scenario:
    """Without `learner`, the policy is that of a running loop."""

    spec: Spec
    parts: list[list[Example]]  # The examples of each stream file.
    learner: Learner | None = None
    dev: list[Example] = field(default_factory=list)
    shadow: Learner | None = None

    @property
    def stream(self) -> list[Example]:
        return list(chain.from_iterable(self.parts))

    def simulate(self, settings: SimulationSettings, **options: Any) -> Report:
        """Run on the local engine, with the `options` of `simulate`."""
        assert self.learner is not None
        return simulate(
            self.learner, self.stream, settings, dev=self.dev, shadow=self.shadow, **options
        )


def prepare_scenario(
    files: ScenarioSettings,
    learning: LearningSettings,
    simulation: SimulationSettings,
    note: Callable[[str], None] = lambda message: None,
) -> Scenario:
    """Check the settings, read every file, and only then train the reference policy."""
    if files.model is not None:
        if files.reference:
            note(f"Starting from {files.model}; the reference data is not used.")
        learner = with_settings(read_model(files.model).learner, learning)
        return replace(
            scenario_for(learner.spec, files, simulation, learner.tokeniser), learner=learner
        )
    spec = new_spec(files, learning)
    feedback_kinds(spec, simulation)
    shadow = _read_shadow(files)
    names = [*files.reference, *files.stream, *filter(None, [files.dev])]
    corpora = read_corpora(names, spec, files)
    dev = corpora.pop() if files.dev else []
    parts = [streamed(part, files) for part in corpora[len(files.reference) :]]
    reference = [*chain.from_iterable(corpora[: len(files.reference)])][: files.reference_sentences]
    labels = labels_in(chain.from_iterable(parts)) if files.declare_labels else ()
    if reference:
        note(f"Training the reference policy on {len(reference):,} sentences.")
    learner = train(spec, files, reference, labels, len(parts[0][0].input.columns))
    return Scenario(learner.spec, _staged(parts, spec, simulation), learner, dev, shadow)


def scenario_for(
    spec: Spec,
    files: ScenarioSettings,
    simulation: SimulationSettings,
    tokeniser: Tokeniser | None = None,
) -> Scenario:
    """The data for a model that is trained already."""
    _check_agreement(spec, files)
    feedback_kinds(spec, simulation)
    parts = [streamed(read_for(spec, file, files, tokeniser), files) for file in files.stream]
    dev = read_for(spec, files.dev, files, tokeniser) if files.dev else []
    return Scenario(spec, _staged(parts, spec, simulation), dev=dev, shadow=_read_shadow(files))


def streamed(examples: list[Example], files: ScenarioSettings) -> list[Example]:
    """What a scenario streams of one file."""
    examples = examples[: files.stream_sentences]
    return [*map(with_function_heads, examples)] if files.function_heads else examples


def _staged(
    parts: list[list[Example]], spec: Spec, users: SimulationSettings
) -> list[list[Example]]:
    stream = iter(staged(list(chain.from_iterable(parts)), spec.task, users))
    sizes = [len(parts[0]) + bool(users.vandal), *map(len, parts[1:])]
    return [list(islice(stream, size)) for size in sizes]


def _read_shadow(files: ScenarioSettings) -> Learner | None:
    return read_model(files.shadow).learner if files.shadow else None


def _check_agreement(spec: Spec, files: ScenarioSettings) -> None:
    """A trained model replaces a scenario's reference, but must predict the same thing."""
    fixed = {"task": spec.task, "label": spec.label_column, "keep_types": spec.keep_types}
    for name in (*fixed, *_ONLY_FOR_TRAINING):
        if getattr(files, name) not in (None, fixed.get(name)):
            flag, held = name.replace("_", "-"), f" ({fixed[name]})" if fixed.get(name) else ""
            raise SettingsError(f"--{flag} was fixed when the model was trained{held}")
