"""The command `nbest`, which writes a translation model's n-best lists."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from streaming_bls.cli.output import check_writable, note
from streaming_bls.errors import EventError, FileError
from streaming_bls.limits import MAX_CANDIDATES
from streaming_bls.settings.fields import about
from streaming_bls.settings.sources import INPUT_FILE


def command(
    file: str,
    *,
    model: Annotated[str, INPUT_FILE, about("A model of the task translate.")],
    out: Annotated[Path, about("Write the lists here; gzipped if the name ends in .gz.")],
    size: Annotated[
        int, Meta(ge=1, le=MAX_CANDIDATES), about("The most translations of each sentence.")
    ] = 100,
) -> None:
    """Write the best translations of each sentence of FILE as a Moses n-best list, for `rerank`."""
    from streaming_bls.corpora import read_document
    from streaming_bls.events.prediction import Request
    from streaming_bls.files import write_lines
    from streaming_bls.learners.loglinear.learner import LogLinearLearner
    from streaming_bls.policies.forest import ForestPolicy
    from streaming_bls.storage.model_file import read_model
    from streaming_bls.translation.nbest import nbest_lines

    learner = read_model(model).learner
    if not (isinstance(learner, LogLinearLearner) and isinstance(learner.policy, ForestPolicy)):
        raise FileError(model, f"this model's task is {learner.spec.task}, not translate")
    check_writable(out)
    policy, weights = learner.policy, learner.weights
    document = read_document(file, learner.spec)

    def lines() -> Iterator[str]:
        for index, given in enumerate(document.inputs):
            line = document.line_of(index)
            try:
                learner.task.read_request(Request(tokens=given.tokens))
            except EventError as error:
                raise FileError(file, str(error), line) from error
            yield from nbest_lines(line - 1, policy.candidates(given, weights, size))

    written = write_lines(out, lines())
    note(f"Wrote {out}: {written:,} translations of {len(document.examples):,} sentences.")
