"""Scores of outputs: accuracy, span F1, attachment scores and BLEU."""

from streaming_bls.scores.metrics import Counts, Metric, Tally

__all__ = ["Counts", "Metric", "Tally"]
