"""An estimate, from the stream, of how often users report a span that the policy missed.

Many interfaces let users remove a span and not add one. Their silence about the gaps between spans
then says nothing, and a learner that took it for agreement would stop proposing spans for good.

A token that the policy only just left out of a span is about as often in one as a token that it
only just took in. So users who report every miss fault the first kind about as often as they keep
the second. This holds however well or badly the policy is calibrated.

Users also overlook wrong spans. With the gaps in doubt, nothing would offset those confirmations,
and spans would spread over the whole text. So the net push towards spans is summed, and as that
drift grows, a span that was passed over counts for less, and a gap for more.
"""

import math

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined, inner
from streaming_bls.events.judgement import CORRECTED, REMOVED, RIGHT, UNJUDGED, WRONG
from streaming_bls.learners.search.training_batch import TrainingBatch
from streaming_bls.policies.calibration import confidence
from streaming_bls.tasks.evidence import Evidence, Marks
from streaming_bls.weights.rows import Row

# The third counts the chances passed since a gap was faulted.
_GAPS, _SPANS, _SILENCE, _DRIFT = range(4)
_IN_SPAN, _SEEN = range(2)
_IN_DOUBT_BELOW = 0.8
_MEMORY_TOKENS, _PRIOR_TOKENS = 40, 2
_USUAL_RATIO = 0.7  # For users who report everything, since the two kinds do differ a little.
_ALL_REPORTED_FROM = 0.5  # The estimate is rough, and doubt costs those users.
_SILENT_CHANCES = 12
_MOST_DRIFT, _MOST_OVERLOOKED = 10.0, 0.7

Misses = NDArray[np.float64]


def new_misses() -> Misses:
    misses = np.zeros((4, 2))
    misses[_SILENCE, _SEEN] = _SILENT_CHANCES  # No user is known to report a miss until one has.
    return misses


@inlined
def report_rate(misses: Misses) -> float:
    if misses[_SILENCE, _SEEN] >= _SILENT_CHANCES:  # Quicker to tell than the ratio is.
        return 0.0
    in_gaps = (misses[_GAPS, _IN_SPAN] + _PRIOR_TOKENS / 2) / (misses[_GAPS, _SEEN] + _PRIOR_TOKENS)
    kept = (misses[_SPANS, _IN_SPAN] + _PRIOR_TOKENS / 2) / (misses[_SPANS, _SEEN] + _PRIOR_TOKENS)
    rate = (
        max(in_gaps - _PRIOR_TOKENS / 2 / (_MEMORY_TOKENS + _PRIOR_TOKENS), 0) / kept / _USUAL_RATIO
    )
    return rate if rate < _ALL_REPORTED_FROM else 1.0


@inner
def count_misses(
    batch: TrainingBatch, shown: Row, first: int, end: int, outside: int, misses: Misses
) -> None:
    """`shown` is the policy's confidence in each token, or 0 where it gave none."""
    marks, sure = batch.marks, confidence(batch.calibration, _IN_DOUBT_BELOW)
    faults = faults_gap = False
    for token in range(first, end):
        is_gap = marks.shown[token] == outside
        faulted = (marks.verdicts[token] != RIGHT) & (marks.verdicts[token] != UNJUDGED)
        faults, faults_gap = faults | faulted, faults_gap | (faulted & is_gap)
        if 0 < shown[token] < sure and marks.verdicts[token] != UNJUDGED:
            counts = misses[_GAPS if is_gap else _SPANS]
            in_span = (marks.verdicts[token] == RIGHT) != is_gap
            counts[_IN_SPAN] += in_span - counts[_IN_SPAN] / _MEMORY_TOKENS
            counts[_SEEN] += 1 - counts[_SEEN] / _MEMORY_TOKENS
            misses[_SILENCE, _SEEN] += is_gap
    misses[_SILENCE, _SEEN] = 0 if faults_gap else misses[_SILENCE, _SEEN] + faults


@inner
def reread_gaps(marks: Marks, first: int, end: int, outside: int, reported: float) -> None:
    """Unless users report every miss, a gap is unjudged, and a removed span merely wrong."""
    saw_gaps = False
    for token in range(first, end):
        if marks.verdicts[token] == RIGHT and marks.shown[token] == outside:
            saw_gaps = True
            if reported < 1:
                marks.verdicts[token] = UNJUDGED
    for token in range(first, end):
        if marks.verdicts[token] == REMOVED:
            if saw_gaps and reported == 1:
                marks.verdicts[token] = CORRECTED
            else:
                marks.verdicts[token], marks.named[token] = WRONG, marks.shown[token]


@inlined
def weigh_passed_over(
    said: NDArray[np.int8], marks: Marks, first: int, end: int, misses: Misses, evidence: Evidence
) -> None:
    """Weigh the gaps and spans that were left alone by a user who does not report every miss."""
    overlooked = _MOST_OVERLOOKED * max(misses[_DRIFT, _SEEN] / _MOST_DRIFT, 0.0)
    reported = max(report_rate(misses), overlooked)
    for token in range(first, end):
        if said[token] == RIGHT and marks.verdicts[token] == UNJUDGED:
            evidence.weights[token] = -math.log(1 - reported)
        elif said[token] == RIGHT and overlooked:
            evidence.weights[token] = min(evidence.weights[token], -math.log(overlooked))


@inlined
def count_drift(misses: Misses, towards_spans: float) -> None:
    """Take in a sentence's gradient against the label outside spans."""
    drift = misses[_DRIFT, _SEEN] + towards_spans if report_rate(misses) < 1 else 0.0
    misses[_DRIFT, _SEEN] = min(max(drift, -_MOST_DRIFT), _MOST_DRIFT)
