"""The result of a simulation."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streaming_bls.learners.base import Learner
from streaming_bls.scores import Metric
from streaming_bls.simulation.sentence_scores import SentenceScores
from streaming_bls.tasks import metric_for

Counts = NDArray[np.int64]


@dataclass(kw_only=True)
class Report:
    """Counts are the metric's, one row for each sentence in the order played."""

    shown: SentenceScores
    own: SentenceScores | None = None  # In shadow mode, the loop's outputs, which nobody saw.
    reference_counts: Counts | None = None
    wall_seconds: float
    cpu_seconds: float
    learner: Learner | None = None  # The final policy, or the best on the dev set.
    dev_scores: dict[int, float] = field(default_factory=dict)  # By sentences played.
    details: dict[str, Any] = field(default_factory=dict)  # What only one engine measures.

    @property
    def metric(self) -> Metric:
        return metric_for(self.shown.task)

    @property
    def counts(self) -> Counts:
        return self.shown.counts

    @property
    def score(self) -> float:
        """The progressive score of the outputs shown, from 0 to 100."""
        return self.shown.score

    @property
    def reference_score(self) -> float | None:
        return None if self.reference_counts is None else self.score_of(self.reference_counts)

    def score_of(self, counts: Counts) -> float:
        return self.metric.score(counts.sum(axis=0).tolist())

    def summary(self) -> dict[str, Any]:
        """What `simulate --json` prints."""
        counts = self.counts
        summary = {
            "metric": self.metric.name,
            "score": self.score,
            **self.metric.extras(counts.sum(axis=0).tolist()),
            "reference_score": self.reference_score,
            "final_score": self.score_of(counts[-max(1, len(counts) // 10) :]),
            "cumulative_loss": float(self.shown.losses.sum()),
            "sentences": len(self.shown),
            "tokens": self.shown.tokens,
            "wall_seconds": self.wall_seconds,
            "cpu_seconds": self.cpu_seconds,
            "calibration_error": (self.own or self.shown).calibration_error,
        }
        if self.own is not None:
            summary["own_score"] = self.own.score
        if self.dev_scores:
            summary["dev_score"] = max(self.dev_scores.values())
            summary["dev_sentences"] = max(self.dev_scores, key=self.dev_scores.__getitem__)
        return summary | self.details
