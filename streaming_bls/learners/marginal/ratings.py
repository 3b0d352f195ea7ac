"""Soft marks: evidence about each token, inferred from one loss for a whole output.

The policy's confidences give a distribution over the number of wrong tokens (a Poisson binomial).
The loss says how likely each number is. Together they give, for each token, the ratio of the
loss's probability if it is right to that if it is wrong: a soft mark.

A loss is that of a whole text. The errors in its other sentences are known only roughly, so the
longer the text, the less its loss says of any one token.

Stars and thumbs do not say what loss they stand for, so they are read by rank: the worst tenth of
the ratings stands for the worst tenth of the losses that the policy expects.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import also_compiled, inlined, inner
from streaming_bls.learners.marginal.complaints import Sample
from streaming_bls.learners.marginal.sentences import Told
from streaming_bls.learners.search.training_batch import TrainingBatch
from streaming_bls.policies.calibration import confidence, observe
from streaming_bls.tasks.evidence import Evidence, LossReading
from streaming_bls.weights.state import State

_BINS = 101
_OBSERVED, _EXPECTED = range(2)
_MEMORY_EVENTS = 2_000
_MOST_LEVELS = 11  # A stream with more distinct losses than this is read as exact.
_CARELESS = 0.1  # The share of stars and thumbs taken to be given at random.
_OUTLIER = 1e-6  # The likelihood of an exact loss that no count of errors explains.
# Errors elsewhere are negative binomial, since some texts are harder than their confidences say.
# It has this shape, and is cut off at so many times its mean.
_SHAPE, _REACH = 4.0, 3

Numbers = NDArray[np.float64]


class Ratings(NamedTuple):
    reading: LossReading
    histograms: Numbers  # Of the losses observed, and of those that the policy expected.


def new_ratings(state: State, reading: LossReading) -> Ratings:
    return Ratings(reading, state.array("ratings", np.zeros((2, _BINS)), served=False))


@also_compiled
def new_scratch(steps: int, sentences: NDArray[np.void]) -> Numbers:
    most = 0
    for told in sentences:
        most = max(most, _most_elsewhere(told.errors_elsewhere))
    return np.empty((5, steps + most))


@inlined
def says_only_imperfect(ratings: Ratings, told: Told, sample: Sample) -> bool:
    """Whether one error gives the worst loss, as with one span or none, so the loss counts nothing.

    Weakened soft marks would not offset the perfect outputs, and rare spans would die out.
    """
    counts_nothing = told.loss > 0 and told.loss_per_error >= 1 and told.share == 1
    return counts_nothing and ratings.reading.strength < 1 and not sample.only_complaints


@inner
def weigh_rating(
    batch: TrainingBatch,
    ratings: Ratings,
    told: Told,
    sample: Sample,
    scratch: Numbers,
    evidence: Evidence,
) -> None:
    """Write the soft marks of a sentence that the policy has just answered again, and calibrate
    confidence against them."""
    own, calibration, reading = batch.own, batch.calibration, ratings.reading
    first, length = sample.first, sample.end - sample.first
    doubts, counts = scratch[0][:length], scratch[1][: length + 1]
    likelihood, others = scratch[2][: length + 1], scratch[3][:length]
    for token in range(first, sample.end):
        doubt = min(max(1 - confidence(calibration, own.belief[token]), 1e-4), 1 - 1e-4)
        # If the policy has since changed its mind, what was shown is at best its second choice.
        agrees = own.values[token] == evidence.named[token]
        doubts[token - first] = doubt if agrees else 1 - doubt / 2
    count_distribution(doubts, counts)
    # The chance of hearing nothing, were this sentence right.
    unheard = sample.only_complaints * _chance_of_none(told.errors_elsewhere)
    levels = _count_rating(ratings, told, counts, unheard)
    _loss_likelihood(ratings, told, levels, scratch[4], likelihood)
    strength = reading.strength if told.loss else 1.0
    for token in range(first, sample.end):
        doubt = doubts[token - first]
        leave_one_out(counts, doubt, others)
        if_right = if_wrong = 1e-300
        for count in range(length):
            if_right += others[count] * likelihood[count]
            if_wrong += others[count] * likelihood[count + 1]
        if length > 1:  # Otherwise it is a mark.
            if_right /= 1 - others[0] * unheard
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
def _count_rating(ratings: Ratings, told: Told, counts: Numbers, unheard: float) -> int:
    """Add to the histograms. Gives the number of distinct losses that have come lately."""
    observed, expected = ratings.histograms[_OBSERVED], ratings.histograms[_EXPECTED]
    levels, kept = 0, 1 - told.share / _MEMORY_EVENTS
    for index in range(_BINS):
        observed[index] *= kept
        expected[index] *= kept
        levels += observed[index] > 0.1
    observed[_bin(told.loss)] += told.share
    chance = told.share * _chance_of_none(told.errors_elsewhere) / (1 - counts[0] * unheard)
    for elsewhere in range(_most_elsewhere(told.errors_elsewhere)):
        for count in range(int(unheard > 0 and not elsewhere), len(counts)):
            expected[_bin((count + elsewhere) * told.loss_per_error)] += chance * counts[count]
        chance *= _next_chance(told.errors_elsewhere, elsewhere)
    return levels


@inlined
def _loss_likelihood(
    ratings: Ratings, told: Told, levels: int, by_total: Numbers, out: Numbers
) -> None:
    """The likelihood of a text's loss under each number of errors in one of its sentences."""
    most, per_error = _most_elsewhere(told.errors_elsewhere), told.loss_per_error
    for total in range(most + len(out) - 1):
        if levels > _MOST_LEVELS:
            by_total[total] = _of_exact_loss(ratings.reading, told.loss, per_error, total)
        elif total and _bin(total * per_error) == _bin((total - 1) * per_error):
            by_total[total] = by_total[total - 1]
        else:
            by_total[total] = _of_level(ratings.histograms, told.loss, total * per_error)
    for count in range(len(out)):
        out[count], chance = 0, _chance_of_none(told.errors_elsewhere)
        for elsewhere in range(most):
            out[count] += chance * by_total[count + elsewhere]
            chance *= _next_chance(told.errors_elsewhere, elsewhere)


@inlined
def _of_exact_loss(reading: LossReading, loss: float, per_error: float, errors: int) -> float:
    if (loss == 0) != (errors == 0):
        return _OUTLIER
    distance = abs(min(errors * per_error, 1.0) - loss) / per_error
    return math.exp(-distance / (reading.spread * max(errors, 1))) + _OUTLIER


@inlined
def _of_level(histograms: Numbers, level: float, loss: float) -> float:
    low, high = _ranks(histograms[_OBSERVED], _bin(level))
    start, end = _ranks(histograms[_EXPECTED], _bin(loss))
    fit = min(max((min(high, end) - max(low, start) + 1e-9) / (end - start + 1e-9), 0.0), 1.0)
    # However coarse the scale, a perfect output gets its best level.
    return (loss > 0 or low < _CARELESS) * fit + _CARELESS * (high - low)


@inlined
def _chance_of_none(mean: float) -> float:
    return (_SHAPE / (mean + _SHAPE)) ** _SHAPE


@inlined
def _next_chance(mean: float, count: int) -> float:
    """The chance of one error more than `count`, over that of `count`."""
    return (count + _SHAPE) / (count + 1) * mean / (mean + _SHAPE)


@inlined
def _most_elsewhere(mean: float) -> int:
    return 1 + int(_REACH * (mean + math.sqrt(mean)))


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
