"""The order in which a stream is played."""

import numpy as np
from numpy.typing import NDArray

from streaming_bls.errors import SettingsError
from streaming_bls.settings.simulation import SimulationSettings

# The report keeps a few numbers for each sentence played.
_MAX_SENTENCES = 200_000_000


def play_order(length: int, settings: SimulationSettings, seed: int) -> NDArray[np.int32]:
    """For each sentence played, over all passes, its index in a stream of `length`."""
    if not 0 < length * settings.passes <= _MAX_SENTENCES:
        raise SettingsError(
            f"a simulation plays from 1 to {_MAX_SENTENCES:,} sentences, "
            f"not {settings.passes:,} passes over {length:,}"
        )
    passes = np.tile(np.arange(length, dtype=np.int32), (settings.passes, 1))
    if settings.shuffle:
        passes = np.random.default_rng(seed).permuted(passes, axis=1)
    return passes.ravel()
