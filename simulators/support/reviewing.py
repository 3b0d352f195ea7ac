"""A reviewer who puts a whole answer right, and a score of many answers."""

from collections.abc import Sequence

from streaming_bls.events.decision import Decision, Output
from streaming_bls.events.example import Example
from streaming_bls.events.feedback import Feedback
from streaming_bls.scores import Metric
from streaming_bls.scores.evaluation import evaluate_outputs


def corrected(decision: Decision, example: Example) -> Feedback:
    return Feedback(decision.id, corrections=dict(enumerate(example.labels or ())), complete=True)


def score_of(metric: Metric, examples: Sequence[Example], outputs: Sequence[Output]) -> float:
    return evaluate_outputs(metric, examples, outputs).score
