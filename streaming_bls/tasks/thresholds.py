"""Finding more spans than a policy's best answer has, or keeping only the sure ones.

Each token has a *level*, and lies in a span under any threshold up to it. Between spans the level
is the chance that the token belongs to one, and at most a half. In a span it is the span's
confidence, and at least a half. So what a threshold covers, every lower one covers too.
"""

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from streaming_bls.events.decision import CONFIDENCE, CONFIDENCE_STEPS, Output
from streaming_bls.events.judgement import CORRECTED, RIGHT, UNJUDGED, Judgement
from streaming_bls.events.prediction import EVEN_CHANCE, Threshold
from streaming_bls.scores.spans import OUTSIDE, labels_of, spans_of
from streaming_bls.tasks.answers import scored_spans

LOWEST_THRESHOLD = 1 / CONFIDENCE_STEPS


class Outlook(NamedTuple):
    """A policy's best answer to a text, and what else it thought possible."""

    best: Output
    outside: NDArray[np.uint16]  # Each token's confidence that it lies in no span.
    chances: NDArray[np.float32]  # Of each of the policy's `labels` at each token.
    labels: Sequence[str]
    starts: Container[int]  # Of the sentences.

    def levels(self) -> NDArray[np.float64]:
        """A span whose tokens are certain, as a rule's are, stays under every threshold."""
        is_certain = np.frombuffer(self.best.packed_confidence, CONFIDENCE) == CONFIDENCE_STEPS
        levels = np.minimum((CONFIDENCE_STEPS - self.outside) / CONFIDENCE_STEPS, EVEN_CHANCE)
        for span in scored_spans([self.best])[0]:
            tokens = slice(span.token_start, span.token_end)
            levels[tokens] = 1 if is_certain[tokens].all() else max(span.confidence, EVEN_CHANCE)
        return levels

    def under(self, threshold: Threshold) -> Output:
        """A type with no threshold of its own is answered as if there were none."""
        types = [*dict.fromkeys(label[2:] for label in self.labels if label != OUTSIDE)]
        own = threshold if isinstance(threshold, Mapping) else dict.fromkeys(types, threshold)
        old, levels = self.best.labels or [], self.levels()
        new = [
            OUTSIDE if label != OUTSIDE and level < own.get(label[2:], 0) else label
            for label, level in zip(old, levels.tolist(), strict=True)
        ]
        wanted = np.array([own.get(name, np.inf) for name in types])
        of_type = np.array([[label[2:] == name for name in types] for label in self.labels])
        for token in np.flatnonzero(levels >= wanted.min(initial=np.inf)).tolist():
            if old[token] == OUTSIDE:
                shares = self.chances[token, : len(self.labels)] @ of_type + 1e-30
                shares *= levels[token] * (shares / shares.max()) >= wanted
                new[token] = f"B-{types[shares.argmax()]}" if shares.any() else OUTSIDE
        # What is added grows the span of its type beside it.
        for token in range(1, len(new)):
            is_added = OUTSIDE in old[token - 1 : token + 1] and new[token] != OUTSIDE
            if is_added and new[token][2:] == new[token - 1][2:] and token not in self.starts:
                new[token] = f"I-{new[token][2:]}"
        was_outside, is_outside = (np.array(labels) == OUTSIDE for labels in (old, new))
        turned = np.where(is_outside, self.outside, CONFIDENCE_STEPS - self.outside).clip(1)
        kept = np.frombuffer(self.best.packed_confidence, CONFIDENCE)
        confidence = np.where(was_outside == is_outside, kept, turned).astype(CONFIDENCE)
        return Output(new, packed_confidence=confidence.tobytes())


def restore_hidden(judgement: Judgement, *, silence_judges: bool) -> None:
    """Make it a judgement of the spans that a threshold hid, too, as the policy had them.

    A user who adds one has confirmed it. One who leaves it out has seldom looked for it.
    """
    decision, verdicts = judgement.decision, bytearray(judgement.verdicts)
    own, shown = decision.own or decision.output, decision.output
    labels, confidence = [*(shown.labels or ())], bytearray(shown.packed_confidence)
    for kind, start, end in spans_of(own.labels or ()):
        if labels[start] != OUTSIDE:
            continue
        labels[start:end] = labels_of([(kind, 0, end - start)], end - start)
        confidence[2 * start : 2 * end] = own.packed_confidence[2 * start : 2 * end]
        is_judged = silence_judges or max(verdicts[start:end]) > RIGHT
        for token in range(start, end):
            named = judgement.named.pop(token, OUTSIDE)
            if not is_judged or verdicts[token] not in (RIGHT, CORRECTED):
                verdicts[token] = UNJUDGED
            elif named == labels[token]:
                verdicts[token] = RIGHT
            else:
                verdicts[token], judgement.named[token] = CORRECTED, named
    output = Output(labels, packed_confidence=bytes(confidence))
    judgement.decision, judgement.verdicts = replace(decision, output=output), bytes(verdicts)
