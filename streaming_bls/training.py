"""Training a reference policy from settings and files."""

from collections.abc import Callable, Iterable, Sequence
from typing import get_args

from msgspec.structs import replace

from streaming_bls.corpora import (
    AS_RECOGNISED,
    Corpus,
    Document,
    read_corpus,
    read_examples,
    read_labels,
    warn_of_notes,
)
from streaming_bls.errors import FileError, SettingsError
from streaming_bls.events.example import Example
from streaming_bls.events.judgement import confirmation_of
from streaming_bls.learners import complete_spec
from streaming_bls.learners.base import Learner
from streaming_bls.learners.reference import train_reference, with_tagger
from streaming_bls.pretrained import check_pretrained, fine_tuned_encoder, with_pretrained
from streaming_bls.progress import Report, silently
from streaming_bls.settings.learning import LearningSettings, TaskName
from streaming_bls.settings.reading import ReadingSettings
from streaming_bls.settings.training import TrainingSettings
from streaming_bls.spec import Spec
from streaming_bls.tasks import build_task, task_named, tasks_that
from streaming_bls.text.fitting import fit_tokeniser
from streaming_bls.text.tokeniser import Tokeniser
from streaming_bls.weights.state import Tensors, constant_tensors

# Each task names those of these that it takes.
_OF_SOME_TASKS = (
    *("labels", "label", "keep_types", "encoder", "base"),
    *("grammar", "language_model", "initial_weights"),
)


def new_spec(training: TrainingSettings, learning: LearningSettings) -> Spec:
    """The spec of a model yet to be trained. This refuses what cannot work, and reads no file."""
    if training.task is None:
        raise SettingsError(f"--task is required ({', '.join(get_args(TaskName))})")
    task = task_named(training.task)
    for name in _OF_SOME_TASKS:
        if getattr(training, name) is not None and name not in task.training_settings:
            raise SettingsError(f"{_for_whom(name)}, not for {training.task}")
    if "grammar" in task.training_settings and training.grammar is None:
        raise SettingsError(f"{training.task} needs --grammar; `streaming-bls grammar` builds one")
    spec = Spec(
        task=training.task,
        settings=learning,
        label_column=training.label or "upos",
        keep_types=training.keep_types or None,
        feature_version=task.feature_version,
        tokeniser_version=task.tokeniser_version,
    )
    # The defaults may depend on the labels, so the spec keeps only what was given.
    complete_spec(spec)
    check_pretrained(spec, training)
    return spec


def _for_whom(setting: str) -> str:
    able = tasks_that(lambda task: setting in task.training_settings)
    return f"--{setting.replace('_', '-')} is for {able}"


def blank_columns(spec: Spec, columns: int | None, *, has_files: bool) -> int:
    """The inputs beside the token that a model takes if no file fixes their number."""
    if has_files and columns is not None:
        raise SettingsError("--columns is for a blank model; FILES fix their own number")
    return task_named(spec.task).blank_columns if columns is None else columns


def read_corpora(
    files: Sequence[Corpus],
    spec: Spec,
    options: ReadingSettings = AS_RECOGNISED,
    report: Callable[[Corpus, Document], None] = warn_of_notes,
) -> list[list[Example]]:
    """Each file's examples, for a model yet to be trained. They must have the same columns."""
    corpora: list[list[Example]] = []
    for file in files:
        report(file, document := read_corpus(file, spec, options))
        corpora.append(document.examples)
        # The others are read as for a model of the first, so that span types take its spelling.
        labels = spec.labels or tuple(sorted(labels_in(document.examples)))
        spec = replace(spec, labels=labels, columns=len(document.inputs[0].columns))
        require_columns(file, document.examples, len(corpora[0][0].input.columns))
    return corpora


def labels_in(examples: Iterable[Example]) -> set[str]:
    return {label for example in examples for label in example.labels or ()}


def read_for(
    spec: Spec,
    file: Corpus,
    options: ReadingSettings = AS_RECOGNISED,
    tokeniser: Tokeniser | None = None,
) -> list[Example]:
    """The examples of a file that must fit a trained model."""
    examples = read_examples(file, spec, options, tokeniser)
    if examples[0].input.columns or not spec.tags:
        require_columns(file, examples, spec.columns)
    return [*map(build_task(spec).renaming.example, examples)] if spec.renamed else examples


def require_columns(file: Corpus, examples: Sequence[Example], columns: int) -> None:
    if (found := len(examples[0].input.columns)) != columns:
        raise FileError(str(file), f"has {found} input column(s), and the model takes {columns}")


def train(
    spec: Spec,
    training: TrainingSettings,
    examples: Sequence[Example],
    labels: Iterable[str] = (),
    columns: int = 0,
    report: Report = silently,
) -> Learner:
    """Train on `examples`. If there are none, the model is blank and has `columns` inputs."""
    declared = read_labels(training.labels, training.encoding) if training.labels else []
    task = build_task(spec)
    texts, examples = examples, task.split_examples(examples)
    text = [words for example in examples for words in task.sentences_of(example.input)]
    labels = [*labels, *declared]
    known = [*labels, *sorted(labels_in(examples))]
    spec, encoder = with_pretrained(replace(spec, columns=columns), training, text, known)
    if training.fine_tune:
        labelled = replace(spec, labels=task.label_set({*known}))
        encoder = fine_tuned_encoder(labelled, training, map(confirmation_of, examples), report)
        spec = replace(spec, encoder=encoder.spec)
    resources = constant_tensors(encoder.files) if encoder else _resources(training)
    if spec.tokeniser_version > 1:
        resources = (resources or {}) | constant_tensors(fit_tokeniser(texts, task.continues))
    if task.annotation == "trees":
        spec, resources = with_tagger(spec, examples, resources or {})
    return train_reference(spec, examples, [*labels, *spec.classifier_labels], resources)


def _resources(training: TrainingSettings) -> Tensors | None:
    if training.grammar is None:
        return None
    from streaming_bls.translation.resources import read_resources

    return read_resources(training.grammar, training.language_model, training.initial_weights)
