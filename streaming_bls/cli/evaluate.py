"""The command `evaluate`, which scores a model on a labelled file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import msgspec

from streaming_bls.cli.output import (
    METRIC_NAMES,
    AsJson,
    check_writable,
    note,
    print_json,
    print_rows,
)
from streaming_bls.events.replies import Coverage
from streaming_bls.settings.fields import about
from streaming_bls.settings.reading import ReadingSettings
from streaming_bls.settings.thresholds import Thresholding
from streaming_bls.settings.training import File

_UNDER_A_THRESHOLD = ("threshold", "covered", "curve", "note")


def command(
    file: str,
    reading: ReadingSettings,
    thresholding: Thresholding,
    *,
    model: Annotated[File, about("A model or a snapshot.")],
    by_label: Annotated[bool, about("Also print each label's scores. --json has them.")] = False,
    errors: Annotated[Path | None, about("Write each mistake here, as a line of JSON.")] = None,
    json: AsJson = False,
) -> None:
    """Score a model on a labelled FILE."""
    from streaming_bls.evaluating import evaluate
    from streaming_bls.files import open_atomically
    from streaming_bls.simulation.sentence_scores import SentenceScores
    from streaming_bls.storage.model_file import read_model
    from streaming_bls.training import read_for
    from streaming_bls.warm_up import compilation_progress

    if errors:
        check_writable(errors)
    learner = read_model(model).learner
    with compilation_progress(note):
        examples = read_for(learner.spec, file, reading, learner.tokeniser)
        report, outputs = evaluate(learner, examples, thresholding)
    if report.note:
        note(f"On this file, {report.note}.")
    if errors:
        with open_atomically(errors) as out:
            out.write(msgspec.json.Encoder().encode_lines(report.errors))
        note(f"Wrote {len(report.errors):,} mistakes to {errors}.")
    scored = SentenceScores(learner.spec.task)
    scored.add(range(len(examples)), examples, outputs)
    sizes = {"sentences": len(scored), "tokens": scored.tokens}
    if json:
        details: dict[str, object] = {
            "calibration_error": scored.calibration_error,
            "by_label": report.by_label,
        }
        if report.covered:
            details |= {name: getattr(report, name) for name in _UNDER_A_THRESHOLD}
        print_json(
            {"metric": report.metric, "score": report.score} | report.extras | sizes | details
        )
        return
    if learner.task.labels_whole_texts:
        sizes = {"texts": len(scored)}
    scores = {report.metric: report.score} | report.extras
    print_rows(
        {METRIC_NAMES.get(name, name): f"{score:.2f}" for name, score in scores.items()}
        | {name: f"{size:,}" for name, size in sizes.items()}
    )
    if report.covered:
        print()
        print_rows(_coverage_rows(report.covered, report.curve))
    if by_label and report.by_label:
        print()
        print_rows(_label_rows(report.by_label))


def _coverage_rows(chosen: Coverage, curve: list[Coverage]) -> dict[str, str]:
    rows = {"threshold": f"{'spans covered':>13} {'token precision':>16}"}
    for point in sorted([*curve, chosen], key=lambda point: -point.threshold):
        mark = "  <- the scores above" * (point is chosen)
        rows[f"{point.threshold:g}"] = f"{point.recall:13.2f} {point.precision:16.2f}{mark}"
    return rows


def _label_rows(by_label: Mapping[str, Mapping[str, float]]) -> dict[str, str]:
    """The weakest first."""
    rows = {"": f"{'precision':>9} {'recall':>9} {'F1':>9} {'support':>9}"}
    for label, scores in sorted(by_label.items(), key=lambda item: item[1]["f1"]):
        rows[label] = "{precision:9.2f} {recall:9.2f} {f1:9.2f} {support:9,}".format(**scores)
    return rows
