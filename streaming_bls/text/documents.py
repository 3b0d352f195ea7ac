"""Cutting an input or an example of several sentences into one for each."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from streaming_bls.events.decision import GivenOutput, Input
from streaming_bls.events.example import Example, Written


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
            text=None,
            overruled=None,
            ruled=given.ruled and _ruled_within(given.ruled, first, end),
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
            Example(
                part,
                labels and labels[first:end],
                heads and local_heads(heads, first, end),
                written=_written(given, first, end),
            )
            for part, (first, end) in zip(split_input(given), given.ranges, strict=True)
        ]
    return parts


def local_heads(heads: Sequence[int], first: int, end: int) -> list[int]:
    """A sentence's heads, counted from its own first token. One that lies outside is the root."""
    return [head - first if first < head <= end else 0 for head in heads[first:end]]


def _ruled_within(
    ruled: list[tuple[int, int, str]], first: int, end: int
) -> list[tuple[int, int, str]]:
    own = ruled[bisect_left(ruled, (first,)) : bisect_left(ruled, (end,))]
    return [(start - first, after - first, label) for start, after, label in own]


def _written(given: Input, first: int, end: int) -> Written | None:
    if given.text is None or not given.offsets or given.in_utf16:
        return None
    return Written(given.text[given.offsets[first][0] : given.offsets[end - 1][1]])


def _base_of(base: GivenOutput, first: int, end: int) -> GivenOutput:
    return GivenOutput(
        base.labels and base.labels[first:end],
        base.heads and local_heads(base.heads, first, end),
        base.confidence and base.confidence[first:end],
    )
