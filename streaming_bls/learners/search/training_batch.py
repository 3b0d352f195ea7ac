"""A batch of feedback as the kernels of the search learners see it, and what they all do to it."""

import math
from typing import NamedTuple

import numpy as np
from numba import int64
from numpy.typing import NDArray

from streaming_bls.compiled import inlined, inner
from streaming_bls.events.judgement import UNJUDGED, WRONG
from streaming_bls.features.lexicon import outvotes, remember
from streaming_bls.policies.calibration import Calibration, confidence, new_calibration, observe
from streaming_bls.policies.rollout import Played, new_played, roll_out
from streaming_bls.policies.search import Scorer, Search, learn_at, new_scorer
from streaming_bls.tasks.evidence import CERTAIN, Evidence, Marks
from streaming_bls.weights.adagrad import AdaGrad
from streaming_bls.weights.random import Random, new_random
from streaming_bls.weights.rows import Row
from streaming_bls.weights.table import Table

# The fields of `Progress` that kernels add to.
UPDATES, SQUARED_NORM, ESTIMATES, ESTIMATE_SUM, ESTIMATE_SQUARES = range(5)
SKIP_BELOW = 0.03  # A state where the policy is this close to its target is not worth an update.
_CONFIRMS, _CROSSES_OUT = 0.1, -1.0  # The weights of evidence that the lexicon takes note of.
_VOTES_PER_ODDS = 4.0
_AUDIT_ALL_UNTIL, _AUDIT_EVERY = 500, 8


class TrainingBatch(NamedTuple):
    search: Search
    scorer: Scorer  # Of the policy.
    table: Table
    optimiser: AdaGrad
    marks: Marks
    own: Played  # Room for what the policy would answer now.
    calibration: Calibration
    random: Random
    earlier_events: int
    progress: NDArray[np.float64]


def new_training_batch(
    search: Search,
    table: Table,
    sharpness: float,
    optimiser: AdaGrad,
    marks: Marks,
    memory: tuple[Calibration, Random, int] | None = None,
) -> TrainingBatch:
    """`memory` is what a learner carries from one batch to the next."""
    scorer, own = new_scorer(table.values, sharpness), new_played(search, search.words)
    calibration, random, events = memory or (new_calibration(), new_random(0), 0)
    return TrainingBatch(
        search, scorer, table, optimiser, marks, own, calibration, random, events, np.zeros(5)
    )


@inlined
def update_policy(batch: TrainingBatch, state: int, gradient: Row) -> None:
    update_policy_by(batch, state, gradient, batch.optimiser)


@inlined
def update_policy_by(batch: TrainingBatch, state: int, gradient: Row, optimiser: AdaGrad) -> None:
    norm = learn_at(batch.search, batch.scorer, batch.table, state, gradient, optimiser)
    batch.progress[UPDATES] += norm > 0
    batch.progress[SQUARED_NORM] += norm


@inlined
def update_lexicon(batch: TrainingBatch, evidence: Evidence, sentence: int, shown: Row) -> None:
    """With the confidences that were `shown`, a word's votes may overrule a verdict."""
    lexicon, (attributes, starts) = batch.search.lexicon, batch.search.words
    for token in range(starts[sentence], starts[sentence + 1] if len(lexicon.entries.flags) else 0):
        weight, label, word = evidence.weights[token], evidence.named[token], attributes[token]
        if _CROSSES_OUT < weight < _CONFIRMS or label < 0:
            continue
        if len(shown):
            odds = _VOTES_PER_ODDS * shown[token] / (1.0001 - shown[token])
            if outvotes(lexicon, word, label, weight > 0, odds):
                continue
        remember(lexicon, word, label, weight > 0)


@inlined
def is_audited(batch: TrainingBatch, sentence: int) -> bool:
    """An audit costs a prediction, and two parameters need only a sample of the stream."""
    number = batch.earlier_events + sentence
    return number < _AUDIT_ALL_UNTIL or number % _AUDIT_EVERY == 0


@inner
def audit(batch: TrainingBatch, sentence: int) -> None:
    """Predict a sentence again before learning from it, and calibrate against its marks."""
    roll_out(batch.search, batch.scorer, batch.own, sentence, int64(0))
    starts = batch.search.words.starts
    for token in range(starts[sentence], starts[sentence + 1]):
        verdict = batch.marks.verdicts[token]
        if verdict != UNJUDGED:
            calibrate_by(batch, token, -CERTAIN if verdict == WRONG else CERTAIN)


@inner
def calibrate_by(batch: TrainingBatch, token: int, weight: float) -> None:
    """Learn from the `weight` of evidence for the value that is named, after a roll-out."""
    belief, agrees = batch.own.belief[token], batch.own.values[token] == batch.marks.named[token]
    if agrees or weight > 0:
        prior, ratio = (
            confidence(batch.calibration, belief),
            math.exp(weight if agrees else -weight),
        )
        observe(batch.calibration, belief, prior * ratio / (prior * ratio + 1 - prior))
