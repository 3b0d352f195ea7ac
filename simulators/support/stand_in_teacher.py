"""A stand-in for an LLM or a paid service: the gold answers, with errors of known kinds.

Some of its spans are dropped, retyped or cut at random, and it has two systematic errors. A class
can only be retyped. The same text always gets the same answer.
"""

import random
from collections import Counter
from collections.abc import Sequence

from streaming_bls.events.example import Example
from streaming_bls.scores.spans import labels_of, spans_of

_CARELESS = 0.13  # The share of spans or classes that get a random error.
_SYSTEMATIC = 0.0175  # And about the share that each systematic error strikes.


class StandInTeacher:
    """Each systematic error strikes one type, or else the spans that end in one word."""

    def __init__(self, examples: Sequence[Example], of_classes: bool, seed: int = 0) -> None:
        self._of_classes, self._seed = of_classes, seed
        found = [(label, word) for it in examples for label, word, _, _ in self._items(it)]
        self._labels = sorted({label for label, _ in found})
        counts = Counter(key for item in found for key in item)
        nearest = sorted(counts, key=lambda key: (abs(counts[key] / len(found) - _SYSTEMATIC), key))
        self._always_retyped, self._always_dropped = nearest[:2]

    def answer(self, example: Example) -> list[str]:
        chance, spans = random.Random(f"{self._seed} {example.input.tokens}"), []
        for label, word, start, end in self._items(example):
            others = [each for each in self._labels if each != label]
            error = chance.choice(["drop", "retype", "cut"]) if chance.random() < _CARELESS else ""
            if self._always_retyped in (label, word):
                label = others[0]
            elif self._always_dropped in (label, word):
                if not self._of_classes:
                    continue
                label = others[-1]
            elif error == "retype" or (error and self._of_classes):
                label = chance.choice(others)
            elif error == "drop":
                continue
            elif error == "cut":
                end = max(end - 1, start + 1)
            spans.append((label, start, end))
        return [spans[0][0]] if self._of_classes else labels_of(spans, len(example.input.tokens))

    def _items(self, example: Example) -> list[tuple[str, str, int, int]]:
        labels, tokens = example.labels or [], example.input.tokens
        if self._of_classes:
            return [(labels[0], tokens[0], 0, 1)]
        return [
            (kind, tokens[end - 1].lower(), start, end) for kind, start, end in spans_of(labels)
        ]
