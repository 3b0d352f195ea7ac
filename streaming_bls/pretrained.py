"""What `--encoder`, `--base`, `--rename` and `--fine-tune` make of a new model."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from msgspec.structs import replace

from streaming_bls.corpora.schemes import OPENS, read_scheme
from streaming_bls.encoders.checkpoints import PRESETS, WEIGHTS_OF, Checkpoint, find_checkpoint
from streaming_bls.encoders.encoder import Encoder
from streaming_bls.errors import SettingsError
from streaming_bls.events.judgement import CORRECTED, RIGHT, UNJUDGED, Judgement
from streaming_bls.learners import learner_class
from streaming_bls.progress import Report
from streaming_bls.settings.training import TrainingSettings
from streaming_bls.spec import Spec
from streaming_bls.tasks import build_task, task_named
from streaming_bls.tasks.tokens import TokenTask

_REQUEST = "request"
_UNNAMED = re.compile(r"LABEL_\d+")  # What transformers saves where nobody named the labels.


def has_classifier(training: TrainingSettings) -> bool:
    return training.base not in (None, _REQUEST)


def check_pretrained(spec: Spec, training: TrainingSettings) -> None:
    """Refuse the combinations that cannot work, before anything is read or fetched."""
    classifier, task = has_classifier(training), task_named(spec.task)
    takes_pretrained = learner_class(spec).searches or task.encodes_whole_texts
    if (training.encoder or training.base) and not takes_pretrained:
        raise SettingsError(
            f"--encoder and --base need a search learner, such as marginal, on the task {spec.task}"
        )
    if classifier and training.encoder:
        raise SettingsError("a classifier given as --base is also the encoder; leave out --encoder")
    if classifier and task.classifier_head is None:
        raise SettingsError(
            f"a classifier gives no {task.annotation}; for {spec.task}, use --base request"
        )
    if training.rename and not classifier:
        raise SettingsError("--rename is for the types of a classifier given as --base")
    if training.fine_tune and not (task.labels_words and training.encoder):
        raise SettingsError("--fine-tune needs --encoder, and is for tag, chunk and classify")
    if training.fine_tune and _is_table(training):
        raise SettingsError(f"--encoder {training.encoder} has no network to fine-tune; use small")
    if training.encoder_layers and not (classifier or training.encoder):
        raise SettingsError("--encoder-layers needs --encoder, or a classifier as --base")


def with_pretrained(
    spec: Spec, training: TrainingSettings, text: Sequence[Sequence[str]], known: Sequence[str] = ()
) -> tuple[Spec, Encoder | None]:
    """Fetch and prepare the encoder, if there is one. Its whitening is fitted to `text`.

    `known` are the labels that the user's files and options have. An encoder that is to be
    fine-tuned is left to the next function.
    """
    if training.base == _REQUEST:
        spec = replace(spec, base="request")
    classifier = has_classifier(training)
    if not (name := training.base if classifier else training.encoder) or training.fine_tune:
        return spec, None
    # Imported here: it brings in ONNX, which most models never need.
    from streaming_bls.encoders.building import build_encoder, build_table

    checkpoint, layers = _chosen(spec, training, name)
    if classifier:
        labels = _classifier_labels(spec, checkpoint, training.rename or (), known)
        spec = replace(spec, base="classifier", classifier_labels=labels)
    if _is_table(training):
        encoder = build_table(checkpoint, layers, text)
    else:
        encoder = build_encoder(checkpoint, layers, text, classifies=classifier)
    return replace(spec, encoder=encoder.spec), encoder


def fine_tuned_encoder(
    spec: Spec, training: TrainingSettings, judgements: Iterable[Judgement], report: Report
) -> Encoder:
    """Tune the encoder on what the judgements of single sentences know. `spec` has their labels."""
    from streaming_bls.encoders.fine_tuning import MOST_WORDS, Labelled, fine_tuned

    task, texts, words = build_task(spec), deque[Labelled](), 0
    assert isinstance(task, TokenTask) and training.encoder
    checkpoint, layers = _chosen(spec, training, training.encoder)
    for judgement in judgements:
        verdicts, named, shown = (each[:, None] for each in task.marks([judgement]))
        labels = np.arange(len(spec.labels))
        allowed = np.where(np.isin(verdicts, (RIGHT, CORRECTED)), labels == named, labels != shown)
        (text,) = task.sentences_of(judgement.decision.input)
        texts.append(Labelled(text, allowed | (verdicts == UNJUDGED)))
        words += len(text)
        while words > MOST_WORDS:
            words -= len(texts.popleft().words)
    return fine_tuned(checkpoint, layers, [*texts], report)


def _is_table(training: TrainingSettings) -> bool:
    return training.encoder in PRESETS and PRESETS[training.encoder].is_table


def _chosen(spec: Spec, training: TrainingSettings, name: str) -> tuple[Checkpoint, int]:
    """A pretrained model, and the layer that its vectors are to come from."""
    classifier = has_classifier(training)
    preset = None if classifier else PRESETS.get(name)
    source = preset.source if preset else name
    if training.fine_tune:
        source = WEIGHTS_OF.get(source.partition("@")[0], source)
    checkpoint = find_checkpoint(source)
    depth = checkpoint.config.layers
    # The top layers serve what a model was trained for; fine-tuning moves the useful ones up.
    middle = preset.layers if preset else max(1, depth * 2 // 3 if classifier else depth // 2)
    of_texts = task_named(spec.task).encodes_whole_texts
    layers = training.encoder_layers or (depth if of_texts and not _is_table(training) else middle)
    if layers > depth:
        raise SettingsError(f"--encoder-layers is {layers}, and {name} has {depth} layers")
    return checkpoint, layers


def _classifier_labels(
    spec: Spec, checkpoint: Checkpoint, renames: Sequence[str], known: Sequence[str]
) -> tuple[str, ...]:
    """Our label for each of a classifier's logits."""
    config, task = checkpoint.config, task_named(spec.task)
    if not config.is_made_for(task.classifier_head or "") or not config.id2label:
        kind = "text" if task.labels_whole_texts else "token"
        raise SettingsError(
            f"{checkpoint.source} is not a {kind} classifier; "
            "to learn over it, give it as --encoder"
        )
    theirs = [label for _, label in sorted(config.id2label.items())]
    source, names, of_spans = checkpoint.source, _new_names(renames), task.annotation == "spans"
    labels = [names.get(label, label) for label in theirs]
    unnamed = [label for label in labels if _UNNAMED.fullmatch(label) and label not in known]
    if unnamed and (of_spans or known):
        raise SettingsError(
            f"{source} does not say what its labels mean; name each, as in "
            f"--rename {unnamed[-1]}={'B-PER' if of_spans else known[0]}"
        )
    of_types = {old: new for old, new in names.items() if old not in theirs}
    if not of_spans:
        _require_known(of_types, theirs, source, str)
        return tuple(labels)
    try:
        scheme = read_scheme(labels, known)
    except KeyError as error:
        raise SettingsError(
            f"the label {error.args[0]} of {source} is no span label such as B-PER; say what it "
            f"means, as in --rename {error.args[0]}=O"
        ) from None
    _require_known(
        of_types, sorted({kind for _, kind in scheme.values() if kind}), source, str.casefold
    )
    of_types = {old.casefold(): new for old, new in of_types.items()}
    kept = {kind.casefold() for kind in spec.keep_types or ()}

    def ours(label: str) -> str:
        position, kind = scheme[label]
        kind = of_types.get(kind.casefold(), kind)
        is_kept = kind not in ("", "O") and (not kept or kind.casefold() in kept)
        return f"{'B' if position in OPENS else 'I'}-{kind}" if is_kept else "O"

    return tuple(map(ours, labels))


def _new_names(renames: Sequence[str]) -> dict[str, str]:
    names = {}
    for rename in renames:
        old, _, names[old] = (part.strip() for part in rename.partition("="))
        if not names[old]:
            raise SettingsError(f"--rename takes THEIRS=OURS, as PER=person, not {rename!r}")
    return names


def _require_known(
    renamed: Iterable[str], theirs: Sequence[str], source: str, spell: Callable[[str], str]
) -> None:
    for old in renamed:
        if spell(old) not in map(spell, theirs):
            raise SettingsError(f"--rename names {old}, and {source} has only {', '.join(theirs)}")
