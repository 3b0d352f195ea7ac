"""Bounds on what one event may do to the weights."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined
from streaming_bls.events.judgement import CORRECTED, RIGHT, UNJUDGED
from streaming_bls.tasks.evidence import Marks
from streaming_bls.weights.adagrad import AdaGrad
from streaming_bls.weights.rows import Row

# An event has the weight of at most this many errors. Of errors that the policy was sure it had not
# made, it has the weight of a few more than were to be expected.
_MOST_ERRORS, _MOST_SURPRISES, _SURE_FROM = 40, 4, 0.9
# Below these shares of its weight, an event is left out of all counts, and then of the memory.
COUNTED_FROM, MEMORISED_FROM = 0.25, 0.1
_SLIPS = 0.002  # About how often a user faults a token by mistake.
_LEAST_TRUST = 0.05  # So that users who insist prevail.
_EDIT_PACE, _FREE_EDITS, _REMEMBERED_EDITS = 0.2, 5.0, 1_000.0

Balance = NDArray[np.float64]  # Recent one-sided events that took spans away, and that added some.


class Bounds(NamedTuple):
    errors: int  # The tokens that the event faults.
    share: float  # Of its full weight.
    slips: float
    pace: float  # A factor on its steps, which leaves the counts and the memory alone.
    caution: float


UNBOUNDED = Bounds(0, 1.0, 0.0, 1.0, 0.0)


@inlined
def bounds_of(marks: Marks, shown: Row, first: int, end: int, most: float) -> Bounds:
    errors, surprises, allowed = 0, 0, float(_MOST_SURPRISES)
    for token in range(first, end):
        faulted = (marks.verdicts[token] != RIGHT) & (marks.verdicts[token] != UNJUDGED)
        sure = shown[token] >= _SURE_FROM
        errors, surprises = errors + faulted, surprises + (faulted & sure)
        allowed += 2 * sure * (1 - shown[token])
    share = min(_MOST_ERRORS / max(errors, _MOST_ERRORS), allowed / max(surprises, allowed), most)
    return Bounds(errors, share, _SLIPS, 1.0, 0.0)


@inlined
def one_sided(
    bounds: Bounds, marks: Marks, first: int, end: int, outside: int, balance: Balance
) -> Bounds:
    """The bounds of an event that names errors and judges nothing else.

    That is a biased sample, so it may move a word's own features, but hardly those that many words
    share. And additions that no removals offset, or the reverse, count for less and less.
    """
    pace = 1.0
    if outside >= 0:
        adds = 0
        for token in range(first, end):
            adds |= marks.verdicts[token] == CORRECTED and marks.named[token] != outside
        for side in range(2):
            balance[side] += (side == adds) - balance[side] / _REMEMBERED_EDITS
        pace = _EDIT_PACE * min((balance[1 - adds] + _FREE_EDITS) / balance[adds], 1.0)
    return Bounds(bounds.errors, bounds.share, bounds.slips, pace, 1.0)


@inlined
def trust_at(bounds: Bounds, favourite: float, agreement: float, credit: float) -> float:
    """The weight of a step at a state where the policy gave its best action, and those that agree
    with the user, these probabilities. Where it was all but certain, the user may have slipped.
    `credit` is what the word's own history allows."""
    if agreement > 0.5 or not bounds.slips:
        return bounds.share * bounds.pace
    doubt = max(1 - favourite, 0.0)
    return (
        bounds.share * bounds.pace * max(min(doubt / (doubt + bounds.slips), credit), _LEAST_TRUST)
    )


@inlined
def bounded(optimiser: AdaGrad, bounds: Bounds, trust: float) -> AdaGrad:
    """AdaGrad undoes the scale of a gradient, so the trust goes into the rate."""
    rate, damping, ceiling, dense_pace, _, normalised = optimiser
    return AdaGrad(rate * trust, damping, ceiling, dense_pace, bounds.caution, normalised)
