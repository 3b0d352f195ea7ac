"""How many spans to propose, which partial feedback cannot teach.

Users who seldom report a miss still teach which spans are the likelier, but they wear down their
number. So answers get a bias towards starting a span, which keeps as many as the first model finds
in the same text. Learning never sees the bias, and so does not work against it.

The first model's spans count only as far as a miss would go unreported, and not at all if users no
longer want their type. F1 gains from a span that is right with a probability over half of F1, which
a bias of log(2 / precision - 1) would about give. So the bias stays between half of that and a
little over it.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined, inner
from streaming_bls.events.judgement import RIGHT, UNJUDGED
from streaming_bls.learners.marginal.complaints import Sample, is_fair
from streaming_bls.learners.search.training_batch import TrainingBatch
from streaming_bls.tasks.evidence import Marks
from streaming_bls.weights.state import State
from streaming_bls.weights.table import Table

_STEP = 0.1  # For each span too few.
_MEMORY_SPANS, _LEAST_PRECISION = 50, 0.2
# A type is unwanted after a run of faults that is this surprising, by the share of all spans that
# are faulted. No one fault counts for more than 1.
_UNWANTED_FROM = 15.0
_LEEWAY = 0.7  # Of the bias, over what F1 calls for.


class SpanRate(NamedTuple):
    first_model: Table  # The weights as they were before any feedback.
    bias: NDArray[np.float32]  # One row, with a value for each label.
    faulted: NDArray[np.float64]  # The share of spans, lately.
    # One row: for each label, the surprise of the faults since one of its spans was kept.
    in_a_row: NDArray[np.float64]


def new_span_rate(state: State, rows: int, width: int) -> SpanRate:
    return SpanRate(
        state.table("first_model", rows, width, served=False),
        state.array("span_bias", np.zeros((1, width), np.float32), served=True),
        state.array("spans_faulted", np.zeros(1), served=False),
        state.array("spans_faulted_in_a_row", np.zeros((1, width)), served=False),
    )


@inlined
def present_bias(rate: SpanRate) -> float:
    bias = 0.0
    for of_label in rate.bias[0]:
        bias = max(bias, of_label)
    return bias


@inner
def hold_span_rate(
    rate: SpanRate,
    batch: TrainingBatch,
    theirs: NDArray[np.int32],
    sample: Sample,
    following: NDArray[np.int32],
    outside: int,
    unreported: float,
    reported: float,
) -> None:
    """Both the policy and the first model, whose labels are `theirs`, have just answered again.

    `unreported` is of misses, and `reported` the share of wrong spans that users fault, or 0 if
    what they were shown is no fair sample of the policy's spans.
    """
    ours, lacking = batch.own.values, 0.0
    _count_faults(rate, batch, sample, following, unreported)
    for token in range(sample.first, sample.end):
        if not is_fair(sample, token):
            continue
        if ours[token] == outside and _starts_span(following, theirs[token]):
            lacking += unreported * _is_wanted(rate, theirs[token])
        lacking -= theirs[token] == outside and _starts_span(following, ours[token])
    wrong = rate.faulted[0] / reported if reported else 1.0
    least, most = _called_for(rate.faulted[0]) / 2, _called_for(wrong) + _LEEWAY
    bias = min(max(present_bias(rate) + _STEP * lacking, least), most)
    for label in range(len(following)):
        rate.bias[0, label] = bias * _starts_span(following, label)


@inlined
def _called_for(wrong: float) -> float:
    return math.log(2 / max(1 - wrong, _LEAST_PRECISION) - 1)


@inlined
def _count_faults(
    rate: SpanRate,
    batch: TrainingBatch,
    sample: Sample,
    following: NDArray[np.int32],
    unreported: float,
) -> None:
    marks, own = batch.marks, batch.own
    for token in range(sample.first, sample.end):
        label, faulted = marks.shown[token], marks.verdicts[token] > RIGHT
        is_known = marks.verdicts[token] != UNJUDGED or (sample.only_complaints and sample.faults)
        if not (is_known and _starts_span(following, label) and own.values[token] == label):
            continue
        surprise = min(-math.log(rate.faulted[0] + 1e-9), 1.0)
        rate.in_a_row[0, label] = faulted * (rate.in_a_row[0, label] + surprise)
        if not _is_wanted(rate, label):
            continue
        # Lone removals lower the rate sooner than the few other spans in their events can show.
        share = 1.0 if is_fair(sample, token) else unreported / 2
        rate.faulted[0] += share * (faulted - rate.faulted[0]) / _MEMORY_SPANS


@inlined
def faults_unwanted_type(rate: SpanRate, marks: Marks, sample: Sample) -> bool:
    for token in range(sample.first, sample.end):
        label = marks.shown[token]
        if marks.verdicts[token] > RIGHT and label >= 0 and not _is_wanted(rate, label):
            return True
    return False


@inlined
def _is_wanted(rate: SpanRate, label: int) -> bool:
    return rate.in_a_row[0, label] < _UNWANTED_FROM


@inlined
def _starts_span(following: NDArray[np.int32], label: int) -> bool:
    return label >= 0 and following[label] != label
