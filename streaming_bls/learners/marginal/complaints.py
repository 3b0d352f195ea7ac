"""Users who write only to complain.

Their events are a biased sample: an answer is heard of because it was wrong. The rest of the answer
is as fair a sample as any. So an event's only edit takes a shorter step and stays out of every
count, and a rating says only how wrong its answer is.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined
from streaming_bls.events.judgement import RIGHT
from streaming_bls.learners.marginal.sentences import FAULTS, RATING, Told
from streaming_bls.tasks.evidence import Marks
from streaming_bls.weights.state import State

_MEMORY_EVENTS = 15
_PACE = 1 / 3

Praise = NDArray[np.float64]  # For how many more events the last clean one is remembered.


class Sample(NamedTuple):
    """Of one sentence. Its tokens from `biased_from` up to `biased_to` are no fair sample."""

    first: int
    end: int
    faults: int
    only_complaints: bool
    biased_from: int
    biased_to: int
    pace: float


def new_praise(state: State) -> Praise:
    return state.array("praise", np.zeros(1), served=False)


@inlined
def take_sample(
    praise: Praise, told: Told, marks: Marks, first: int, end: int, guarded: bool
) -> Sample:
    faults, start, stop = 0, end, end
    for token in range(first, end):
        if marks.verdicts[token] > RIGHT:
            faults, start, stop = faults + 1, min(start, token), token + 1
    is_clean = not (told.faults or told.loss)
    if told.judges != FAULTS:
        praise[0] = _MEMORY_EVENTS if is_clean else max(praise[0] - told.share, 0.0)
    only_complaints = guarded and (told.judges == FAULTS or not praise[0])
    is_only_edit = 0 < faults == told.faults and (faults == stop - start or told.judges == FAULTS)
    if not (only_complaints and is_only_edit):
        start = stop = end
    is_biased = only_complaints and (is_only_edit or told.judges in (FAULTS, RATING))
    return Sample(first, end, faults, only_complaints, start, stop, _PACE if is_biased else 1.0)


@inlined
def is_fair(sample: Sample, token: int) -> bool:
    return not sample.biased_from <= token < sample.biased_to
