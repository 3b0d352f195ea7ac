import random

import numpy as np

from streaming_bls.events.decision import Output
from streaming_bls.events.prediction import Span
from streaming_bls.policies.calibration import packed
from streaming_bls.scores.spans import spans_of
from streaming_bls.tasks.answers import confidences_of, scored_spans

LABELS = ["O", "B-A", "I-A", "B-B-C", "I-B-C"]


def any_outputs(seed):
    draw = random.Random(seed)
    outputs = []
    for _ in range(draw.randrange(6)):
        labels = draw.choices(LABELS[draw.randrange(4) :], k=draw.randrange(1, 9))
        sure = packed(np.array([draw.random() for _ in labels]))
        outputs.append(Output(labels, packed_confidence=draw.choice([sure, sure, b""])))
    return outputs


def slow_spans(output):
    sure = output.confidence or [1.0] * len(output.labels)
    return [Span(*it, min(sure[it[1] : it[2] + 1])) for it in spans_of(output.labels)]


def test_a_batch_is_answered_as_each_output_would_be():
    for seed in range(300):
        outputs = any_outputs(seed)
        assert confidences_of(outputs) == [each.confidence for each in outputs]
        assert scored_spans(outputs) == [*map(slow_spans, outputs)]
