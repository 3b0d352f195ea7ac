"""The bound on what one event may do to a model, whatever its kind and its length.

An event's surprise is minus the log probability that the loop's confidences gave to its verdicts,
plus one for each fault. Its weight is `min(1, BUDGET / surprise)`.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from streaming_bls.events.decision import CONFIDENCE_STEPS
from streaming_bls.events.judgement import REMOVED, RIGHT, WRONG, Judgement
from streaming_bls.judging.surprise import standing
from streaming_bls.tasks.base import Task

BUDGET = 50.0
_CONFIDENCES = np.linspace(0, 1, CONFIDENCE_STEPS + 1).clip(0.01, 0.9999)
_SURPRISES = np.zeros((REMOVED + 1, CONFIDENCE_STEPS + 1))  # By verdict and confidence.
_SURPRISES[RIGHT], _SURPRISES[WRONG:] = -np.log(_CONFIDENCES), 1 - np.log1p(-_CONFIDENCES)


def bound_influence(task: Task, judgements: Sequence[Judgement]) -> None:
    lengths = [len(task.answers(each.decision.output)) for each in judgements]
    if not judgements or not all(lengths):  # An answer with no tokens is one choice.
        return
    starts = [*accumulate(lengths[:-1], initial=0)]
    surprises = np.add.reduceat(_SURPRISES[standing(task, judgements)], starts)
    for judgement, surprise in zip(judgements, surprises.tolist(), strict=True):
        if surprise > BUDGET:
            judgement.weight = BUDGET / surprise
