"""The bound on what one event may do to a model, whatever its kind and its length.

The loop's confidences expect E faults among the tokens that an event judges. Its weight falls as
the square of its distance from that, once the distance is over `3 + min(E, 40)`.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from streaming_bls.events.decision import CONFIDENCE_STEPS
from streaming_bls.events.judgement import RIGHT, UNJUDGED, Judgement
from streaming_bls.judging.surprise import standing
from streaming_bls.tasks.base import Task

_FREE_FAULTS, _MOST_EXPECTED = 3.0, 40.0
_LEAST_WEIGHT = 0.002  # Unless it faults most of a text, so that its corrections are remembered.


def bound_influence(task: Task, judgements: Sequence[Judgement]) -> None:
    judgements = [each for each in judgements if _might_be_bound(each)]
    if not judgements:
        return
    lengths = [len(task.answers(each.decision.output)) for each in judgements]
    if not all(lengths):  # An answer with no tokens is one choice.
        return
    starts = [*accumulate(lengths[:-1], initial=0)]
    verdicts, confidences = standing(task, judgements)
    doubts = (verdicts != UNJUDGED) * (1 - confidences / CONFIDENCE_STEPS)
    faults, expected = np.add.reduceat([verdicts > RIGHT, doubts], starts, axis=1).tolist()
    for judgement, length, found, due in zip(judgements, lengths, faults, expected, strict=True):
        allowed = _FREE_FAULTS + min(due, _MOST_EXPECTED)
        if abs(found - due) > allowed:
            least = _LEAST_WEIGHT * (found < max(due, length / 2))
            judgement.weight = max((allowed / (found - due)) ** 2, least)


def _might_be_bound(judgement: Judgement) -> bool:
    """A few faults in a short answer never are, whatever was expected."""
    is_short = len(judgement.verdicts) <= _FREE_FAULTS + _MOST_EXPECTED
    is_plain = judgement.verdicts and judgement.decision.own is None and not judgement.relations
    return not (is_plain and is_short and judgement.errors <= _FREE_FAULTS)
