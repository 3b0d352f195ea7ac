"""Doubt: one number that ranks answers by the errors that they are expected to hold."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from streaming_bls.events.decision import CONFIDENCE, CONFIDENCE_STEPS, Output

_EVEN_ODDS = np.array(CONFIDENCE_STEPS // 2, CONFIDENCE).tobytes()  # Where it has no confidence.


def doubts_of(outputs: Sequence[Output]) -> list[float]:
    """How many tokens each output's confidences expect to be wrong."""
    if not outputs:
        return []
    packed = [output.packed_confidence or _EVEN_ODDS for output in outputs]
    starts = [*accumulate((len(each) // 2 for each in packed[:-1]), initial=0)]
    lacking = CONFIDENCE_STEPS - np.frombuffer(b"".join(packed), CONFIDENCE)
    return (np.add.reduceat(lacking, starts, dtype=np.int64) / CONFIDENCE_STEPS).tolist()
