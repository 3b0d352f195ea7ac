"""An estimate, from the stream, of how often users mark a token the wrong way round.

The policy is almost never wrong where it is nearly certain, so the share of those tokens that
users cross out, less an allowance for its own errors, is the rate at which marks are flipped.

Flips strike every kind of token alike, and the policy's own errors do not. So the rate is no higher
than the cleanest kind's, and a new convention is not taken for noise.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int64
from numpy.typing import NDArray

from streaming_bls.compiled import inlined, inner
from streaming_bls.events.judgement import RIGHT, WRONG
from streaming_bls.features.words import FIRST_COLUMN, SUFFIX
from streaming_bls.learners.search.training_batch import TrainingBatch
from streaming_bls.weights.state import State

_CROSSED, _SEEN = range(2)
_MEMORY_TOKENS = 3_000
_PRIOR_TOKENS = 20
_NEARLY_CERTAIN = 0.99
_ALLOWANCE = 0.015
_MOST_FLIPPED = 0.3
_KINDS, _MEMORY_OF_KIND = 256, 400


class Tallies(NamedTuple):
    """Sure tokens that were crossed out, and that were seen."""

    overall: NDArray[np.float64]
    by_kind: NDArray[np.float64]
    cleanest: NDArray[np.float64]  # A bound on the share that the cleanest kind has crossed out.


def new_tallies(state: State) -> Tallies:
    return Tallies(
        state.array("tallies", np.zeros(2), served=False),
        state.array("tallies_by_kind", np.zeros((_KINDS, 2)), served=False),
        state.array("cleanest_kind", np.ones(1), served=False),
    )


@inlined
def flip_rate(tallies: Tallies) -> float:
    crossed_out = tallies.overall[_CROSSED] / (tallies.overall[_SEEN] + _PRIOR_TOKENS)
    return min(max(min(crossed_out, tallies.cleanest[0]) - _ALLOWANCE, 0.0), _MOST_FLIPPED)


@inner
def tally(batch: TrainingBatch, sentence: int, tallies: Tallies) -> None:
    """Count the marks of a sentence that has just been audited."""
    marks, own, starts = batch.marks, batch.own, batch.search.words.starts
    sure = _NEARLY_CERTAIN - flip_rate(tallies) / 4  # Noise leaves the policy certain of little.
    for token in range(starts[sentence], starts[sentence + 1]):
        verdict, agrees = marks.verdicts[token], own.values[token] == marks.named[token]
        if agrees and verdict in (RIGHT, WRONG) and own.belief[token] > sure:
            kind = tallies.by_kind[_kind_of(batch, starts[sentence], token)]
            _count(tallies.overall, verdict == WRONG, _MEMORY_TOKENS)
            _count(kind, verdict == WRONG, _MEMORY_OF_KIND)
    if tallies.overall[_CROSSED] > _ALLOWANCE * tallies.overall[_SEEN]:  # Or it is not needed.
        tallies.cleanest[0] = 1
        for kind in tallies.by_kind:
            # Of many kinds one looks clean by luck, so take a Poisson count's upper bound.
            most = (math.sqrt(kind[_CROSSED] + 1) + 1) ** 2
            tallies.cleanest[0] = min(tallies.cleanest[0], most / (kind[_SEEN] + 1e-9))


@inlined
def _kind_of(batch: TrainingBatch, first: int, token: int) -> int:
    """Its label or, in a tree, its tag or ending with the side of its head."""
    value, word = batch.own.values[token], batch.search.words.attributes[token]
    if batch.search.system.steps_per_token == 1:
        return value % _KINDS
    tag = word[FIRST_COLUMN if len(word) > FIRST_COLUMN + 1 else SUFFIX + 1]
    return (2 * int64(tag) + (value > token - first)) % _KINDS


@inlined
def _count(tally: NDArray[np.float64], is_crossed: bool, memory: int) -> None:
    tally[_CROSSED] += is_crossed - tally[_CROSSED] / memory
    tally[_SEEN] += 1 - tally[_SEEN] / memory
