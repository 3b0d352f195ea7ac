"""How many spans to propose, which partial feedback cannot teach.

Users who seldom report a miss still teach which spans are the likelier, but they wear down their
number. So answers get a bias towards starting a span, which keeps as many as the first model finds
in the same text. Learning never sees the bias, and so does not work against it.

The first model's spans count only as far as a miss would go unreported. F1 gains from a span that
is right with a probability over half of F1. So the bias gives way once users remove more than that
of the spans which it brings in, and it has a floor that rises as precision falls.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined, inner
from streaming_bls.events.judgement import RIGHT, UNJUDGED
from streaming_bls.learners.marginal.complaints import Sample, is_fair
from streaming_bls.learners.search.training_batch import TrainingBatch
from streaming_bls.weights.state import State
from streaming_bls.weights.table import Table

_STEP, _MOST_BIAS = 0.1, 4.0  # For each span too few.
_OF_COMPLAINT = 0.15  # A lone removal lowers the rate at once, which other spans are slow to show.
_ALL, _BROUGHT_IN = range(2)
_MEMORY_SPANS = (100, 20)
_LEAST_PRECISION = 0.2
_SHARE_OF_FLOOR = 0.5  # A policy is surer than it should be, and so needs less.


class SpanRate(NamedTuple):
    first_model: Table  # The weights as they were before any feedback.
    bias: NDArray[np.float32]  # One row, with a value for each label.
    faulted: NDArray[np.float64]  # Lately, of all spans and of those that the bias brought in.


def new_span_rate(state: State, rows: int, width: int) -> SpanRate:
    return SpanRate(
        state.table("first_model", rows, width, served=False),
        state.array("span_bias", np.zeros((1, width), np.float32), served=True),
        state.array("spans_faulted", np.zeros(2), served=False),
    )


@inlined
def present_bias(rate: SpanRate) -> float:
    bias = 0.0
    for of_label in rate.bias[0]:
        bias = max(bias, of_label)
    return bias


@inner
def count_spans(
    rate: SpanRate,
    batch: TrainingBatch,
    sample: Sample,
    following: NDArray[np.int32],
    only_faults: bool,
) -> int:
    """Count the spans of a sentence that the policy has just answered again, and answers as it
    did. Gives the number that the bias brought in and the user faulted."""
    marks, own, wasted = batch.marks, batch.own, 0
    doubtful = 1 / (1 + math.exp(-present_bias(rate)))
    for token in range(sample.first, sample.end):
        label, verdict = marks.shown[token], marks.verdicts[token]
        is_known = (verdict != UNJUDGED or only_faults) and is_fair(sample, token)
        if is_known and _starts_span(following, label) and own.values[token] == label:
            brought_in = own.belief[token] < doubtful
            for kind in range(1 + brought_in):
                rate.faulted[kind] += ((verdict > RIGHT) - rate.faulted[kind]) / _MEMORY_SPANS[kind]
            wasted += brought_in and verdict > RIGHT
    return wasted


@inner
def shortfall(
    ours: NDArray[np.int32],
    theirs: NDArray[np.int32],
    sample: Sample,
    following: NDArray[np.int32],
    outside: int,
    unreported: float,
) -> float:
    """The first model's spans in our gaps, less ours in its gaps."""
    lacking = 0.0
    for token in range(sample.first, sample.end):
        if is_fair(sample, token):
            lacking += unreported * (
                ours[token] == outside and _starts_span(following, theirs[token])
            )
            lacking -= theirs[token] == outside and _starts_span(following, ours[token])
        elif _starts_span(following, ours[token]):
            lacking += unreported * _OF_COMPLAINT
    return lacking


@inner
def move_bias(rate: SpanRate, lacking: float, wasted: int, following: NDArray[np.int32]) -> None:
    precision = max(1 - rate.faulted[_ALL], _LEAST_PRECISION)
    if 1 - rate.faulted[_BROUGHT_IN] < precision / 2:
        lacking = min(lacking, -wasted)
    floor = _SHARE_OF_FLOOR * math.log(2 / precision - 1)
    bias = min(max(present_bias(rate) + _STEP * lacking, floor), _MOST_BIAS)
    for label in range(len(following)):
        rate.bias[0, label] = bias * _starts_span(following, label)


@inlined
def _starts_span(following: NDArray[np.int32], label: int) -> bool:
    return label >= 0 and following[label] != label
