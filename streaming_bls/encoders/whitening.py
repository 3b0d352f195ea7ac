"""Partial whitening, which lets one learning rate suit every direction of an encoder's vectors."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Each principal axis is scaled by (its variance + the floor) to this power.
_FLOOR, _POWER = 0.3, -0.35


class Whitening(NamedTuple):
    """A vector x becomes `(x - mean) @ matrix`."""

    mean: NDArray[np.float32]
    matrix: NDArray[np.float32]


def fit_whitening(vectors: NDArray[np.float32]) -> Whitening:
    """Standardise each dimension, whiten partly, and scale to a mean squared norm of 1."""
    mean, deviation = vectors.mean(axis=0, dtype=float), vectors.std(axis=0, dtype=float) + 1e-6
    standard = (vectors - mean) / deviation
    variances, axes = np.linalg.eigh(standard.T @ standard / len(vectors))
    scales = (variances + _FLOOR) ** _POWER
    scales /= np.sqrt((variances * scales**2).sum())
    # Turning back from the principal axes leaves a matrix that no choice of their signs changes.
    matrix = (axes * scales) @ axes.T / deviation[:, None]
    return Whitening(mean.astype(np.float32), matrix.astype(np.float32))
