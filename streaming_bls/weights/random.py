"""A random generator (SplitMix64) whose whole state is one number, so a snapshot can hold it."""

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined

Random = NDArray[np.uint64]


def new_random(*seeds: int) -> Random:
    """A generator fixed by `seeds`, or an unpredictable one if there are none."""
    return np.random.SeedSequence(seeds or None).generate_state(1, np.uint64).astype(np.uint64)


@inlined
def uniform(random: Random) -> float:
    """A draw from [0, 1)."""
    random[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = random[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@inlined
def draw(weights: NDArray[np.floating], random: Random) -> int:
    """An index, with probability in proportion to its weight. One of weight 0 is never drawn."""
    total = 0.0
    for weight in weights:
        total += weight
    remaining = uniform(random) * total
    last = 0
    for index in range(len(weights)):
        if weights[index] > 0:
            last = index
            remaining -= weights[index]
            if remaining < 0:
                break
    return last
