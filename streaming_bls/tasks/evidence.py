"""Marks and evidence: what feedback says about each token of a batch, as arrays for the kernels.

A token's *value* is its label's index or, in a tree, its 1-based head.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import kernel
from streaming_bls.events.judgement import CORRECTED, REMOVED, RIGHT, UNJUDGED, WRONG

UNKNOWN_VALUE = -1  # A label that the model does not have.
NO_ACTION = -1
CERTAIN = 25.0  # The weight of evidence that is not in doubt.


class Marks(NamedTuple):
    """What users said. `named` is the correction if there is one, and otherwise the value shown.

    A token of a removed span is named as outside every span, though the user did not say so.
    """

    verdicts: NDArray[np.int8]
    named: NDArray[np.int32]
    shown: NDArray[np.int32]


NO_MARKS = Marks(np.empty(0, np.int8), np.empty(0, np.int32), np.empty(0, np.int32))


class Pins(NamedTuple):
    """For each token, the answer that a rule or a remembered correction asks for, and how firmly.

    Both are empty if nothing is asked of a batch.
    """

    named: NDArray[np.int32]
    weights: NDArray[np.float32]


NO_PINS = Pins(np.empty(0, np.int32), np.empty(0, np.float32))


class LossReading(NamedTuple):
    """How a task's loss is read. Soft marks count each token alone, so where one mistake makes
    several tokens wrong, full-strength marks would reward long mistakes and learning diverges."""

    spread: float  # How loosely a loss gives the number of errors, as a share of that number.
    strength: float  # A factor on the soft marks of an imperfect output.
    harshest: float  # No soft mark weighs more than this against its token.


class Evidence(NamedTuple):
    """How far to believe it: each weight is a log likelihood ratio that `named` is the truth.

    An output's cost is the sum of the weights that it goes against. With weights of 1 that is its
    number of wrong tokens.
    """

    named: NDArray[np.int32]
    weights: NDArray[np.float32]
    settled: NDArray[np.bool_]  # Confirmed, and so sure when shown that it has nothing to teach.
    # For trees: the lists of confirmed dependents, which `prepare` links up.
    last_child: NDArray[np.int32]
    sibling: NDArray[np.int32]


@kernel
def leave_unknown_unjudged(verdicts: NDArray[np.int8], named: NDArray[np.int32]) -> None:
    for token, value in enumerate(named):
        if value == UNKNOWN_VALUE:
            verdicts[token] = UNJUDGED


@kernel
def new_evidence(named: NDArray[np.int32], weights: NDArray[np.float32]) -> Evidence:
    settled = np.zeros(len(named), np.bool_)
    return Evidence(named, weights, settled, np.empty_like(named), np.empty_like(named))


def at_face_value(marks: Marks) -> Evidence:
    weights = np.zeros(5, np.float32)
    weights[[RIGHT, WRONG, CORRECTED, REMOVED]] = 1, -1, 1, 1
    return new_evidence(marks.named, weights[marks.verdicts])
