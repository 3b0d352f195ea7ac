"""What `marginal` knows beside its weights."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.learners.marginal.complaints import Praise
from streaming_bls.learners.marginal.noise import Tallies
from streaming_bls.learners.marginal.ratings import Ratings
from streaming_bls.learners.marginal.reports import Ties
from streaming_bls.learners.marginal.span_rate import SpanRate
from streaming_bls.overrides.corrections import Memory
from streaming_bls.weights.table import Table


class Safeguards(NamedTuple):
    """Which are on. Each has a file of its name, and a study takes each out in turn."""

    reports: bool
    hold: bool  # Of what is unjudged, in `reports.py`.
    removals: bool
    complaints: bool
    span_rate: bool
    first_steps: bool
    noise: bool
    slips: bool
    corrections: bool  # In `overrides/`.


class Knowledge(NamedTuple):
    safeguards: Safeguards
    ties: Ties
    praise: Praise
    span_rate: SpanRate
    age: NDArray[np.float64]
    tallies: Tallies
    ratings: Ratings
    trials: Table
    memory: Memory
