"""Typed spans, and the IOB2 labels that spell them."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

TypedSpan = tuple[str, int, int]
Placed = TypeVar("Placed", bound=tuple[Any, ...])  # It begins with its start and its end.
OUTSIDE = "O"


def spans_of(labels: Sequence[str]) -> list[TypedSpan]:
    """The (type, start, end) of each span, ends exclusive.

    An `I-` label that continues nothing opens a span, as it does for conlleval and seqeval.

    >>> spans_of(["B-NP", "I-NP", "O", "I-VP"])
    [('NP', 0, 2), ('VP', 3, 4)]
    """
    spans = []
    inside, start = None, 0
    for position, label in enumerate(labels):
        if label == inside:
            continue
        if inside is not None:
            spans.append((inside[2:], start, position))
        inside, start = None if label == "O" else "I" + label[1:], position
    if inside is not None:
        spans.append((inside[2:], start, len(labels)))
    return spans


def labels_of(spans: Iterable[TypedSpan], length: int) -> list[str]:
    """The IOB2 labels of spans that do not overlap."""
    labels = ["O"] * length
    for kind, start, end in spans:
        labels[start:end] = [f"B-{kind}"] + [f"I-{kind}"] * (end - start - 1)
    return labels


def spread(labels: Sequence[str], origins: Sequence[int]) -> list[str]:
    """The same spans, once tokens are cut. `origins` has the old token of each new one.

    >>> spread(["B-DOSE", "O"], [0, 0, 1])
    ['B-DOSE', 'I-DOSE', 'O']
    """
    return [
        "I" + label[1:] if at and origin == origins[at - 1] and label != OUTSIDE else label
        for at, origin in enumerate(origins)
        for label in [labels[origin]]
    ]


def without_overlaps(spans: Iterable[Placed]) -> list[Placed]:
    """The longest first. Of two that overlap the longer stands, or else the earlier.

    >>> without_overlaps([(0, 2, "A"), (1, 5, "B"), (5, 6, "C")])
    [(1, 5, 'B'), (5, 6, 'C')]
    """
    kept, taken = [], list[tuple[int, int]]()
    for span in sorted(spans, key=lambda it: (it[0] - it[1], it[0])):
        start, end = span[:2]
        place = bisect_left(taken, (end,))
        if not place or taken[place - 1][1] <= start:
            taken.insert(place, (start, end))
            kept.append(span)
    return kept
