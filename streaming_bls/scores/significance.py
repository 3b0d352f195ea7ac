"""A significance test for the difference between two systems' scores on the same sentences.

`counts` are one row of `Metric.count` for each sentence.
"""

from collections.abc import Sequence

import numpy as np

from streaming_bls.scores.metrics import Metric

Rows = Sequence[Sequence[float]] | np.ndarray


def paired_test(
    metric: Metric, first: Rows, second: Rows, *, trials: int = 10_000, seed: int = 0
) -> float:
    """The two-sided p-value of approximate randomisation (Noreen 1989).

    If the systems are alike, swapping their outputs on a random half of the sentences gives a gap
    as wide as the observed one about as often as not.
    """
    ours, theirs = _paired(first, second)
    our_total, their_total = ours.sum(axis=0), theirs.sum(axis=0)
    changes = (theirs - ours)[(theirs != ours).any(axis=1)]

    def gap(moved: np.ndarray | float) -> float:
        one, other = (our_total + moved).tolist(), (their_total - moved).tolist()
        return abs(metric.score(one) - metric.score(other))

    random = np.random.default_rng(seed)
    observed = gap(0.0) - 1e-9  # Ties count, whatever the rounding.
    as_wide = sum(
        gap(random.integers(2, size=len(changes), dtype=bool) @ changes) >= observed
        for _ in range(trials)
    )
    return (as_wide + 1) / (trials + 1)


def bootstrap_interval(
    metric: Metric,
    counts: Rows,
    baseline: Rows | None = None,
    *,
    confidence: float = 0.95,
    samples: int = 1_000,
    seed: int = 0,
) -> tuple[float, float]:
    """The percentile interval of a score, or of its paired gain over `baseline` (Koehn 2004)."""
    ours, theirs = _paired(counts, counts if baseline is None else baseline)
    random = np.random.default_rng(seed)
    scores = np.empty(samples)
    for sample in range(samples):
        times = np.bincount(random.integers(len(ours), size=len(ours)), minlength=len(ours))
        scores[sample] = metric.score((times @ ours).tolist())
        if baseline is not None:
            scores[sample] -= metric.score((times @ theirs).tolist())
    low, high = np.quantile(scores, [(1 - confidence) / 2, (1 + confidence) / 2])
    return float(low), float(high)


def _paired(first: Rows, second: Rows) -> tuple[np.ndarray, np.ndarray]:
    ours, theirs = np.asarray(first, dtype=float), np.asarray(second, dtype=float)
    if ours.shape != theirs.shape or not len(ours):
        raise ValueError("both systems need counts for the same sentences, and at least one")
    return ours, theirs
