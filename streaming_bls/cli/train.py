"""`streaming-bls train`."""

from itertools import chain
from pathlib import Path
from typing import Annotated

from streaming_bls.cli.output import check_writable, note
from streaming_bls.errors import SettingsError
from streaming_bls.settings.fields import Count, about
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.training import TrainingSettings


def command(
    model: TrainingSettings,
    learning: LearningSettings,
    files: tuple[str, ...] = (),
    *,
    out: Annotated[Path, about("Write the model here.")],
    columns: Annotated[Count, about("Inputs beside the token, for a model with no FILES.")] = 0,
) -> None:
    """Train a reference policy on labelled FILES.

    Each is a path or the name of a data set. With --labels and no FILES the model is blank, and
    learns from feedback alone.
    """
    from streaming_bls.loop.warming import compilation_progress
    from streaming_bls.storage.model_file import write_model
    from streaming_bls.training import new_spec, read_corpora, train

    spec = new_spec(model, learning)
    if spec.task in ("tag", "chunk") and not files and not model.labels:
        raise SettingsError("give files to train on, or --labels for a blank model")
    check_writable(out)
    examples = list(chain.from_iterable(read_corpora(files, spec)))
    note(f"Training on {len(examples):,} sentences.")
    with compilation_progress(note):
        learner = train(spec, model, examples, columns=columns)
    write_model(out, learner)
    labels = f", {len(learner.spec.labels):,} labels" if learner.spec.labels else ""
    note(f"Wrote {out}: {spec.task}, learner {learner.spec.settings.learner}{labels}.")
