"""Scoring a model on labelled examples, at its best or under a threshold."""

from collections.abc import Sequence

from streaming_bls.errors import EventError, SettingsError
from streaming_bls.events.decision import Input, Output
from streaming_bls.events.example import Example
from streaming_bls.learners.base import Learner
from streaming_bls.protocols import Predicting
from streaming_bls.recall import RecallCurve, shortfall
from streaming_bls.scores.evaluation import Evaluation, evaluate_outputs
from streaming_bls.settings.thresholds import Thresholding


def evaluate(
    learner: Learner, examples: Sequence[Example], wanted: Thresholding
) -> tuple[Evaluation, list[Output]]:
    """The scores, and the outputs that they are of. A target that is out of reach gets the lowest
    threshold."""
    check_thresholding(learner, wanted)
    inputs = [example.input for example in examples]
    if wanted.threshold is wanted.target_recall is None:
        outputs = answers(learner, inputs, None)
        return evaluate_outputs(learner.task.metric, examples, outputs), outputs
    curve, target = RecallCurve(learner, examples), wanted.target_recall
    covered = curve.at(wanted.threshold or 1) if target is None else curve.nearest_to(target)
    outputs = answers(learner, inputs, covered.threshold)
    report = evaluate_outputs(learner.task.metric, examples, outputs)
    report.threshold, report.covered, report.curve = covered.threshold, covered, curve.points()
    report.note = None if target is None else shortfall(covered, target)
    return report, outputs


def answers(learner: Learner, inputs: Sequence[Input], threshold: float | None) -> list[Output]:
    best = learner.exploit_all(inputs)
    if threshold is None:
        return best
    return [learner.outlook(*pair).under(threshold) for pair in zip(inputs, best, strict=True)]


def check_thresholding(learner: Predicting, wanted: Thresholding) -> None:
    try:
        if level := wanted.threshold or wanted.target_recall:
            learner.check_threshold(level)
    except EventError as error:
        raise SettingsError(str(error)) from None
