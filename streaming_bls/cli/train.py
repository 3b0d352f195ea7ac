"""The command `train`, which makes a reference model."""

from itertools import chain
from pathlib import Path
from typing import Annotated

from streaming_bls.cli.output import as_rows, check_writable, note
from streaming_bls.cli.progress import stages
from streaming_bls.errors import SettingsError
from streaming_bls.settings.fields import about
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.training import Columns, TrainingSettings


def command(
    model: TrainingSettings,
    learning: LearningSettings,
    files: tuple[str, ...] = (),
    *,
    out: Annotated[Path, about("Write the model here.")],
    columns: Columns = None,
) -> None:
    """Train a reference policy on labelled FILES.

    Each is a path or the name of a data set. With --labels and no FILES the model is blank, and
    learns from feedback alone.
    """
    from streaming_bls.corpora import Document
    from streaming_bls.corpora.summary import summarise
    from streaming_bls.pretrained import has_classifier
    from streaming_bls.storage.model_file import write_model
    from streaming_bls.tasks import task_named
    from streaming_bls.training import blank_columns, new_spec, read_corpora, train
    from streaming_bls.warm_up import compilation_progress

    spec = new_spec(model, learning)
    if task_named(spec.task).labels_words and not (files or model.labels or has_classifier(model)):
        raise SettingsError("give files to train on, or --labels for a blank model")
    columns = blank_columns(spec, columns, has_files=bool(files))
    check_writable(out)

    def show(file: object, document: Document) -> None:
        note(as_rows({"file": str(file)} | summarise(document, spec.task)))

    examples = list(chain.from_iterable(read_corpora(files, spec, model, show)))
    if examples:
        note(f"Training on {len(examples):,} sentences.")
    with compilation_progress(note), stages() as report:
        report("Training", 0, 0)
        learner = train(spec, model, examples, columns=columns, report=report)
    write_model(out, learner)
    labels = f", {len(learner.spec.labels):,} labels" if learner.spec.labels else ""
    note(f"Wrote {out}: {spec.task}, learner {learner.spec.settings.learner}{labels}.")
