"""What each threshold covers of labelled spans, and the threshold that a target of recall needs.

A span counts as covered when all of it lies in spans of any type, which is what redaction needs.
"""

import math
from collections.abc import Sequence

import numpy as np

from streaming_bls.errors import SettingsError
from streaming_bls.events.example import Example
from streaming_bls.events.replies import Coverage
from streaming_bls.protocols import Predicting
from streaming_bls.scores.spans import OUTSIDE, spans_of
from streaming_bls.tasks.thresholds import LOWEST_THRESHOLD

_CURVE = (0.99, 0.95, 0.9, 0.8, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.003, 0.001)


class RecallCurve:
    def __init__(self, policy: Predicting, examples: Sequence[Example]) -> None:
        outputs = policy.exploit_all([example.input for example in examples])
        of_tokens, of_spans, wanted = [], [], []
        for example, output in zip(examples, outputs, strict=True):
            reached = policy.outlook(example.input, output).levels()
            exact, labels = example.exact, example.labels or []
            if exact and exact.written:
                labels, reached = exact.labels or [], reached[exact.written.origins]
            of_tokens.append(reached)
            of_spans += [reached[start:end].min() for _, start, end in spans_of(labels)]
            wanted += [label != OUTSIDE for label in labels]
        if not of_spans:
            raise SettingsError("recall needs labelled spans, and the examples have none")
        self._of_tokens, self._wanted = np.concatenate(of_tokens), np.array(wanted)
        self._of_spans = np.sort(of_spans)[::-1]

    def at(self, threshold: float) -> Coverage:
        covered = self._of_tokens >= threshold
        precision = self._wanted[covered].mean() if covered.any() else 0
        recall = (self._of_spans >= threshold).mean()
        return Coverage(threshold, 100 * float(recall), 100 * float(precision))

    def points(self) -> list[Coverage]:
        return [*map(self.at, (*_CURVE, LOWEST_THRESHOLD))]

    def nearest_to(self, target: float) -> Coverage:
        """The highest threshold that meets the target, or else the lowest that there is.

        It allows for one more span than the examples have, as a conformal bound does.
        """
        needed = min(math.ceil(target * (len(self._of_spans) + 1)), len(self._of_spans))
        return self.at(max(float(self._of_spans[needed - 1]), LOWEST_THRESHOLD))


def shortfall(best: Coverage, target: float) -> str | None:
    if best.recall >= 100 * target - 1e-9:
        return None
    return (
        f"a recall of {target:g} is out of reach; the lowest threshold, {best.threshold:g}, gives "
        f"{best.recall / 100:.4f} at a token precision of {best.precision:.1f}"
    )
