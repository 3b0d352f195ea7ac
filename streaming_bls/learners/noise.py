"""An estimate, from the stream, of how often users mark a token the wrong way round.

The policy is almost never wrong where it is nearly certain, so the share of those tokens that
users cross out, less an allowance for its own errors, is the rate at which marks are flipped.
"""

import math

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined, inner
from streaming_bls.learners.training_batch import TrainingBatch
from streaming_bls.tasks.evidence import CORRECTED, RIGHT, WRONG, Evidence

_CROSSED, _SEEN = range(2)
_MEMORY_TOKENS = 3_000
_PRIOR_TOKENS = 20
_NEARLY_CERTAIN = 0.99
_ALLOWANCE = 0.015
_MOST_FLIPPED = 0.3
CERTAIN = 25.0  # The weight of a mark that is not in doubt.

Tallies = NDArray[np.float64]


def new_tallies() -> Tallies:
    return np.zeros(2)


@inlined
def flip_rate(tallies: Tallies) -> float:
    crossed_out = tallies[_CROSSED] / (tallies[_SEEN] + _PRIOR_TOKENS)
    return min(max(crossed_out - _ALLOWANCE, 0.0), _MOST_FLIPPED)


@inner
def tally(batch: TrainingBatch, sentence: int, tallies: Tallies) -> None:
    """Count the marks of a sentence that has just been audited."""
    marks, own, starts = batch.marks, batch.own, batch.search.words.starts
    sure = _NEARLY_CERTAIN - flip_rate(tallies) / 4  # Noise leaves the policy certain of little.
    for token in range(starts[sentence], starts[sentence + 1]):
        verdict, agrees = marks.verdicts[token], own.values[token] == marks.named[token]
        if agrees and verdict in (RIGHT, WRONG) and own.belief[token] > sure:
            tallies[_CROSSED] += (verdict == WRONG) - tallies[_CROSSED] / _MEMORY_TOKENS
            tallies[_SEEN] += 1 - tallies[_SEEN] / _MEMORY_TOKENS


@inlined
def weigh_marks(batch: TrainingBatch, sentence: int, flipped: float, evidence: Evidence) -> None:
    """Nobody types a correction by accident, so only plain marks are doubted."""
    starts = batch.search.words.starts
    trust = min(math.log((1 - flipped) / flipped), CERTAIN) if flipped else CERTAIN
    for token in range(starts[sentence], starts[sentence + 1]):
        verdict = batch.marks.verdicts[token]
        signed = trust * ((verdict == RIGHT) - (verdict == WRONG))
        evidence.weights[token] = CERTAIN if verdict == CORRECTED else signed
