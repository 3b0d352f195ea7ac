"""Removed spans, where users do not report every miss.

Such a span's tokens need not be gaps: its type or one of its ends may be all that is wrong. So a
removal says only that the span has an error, or that it should go on, and the blame is shared by
the confidences: a token is as likely to be right as one of the others is to be wrong.
"""

import math

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inner
from streaming_bls.events.judgement import CORRECTED, REMOVED
from streaming_bls.learners.marginal.complaints import Sample
from streaming_bls.tasks.evidence import Evidence, Marks
from streaming_bls.weights.rows import Row

_SUREST = 0.999


@inner
def share_blame(
    marks: Marks,
    sample: Sample,
    shown: Row,
    following: NDArray[np.int32],
    outside: int,
    misses_reported: bool,
    evidence: Evidence,
) -> None:
    start = sample.first
    while start < sample.end:
        end, removed, all_right = start, True, 1.0
        while end == start or (end < sample.end and _continues(marks, following, outside, end)):
            is_gap = marks.verdicts[end] == CORRECTED and marks.named[end] == outside
            removed &= marks.verdicts[end] == REMOVED or (is_gap and not misses_reported)
            all_right, end = all_right * _sure(shown, end), end + 1
        if end < sample.end:
            all_right *= _sure(shown, end)
        for token in range(start, end):
            if removed or marks.verdicts[token] == REMOVED:
                others_wrong = max(1 - all_right / _sure(shown, token), 1 - _SUREST)
                evidence.named[token] = marks.shown[token]
                evidence.weights[token] = math.log(others_wrong)
        start = end


@inner
def _continues(marks: Marks, following: NDArray[np.int32], outside: int, token: int) -> bool:
    label = marks.shown[token]
    return label >= 0 and label != outside and following[label] == label


@inner
def _sure(shown: Row, token: int) -> float:
    """Another system's output has no confidences."""
    return min(shown[token], _SUREST) or _SUREST
