"""Calibration of confidence: Platt scaling of a policy's belief, learned online."""

import math

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined, inner, kernel
from streaming_bls.events.decision import CONFIDENCE, CONFIDENCE_STEPS

# The map's two parameters, then the Fisher information about them, for Newton's method.
_SLOPE, _OFFSET, _SLOPE_SLOPE, _SLOPE_OFFSET, _OFFSET_OFFSET = range(5)
_MEMORY_TOKENS = 10_000
_RIDGE = 10.0
_EXTREME = 1e-6

Calibration = NDArray[np.float64]


def new_calibration(odds: float = 1.0) -> Calibration:
    """It starts by multiplying the odds of each belief by `odds`."""
    return np.array([1.0, math.log(odds), 0.0, 0.0, 0.0])


@inlined
def logit(probability: float) -> float:
    bounded = min(max(probability, _EXTREME), 1 - _EXTREME)
    return math.log(bounded / (1 - bounded))


@inlined
def confidence(calibration: Calibration, belief: float) -> float:
    return 1 / (1 + math.exp(-calibration[_SLOPE] * logit(belief) - calibration[_OFFSET]))


def packed(confidences: NDArray[np.floating]) -> bytes:
    """Confidences as an `Output` holds them."""
    return (confidences * CONFIDENCE_STEPS + 0.5).astype(CONFIDENCE).tobytes()


@kernel
def calibrate(calibration: Calibration, beliefs: NDArray[np.float32]) -> NDArray[np.uint16]:
    """The `confidence` of each belief, in `CONFIDENCE_STEPS`. Single precision halves the cost."""
    confidences, one, least = np.empty(len(beliefs), np.uint16), np.float32(1), np.float32(_EXTREME)
    slope, scale = np.float32(calibration[_SLOPE]), np.float32(math.exp(-calibration[_OFFSET]))
    for token, belief in enumerate(beliefs):
        doubt = max(one - belief, least) / max(belief, least)
        chance = one / (one + scale * doubt**slope) if doubt > 0 else 0
        confidences[token] = chance * CONFIDENCE_STEPS + 0.5
    return confidences


@inner
def observe(calibration: Calibration, belief: float, right: float) -> None:
    """Learn from a token that had this belief, and was right with probability `right`."""
    odds, expected = logit(belief), confidence(calibration, belief)
    information, keep = expected * (1 - expected), 1 - 1 / _MEMORY_TOKENS
    calibration[_SLOPE_SLOPE] = keep * calibration[_SLOPE_SLOPE] + information * odds * odds
    calibration[_SLOPE_OFFSET] = keep * calibration[_SLOPE_OFFSET] + information * odds
    calibration[_OFFSET_OFFSET] = keep * calibration[_OFFSET_OFFSET] + information
    on_slope = calibration[_SLOPE_SLOPE] + 10 * _RIDGE
    on_offset = calibration[_OFFSET_OFFSET] + _RIDGE
    shared = calibration[_SLOPE_OFFSET]
    step = (right - expected) / (on_slope * on_offset - shared * shared)
    slope = calibration[_SLOPE] + step * (on_offset * odds - shared)
    offset = calibration[_OFFSET] + step * (on_slope - shared * odds)
    calibration[_SLOPE], calibration[_OFFSET] = min(max(slope, 0.05), 5), min(max(offset, -8), 8)
