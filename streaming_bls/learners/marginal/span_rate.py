"""How many spans to propose, which partial feedback cannot teach.

Users who seldom report a miss still teach which spans are the likelier, but they wear down their
number. So answers get a bias towards starting a span, which keeps as many as the first model finds
in the same text. Learning never sees the bias, and so does not work against it.

The first model's spans count as far as a miss would go unreported, and not at all once users remove
nearly all of their type. The bias also has a floor that rises with the share of spans that are
faulted: F1 gains from any span that is right with a probability over half of F1.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined, inner
from streaming_bls.events.judgement import RIGHT, UNJUDGED
from streaming_bls.learners.marginal.complaints import Sample, is_fair
from streaming_bls.tasks.evidence import Marks
from streaming_bls.weights.state import State
from streaming_bls.weights.table import Table

_STEP, _MOST_BIAS = 0.1, 4.0  # For each span too few.
_MEMORY_SPANS, _MEMORY_OF_TYPE = 100, 8
_WANTED_FROM = 0.2  # The share of a type's spans that users leave alone.
_SHARE_OF_FLOOR = 0.5  # A policy is surer than it should be, and so needs less.


class SpanRate(NamedTuple):
    first_model: Table  # The weights as they were before any feedback.
    bias: NDArray[np.float32]  # One row, with a value for each label.
    faulted: NDArray[np.float64]  # The share of spans, lately.
    faulted_by_label: NDArray[np.float64]  # One row.


def new_span_rate(state: State, rows: int, width: int) -> SpanRate:
    return SpanRate(
        state.table("first_model", rows, width, served=False),
        state.array("span_bias", np.zeros((1, width), np.float32), served=True),
        state.array("spans_faulted", np.zeros(1), served=False),
        state.array("spans_faulted_by_label", np.zeros((1, width)), served=False),
    )


@inner
def count_faulted_spans(
    rate: SpanRate, marks: Marks, sample: Sample, following: NDArray[np.int32], only_faults: bool
) -> None:
    by_label = rate.faulted_by_label[0]
    for token in range(sample.first, sample.end):
        label, verdict = marks.shown[token], marks.verdicts[token]
        is_known = (verdict != UNJUDGED or only_faults) and is_fair(sample, token)
        if is_known and _starts_span(following, label):
            rate.faulted[0] += ((verdict > RIGHT) - rate.faulted[0]) / _MEMORY_SPANS
            by_label[label] += ((verdict > RIGHT) - by_label[label]) / _MEMORY_OF_TYPE


@inner
def shortfall(
    rate: SpanRate,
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
        if not is_fair(sample, token):
            continue
        if ours[token] == outside and _starts_span(following, theirs[token]):
            kept = 1 - rate.faulted_by_label[0, theirs[token]]
            lacking += unreported * min(kept / _WANTED_FROM, 1.0)
        lacking -= theirs[token] == outside and _starts_span(following, ours[token])
    return lacking


@inner
def move_bias(rate: SpanRate, lacking: float, following: NDArray[np.int32]) -> None:
    precision = max(1 - rate.faulted[0], _WANTED_FROM)
    floor = _SHARE_OF_FLOOR * math.log(2 / precision - 1)
    bias = 0.0
    for label in range(len(following)):
        bias = max(bias, rate.bias[0, label])
    bias = min(max(bias + _STEP * lacking, floor), _MOST_BIAS)
    for label in range(len(following)):
        rate.bias[0, label] = bias * _starts_span(following, label)


@inlined
def _starts_span(following: NDArray[np.int32], label: int) -> bool:
    return label >= 0 and following[label] != label
