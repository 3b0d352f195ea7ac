"""Adding one row of a matrix to a row of another, at any width."""

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined
from streaming_bls.weights.lanes import LANES, load, store


@inlined
def add_row(target: NDArray[np.float32], at: int, source: NDArray[np.float32], row: int) -> None:
    """target[at] += source[row]"""
    sums, terms = target[np.uint32(at)], source[np.uint32(row)]
    whole = len(sums) & -LANES
    for start in range(0, whole, LANES):
        store(sums, start, load(sums, start) + load(terms, start))
    for column in range(whole, len(sums)):
        sums[column] += terms[column]
