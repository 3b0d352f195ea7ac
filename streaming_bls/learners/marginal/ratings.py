"""Soft marks: evidence about each token, inferred from one loss for a whole output.

The policy's confidences give a distribution over the number of wrong tokens (a Poisson binomial).
The loss says how likely each number is. Together they give, for each token, the ratio of the
loss's probability if it is right to that if it is wrong: a soft mark.

Stars and thumbs do not say what loss they stand for, so they are read by rank: the worst tenth of
the ratings stands for the worst tenth of the losses that the policy expects.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int64
from numpy.typing import NDArray

from streaming_bls.compiled import inlined, inner
from streaming_bls.learners.search.training_batch import TrainingBatch
from streaming_bls.policies.calibration import confidence, observe
from streaming_bls.policies.rollout import roll_out
from streaming_bls.tasks.evidence import Evidence, LossReading

NO_LOSS = -1.0
_BINS = 101
_OBSERVED, _EXPECTED = range(2)
_MEMORY_EVENTS = 2_000
_MOST_LEVELS = 11  # A stream with more distinct losses than this is read as exact.
_CARELESS = 0.1  # The share of stars and thumbs taken to be given at random.
_OUTLIER = 1e-6  # The likelihood of an exact loss that no count of errors explains.

Numbers = NDArray[np.float64]


class Ratings(NamedTuple):
    losses: Numbers  # For each sentence, its loss or NO_LOSS, and the loss that one error adds.
    reading: LossReading
    histograms: Numbers  # Of the losses observed, and of those that the policy expected.


def new_histograms() -> Numbers:
    return np.zeros((2, _BINS))


@inlined
def says_only_imperfect(ratings: Ratings, sentence: int) -> bool:
    """Whether one error gives the worst loss, as with one span or none, so the loss counts nothing.

    Weakened soft marks would not offset the perfect outputs, and rare spans would die out.
    """
    loss, per_error = ratings.losses[sentence, 0], ratings.losses[sentence, 1]
    return loss > 0 and per_error >= 1 and ratings.reading.strength < 1


@inner
def weigh_rating(
    batch: TrainingBatch, ratings: Ratings, sentence: int, scratch: Numbers, evidence: Evidence
) -> None:
    """Write the soft marks of a sentence, and calibrate confidence against them."""
    own, calibration, reading = batch.own, batch.calibration, ratings.reading
    first, end = batch.search.words.starts[sentence], batch.search.words.starts[sentence + 1]
    length = end - first
    doubts, counts = scratch[0][:length], scratch[1][: length + 1]
    likelihood, others = scratch[2][: length + 1], scratch[3][:length]
    roll_out(batch.search, batch.scorer, own, sentence, int64(0))
    for token in range(first, end):
        doubt = min(max(1 - confidence(calibration, own.belief[token]), 1e-4), 1 - 1e-4)
        # If the policy has since changed its mind, what was shown is at best its second choice.
        agrees = own.values[token] == evidence.named[token]
        doubts[token - first] = doubt if agrees else 1 - doubt / 2
    count_distribution(doubts, counts)
    _loss_likelihood(ratings, sentence, counts, likelihood)
    strength = reading.strength if ratings.losses[sentence, 0] else 1.0
    for token in range(first, end):
        doubt = doubts[token - first]
        leave_one_out(counts, doubt, others)
        if_right = if_wrong = 1e-300
        for count in range(length):
            if_right += others[count] * likelihood[count]
            if_wrong += others[count] * likelihood[count + 1]
        evidence.weights[token] = max(strength * math.log(if_right / if_wrong), -reading.harshest)
        if own.values[token] == evidence.named[token]:
            right = (1 - doubt) * if_right
            observe(calibration, own.belief[token], right / (right + doubt * if_wrong))


@inner
def count_distribution(chances: Numbers, out: Numbers) -> None:
    """The distribution of the number of independent events that happen."""
    out[0] = 1
    for seen, chance in enumerate(chances):
        out[seen + 1] = 0
        for count in range(seen + 1, 0, -1):
            out[count] = out[count] * (1 - chance) + out[count - 1] * chance
        out[0] *= 1 - chance


@inner
def leave_one_out(counts: Numbers, chance: float, out: Numbers) -> None:
    """The same without one event. Dividing by the larger of its two chances keeps errors small."""
    carried = 0.0
    if chance < 0.5:
        for count in range(len(out)):
            out[count] = carried = max(counts[count] - carried * chance, 0.0) / (1 - chance)
    else:
        for count in range(len(out) - 1, -1, -1):
            out[count] = carried = max(counts[count + 1] - carried * (1 - chance), 0.0) / chance


@inlined
def _loss_likelihood(ratings: Ratings, sentence: int, counts: Numbers, out: Numbers) -> None:
    """The likelihood of a sentence's loss under each number of errors."""
    loss, per_error = ratings.losses[sentence, 0], ratings.losses[sentence, 1]
    observed, expected = ratings.histograms[_OBSERVED], ratings.histograms[_EXPECTED]
    levels = 0
    for index in range(_BINS):
        observed[index] *= 1 - 1 / _MEMORY_EVENTS
        expected[index] *= 1 - 1 / _MEMORY_EVENTS
        levels += observed[index] > 0.1
    observed[_bin(loss)] += 1
    for count, probability in enumerate(counts):
        expected[_bin(count * per_error)] += probability
    low, high = _ranks(observed, _bin(loss))
    for count in range(len(out)):
        if levels <= _MOST_LEVELS:
            start, end = _ranks(expected, _bin(count * per_error))
            fit = min(
                max((min(high, end) - max(low, start) + 1e-9) / (end - start + 1e-9), 0.0), 1.0
            )
            # However coarse the scale, a perfect output gets its best level.
            possible = count > 0 or low < _CARELESS
            out[count] = possible * fit + _CARELESS * (high - low)
        elif (loss == 0) != (count == 0):
            out[count] = _OUTLIER
        else:
            distance = abs(min(count * per_error, 1.0) - loss) / per_error
            out[count] = math.exp(-distance / (ratings.reading.spread * max(count, 1))) + _OUTLIER


@inlined
def _bin(loss: float) -> int:
    """Only a loss of 0 falls in bin 0."""
    return math.ceil(min(loss, 1.0) * (_BINS - 1) - 1e-9)


@inner
def _ranks(histogram: Numbers, index: int) -> tuple[float, float]:
    """The shares of a histogram that lie below a bin, and up to its end."""
    below = total = 0.0
    for other in range(_BINS):
        below += histogram[other] * (other < index)
        total += histogram[other]
    return below / total, (below + histogram[index]) / total
