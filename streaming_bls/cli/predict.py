"""The command `predict`, which labels a file with a model."""

from typing import Annotated

from streaming_bls.cli.output import note, print_json
from streaming_bls.settings.fields import about
from streaming_bls.settings.reading import ReadingSettings
from streaming_bls.settings.thresholds import DefaultLevel, Thresholding
from streaming_bls.settings.training import File


def command(
    file: str,
    reading: ReadingSettings,
    *,
    model: Annotated[File, about("A model or a snapshot.")],
    threshold: DefaultLevel = None,
    json: Annotated[bool, about("Print one response a line, as /v1/predict gives it.")] = False,
) -> None:
    """Print FILE in its own format, with a model's answers.

    Any answers in the file are ignored. `-` reads standard input.
    """
    from streaming_bls.corpora import read_document
    from streaming_bls.evaluating import answers, check_thresholding
    from streaming_bls.events.decision import Decision
    from streaming_bls.storage.model_file import read_model
    from streaming_bls.warm_up import compilation_progress

    learner = read_model(model).learner
    check_thresholding(learner, Thresholding(threshold=threshold))
    document = read_document(
        "/dev/stdin" if file == "-" else file, learner.spec, reading, learner.tokeniser
    )
    inputs = document.inputs
    with compilation_progress(note):
        outputs = answers(learner, inputs, threshold)
    if not json:
        print(document.render(outputs), end="")
        return
    pairs = enumerate(zip(inputs, outputs, strict=True))
    decisions = [Decision(str(number), 0, *pair) for number, pair in pairs]
    for response in learner.task.respond(decisions, logged=False):
        print_json(response)
