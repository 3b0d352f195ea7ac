"""Cutting an input or an example of several sentences into one for each."""

from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from streaming_bls.events.decision import GivenOutput, Input
from streaming_bls.events.example import Example


def split_input(given: Input) -> list[Input]:
    if not given.sentences:
        return [given]
    return [
        replace(
            given,
            tokens=given.tokens[first:end],
            columns=[column[first:end] for column in given.columns],
            base=given.base and _base_of(given.base, first, end),
            offsets=None,
            sentences=None,
            typed=None,
        )
        for first, end in given.ranges
    ]


def split_examples(examples: Iterable[Example], continues: Callable[[str], bool]) -> list[Example]:
    """An example for each sentence. A boundary before a label that `continues` was a mistake."""
    parts = []
    for example in examples:
        given, labels, heads = example.input, example.labels, example.heads
        if not given.sentences:
            parts.append(example)
            continue
        starts = given.sentences
        if labels:
            starts = [first for first in starts if not continues(labels[first])]
        given = replace(given, sentences=starts)
        parts += [
            Example(part, labels and labels[first:end], heads and local_heads(heads, first, end))
            for part, (first, end) in zip(split_input(given), given.ranges, strict=True)
        ]
    return parts


def local_heads(heads: Sequence[int], first: int, end: int) -> list[int]:
    """A sentence's heads, counted from its own first token. One that lies outside is the root."""
    return [head - first if first < head <= end else 0 for head in heads[first:end]]


def _base_of(base: GivenOutput, first: int, end: int) -> GivenOutput:
    return GivenOutput(
        base.labels and base.labels[first:end],
        base.heads and local_heads(base.heads, first, end),
        base.confidence and base.confidence[first:end],
    )
