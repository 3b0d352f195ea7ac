"""What the outputs of a simulation scored, sentence by sentence."""

from array import array
from collections.abc import Sequence
from itertools import chain
from operator import eq

import numpy as np
from numpy.typing import NDArray

from streaming_bls.events.example import Example
from streaming_bls.learners.base import Learner
from streaming_bls.settings.learning import TaskName
from streaming_bls.simulation.user import Seen, token_answers
from streaming_bls.tasks import metric_for

_CONFIDENCE_BINS = 10


class SentenceScores:
    """The metric's counts for each sentence, and how often each confidence proved right."""

    def __init__(self, task: TaskName) -> None:
        self.task = task
        self._positions = array("q")
        self._counts = array("i")
        self._losses = array("d")
        self._tokens = 0
        # For each bin of confidence: its tokens' confidences minus their correctness, summed.
        self._overconfidence = np.zeros(_CONFIDENCE_BINS)
        self._confidences = 0

    def add(
        self, positions: Sequence[int], examples: Sequence[Example], outputs: Sequence[Seen]
    ) -> None:
        """Score the outputs for the sentences at `positions` of the stream."""
        metric = metric_for(self.task)
        counts = list(map(metric.count, examples, outputs))
        self._positions.extend(positions)
        self._counts.extend(chain.from_iterable(counts))
        self._losses.extend(map(metric.loss, counts))
        self._tokens += sum(len(example.input.tokens) for example in examples)
        self._calibrate(examples, outputs)

    def merge(self, other: "SentenceScores") -> None:
        self._positions += other._positions
        self._counts += other._counts
        self._losses += other._losses
        self._tokens += other._tokens
        self._overconfidence += other._overconfidence
        self._confidences += other._confidences

    def __len__(self) -> int:
        return len(self._positions)

    @property
    def tokens(self) -> int:
        return self._tokens

    @property
    def counts(self) -> NDArray[np.int64]:
        """One row a sentence, in stream order. Rows add up to the counts of any stretch."""
        return np.array(self._counts, np.int64).reshape(len(self), -1)[self._order()]

    @property
    def losses(self) -> NDArray[np.float64]:
        return np.array(self._losses)[self._order()]

    @property
    def score(self) -> float:
        counts = np.array(self._counts).reshape(len(self), -1)
        return metric_for(self.task).score(counts.sum(axis=0, dtype=np.int64).tolist())

    @property
    def calibration_error(self) -> float | None:
        """The expected gap between a token's confidence and its accuracy, from 0 to 1."""
        if not self._confidences:
            return None
        return float(np.abs(self._overconfidence).sum() / self._confidences)

    def recent_loss(self, sentences: int) -> float:
        """The mean loss of the sentences that were added last."""
        return float(np.mean(self._losses[-sentences:]))

    def _order(self) -> NDArray[np.intp]:
        return np.argsort(self._positions, kind="stable")

    def _calibrate(self, examples: Sequence[Example], outputs: Sequence[Seen]) -> None:
        confidences: list[float] = []
        right = bytearray()
        for example, output in zip(examples, outputs, strict=True):
            if (given := output.confidence) and (gold := token_answers(self.task, example)):
                confidences += given
                right.extend(map(eq, gold, token_answers(self.task, output)))
        stated = np.array(confidences)
        bins = np.minimum(stated * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(np.intp)
        excess = stated - np.frombuffer(right, np.uint8)
        self._overconfidence += np.bincount(bins, excess, _CONFIDENCE_BINS)
        self._confidences += len(stated)


def score_policy(learner: Learner, examples: Sequence[Example]) -> SentenceScores:
    """Score a policy's best outputs, with no exploring and no learning."""
    sentence_scores = SentenceScores(learner.spec.task)
    outputs = learner.exploit_all([example.input for example in examples])
    sentence_scores.add(range(len(examples)), examples, outputs)
    return sentence_scores
