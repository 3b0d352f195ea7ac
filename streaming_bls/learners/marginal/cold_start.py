"""Varied guesses for a tagger that starts with no data.

A blank policy would show every user the same wrong tag until their marks came back. So while it is
young its scores get Gumbel noise, which is the same as sampling from a sharpened softmax: the
guesses differ where it knows nothing, and hardly ever where it has learned.
"""

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import kernel
from streaming_bls.weights.random import Random, uniform

MANY_LABELS = 10  # With fewer, trying them in turn is as quick.
_TEMPERATURE = 0.45
_FADES_UNTIL_EVENTS = 8_000


def temperature_after(events: int) -> float:
    return _TEMPERATURE * max(1 - events / _FADES_UNTIL_EVENTS, 0)


@kernel
def gumbel_noise(
    tokens: int, width: int, temperature: float, random: Random
) -> NDArray[np.float32]:
    noise = np.empty(tokens * width, np.float32)
    for at in range(len(noise)):
        noise[at] = -temperature * np.log(-np.log(uniform(random) + 1e-300))
    return noise.reshape(tokens, width)
