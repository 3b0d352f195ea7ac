"""The command `evaluate`, which scores a model on a labelled file."""

from typing import Annotated

from streaming_bls.cli.output import METRIC_NAMES, AsJson, note, print_json, print_rows
from streaming_bls.settings.fields import about
from streaming_bls.settings.reading import ReadingSettings
from streaming_bls.settings.training import File


def command(
    file: str,
    reading: ReadingSettings,
    *,
    model: Annotated[File, about("A model or a snapshot.")],
    json: AsJson = False,
) -> None:
    """Score a model on a labelled FILE."""
    from streaming_bls.learners.warm_up import compilation_progress
    from streaming_bls.scores import metric_for
    from streaming_bls.simulation.sentence_scores import score_policy
    from streaming_bls.storage.model_file import read_model
    from streaming_bls.training import read_for

    learner = read_model(model).learner
    with compilation_progress(note):
        extracted = score_policy(learner, read_for(learner.spec, file, reading, learner.tokeniser))
    metric = metric_for(learner.spec.task)
    extras = metric.extras(extracted.counts.sum(axis=0).tolist())
    sizes = {"sentences": len(extracted), "tokens": extracted.tokens}
    if json:
        calibration = {"calibration_error": extracted.calibration_error}
        print_json({"metric": metric.name, "score": extracted.score} | extras | sizes | calibration)
        return
    scores = {metric.name: extracted.score} | extras
    print_rows(
        {METRIC_NAMES.get(name, name): f"{score:.2f}" for name, score in scores.items()}
        | {name: f"{size:,}" for name, size in sizes.items()}
    )
