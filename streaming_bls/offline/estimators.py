"""Estimates of a policy's loss from the losses of outputs that another policy sampled.

An event's weight is the probability of its output under the policy over the logged probability.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.errors import StreamingBlsError

Values = NDArray[np.float64]
CONFIDENCE = 0.95
LEAST_EFFECTIVE_EVENTS = 100
LEAST_COVERAGE = 0.8
_RIDGE = 1e-3
_DEVIATIONS = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)


class NoSupportError(StreamingBlsError):
    """The log says too little of what a policy would have shown."""


class Samples(NamedTuple):
    """A row for each event. The features are what the loss model of `doubly_robust` reads."""

    losses: Values
    weights: Values
    shown_features: Values
    expected_features: Values  # Of the policy's own outputs for that input.


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


class LossEstimates(NamedTuple):
    events: int
    effective_events: float
    coverage: float  # The mean weight: about the share of the policy's outputs that the log holds.
    shown: float  # The mean loss of the logged outputs.
    ips: Interval
    self_normalised: Interval
    doubly_robust: Interval


def estimate_loss(samples: Samples) -> LossEstimates:
    """Raises NoSupportError rather than give an interval that cannot be believed."""
    losses, weights = samples.losses, samples.weights
    coverage, squares = float(weights.mean()), float(weights @ weights)
    effective = float(weights.sum()) ** 2 / squares if squares else 0.0
    if coverage < LEAST_COVERAGE:
        raise NoSupportError(
            f"the log holds outputs for about {coverage:.0%} of what this model would show, and "
            f"an estimate needs {LEAST_COVERAGE:.0%}: the model is too unlike those that served"
        )
    if effective < LEAST_EFFECTIVE_EVENTS:
        raise NoSupportError(
            f"weighted for this model, the log's {len(losses):,} sampled outputs are worth "
            f"{effective:.0f}, and an estimate needs {LEAST_EFFECTIVE_EVENTS}"
        )
    # No variance reveals the outputs that were never drawn, and their loss can be anything.
    unseen = max(0.0, 1 - coverage)
    normalised = float(weights @ losses / weights.sum())
    return LossEstimates(
        len(losses),
        effective,
        coverage,
        float(losses.mean()),
        ips=_interval(weights * losses, unseen, imputed=0.0),
        self_normalised=_interval(
            normalised + weights * (losses - normalised) / coverage, unseen, normalised
        ),
        doubly_robust=_doubly_robust(samples, unseen),
    )


def _doubly_robust(samples: Samples, unseen: float) -> Interval:
    """Each half is corrected by a linear model fitted to the other, which keeps it unbiased."""
    modelled = np.empty(len(samples.losses))  # The model's part: 0 on average, given support.
    for held, fitted in ((np.s_[::2], np.s_[1::2]), (np.s_[1::2], np.s_[::2])):
        features, weights = samples.shown_features[fitted], samples.weights[fitted]
        weighted = features.T * weights
        gram = weighted @ features + _RIDGE * np.eye(features.shape[1])
        model = np.linalg.solve(gram, weighted @ samples.losses[fitted])
        shown = samples.weights[held] * (samples.shown_features[held] @ model)
        modelled[held] = samples.expected_features[held] @ model - shown
    imputed = float(np.clip(modelled.mean() / unseen, 0, 1)) if unseen else 0.0
    return _interval(samples.weights * samples.losses + modelled, unseen, imputed)


def _interval(terms: Values, unseen: float, imputed: float) -> Interval:
    """The mean of `terms`, which takes the `unseen` share of outputs to have the loss `imputed`."""
    mean = float(terms.mean())
    radius = _DEVIATIONS * float(terms.std(ddof=1)) / len(terms) ** 0.5
    ends = mean, mean - radius - unseen * imputed, mean + radius + unseen * (1 - imputed)
    return Interval(*(min(max(end, 0.0), 1.0) for end in ends))
