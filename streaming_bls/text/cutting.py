"""Making tokens and sentences give way to spans, which keep their characters."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from streaming_bls.events.decision import GivenOutput, Input
from streaming_bls.scores.spans import spread
from streaming_bls.text.plain import plain_token

Spans = Sequence[tuple[int, int]]


class Cut(NamedTuple):
    input: Input
    origins: list[int]  # For each token, the one that it came from.


def cut_at(given: Input, spans: Spans) -> Cut | None:
    """Cut the tokens of a text at the edges of spans, and end no sentence inside one.

    White space at a span's edge becomes a token. None if there is nothing to change.

    >>> dose = Input(["25mg"], offsets=[(0, 4)], text="25mg")
    >>> cut_at(dose, [(0, 2)]).input.tokens
    ['25', 'mg']
    """
    if given.text is None or not given.offsets or all(_fits(given, *span) for span in spans):
        return None
    pieces = _pieces(given.offsets, spans)
    offsets, origins = [piece[:2] for piece in pieces], [piece[2] for piece in pieces]
    old_typed, tokens, typed = given.typed_tokens, [], {}
    written = in_units(given)
    for at, (start, end, origin) in enumerate(pieces):
        is_whole = (start, end) == given.offsets[origin]
        as_typed = old_typed[origin] if is_whole else _from_units(written[start:end])
        tokens.append(given.tokens[origin] if is_whole else plain_token(as_typed))
        if tokens[at] != as_typed:
            typed[at] = as_typed

    def moved(firsts: list[int] | None) -> list[int] | None:
        return firsts and [bisect_left(origins, first) for first in firsts]

    ranges = [
        (bisect_left(offsets, (start,)), bisect_left(offsets, (end,))) for start, end in spans
    ]
    inside = {token for first, end in ranges for token in range(first + 1, end)}
    starts = moved(given.sentences)
    cuts = (at for at in range(1, len(origins)) if origins[at] == origins[at - 1])
    cut = replace(
        given,
        tokens=tokens,
        columns=[[column[origin] for origin in origins] for column in given.columns],
        offsets=offsets,
        base=given.base and _spread_base(given.base, origins),
        sentences=starts and [first for first in starts if first not in inside],
        typed=typed or None,
        unsplit=moved(given.unsplit),
        overruled=sorted({*(moved(given.overruled) or ()), *cuts, *inside & {*(starts or ())}}),
    )
    return Cut(cut, origins)


def in_units(given: Input) -> str:
    """An input's text with one item for each unit of its offsets."""
    text = given.text or ""
    if not given.in_utf16:
        return text
    return "".join(map(chr, memoryview(text.encode("utf-16", "surrogatepass")).cast("H")[1:]))


def in_code_points(given: Input) -> Spans:
    """An input's offsets."""
    if not given.in_utf16:
        return given.offsets or []
    sizes = (not "\udc00" <= unit <= "\udfff" for unit in in_units(given))
    places = [*accumulate(sizes, initial=0)]
    return [(places[start], places[end]) for start, end in given.offsets or ()]


def _from_units(units: str) -> str:
    return units.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _fits(given: Input, start: int, end: int) -> bool:
    offsets, starts = given.offsets or [], given.sentences or ()
    first, after = bisect_left(offsets, (start,)), bisect_left(offsets, (end,))
    has_edges = first < after and (offsets[first][0], offsets[after - 1][1]) == (start, end)
    return has_edges and bisect_right(starts, first) == bisect_left(starts, after)


def _pieces(offsets: Spans, spans: Spans) -> list[tuple[int, int, int]]:
    """The start, end and origin of each new token."""
    opening, closing = ({span[side] for span in spans} for side in (0, 1))
    places = sorted({*opening, *closing, *(at for token in offsets for at in token)})
    pieces = []
    for start, end in pairwise(places):
        before = bisect_left(offsets, (start + 1,)) - 1
        if (before >= 0 and start < offsets[before][1]) or end in closing:
            pieces.append((start, end, max(before, 0)))
        elif start in opening:
            pieces.append((start, end, min(before + 1, len(offsets) - 1)))
    # Where spans overlap in a gap, its pieces may have gone to the two sides in turn.
    for at in range(1, len(pieces)):
        pieces[at] = (*pieces[at][:2], max(pieces[at][2], pieces[at - 1][2]))
    return pieces


def _spread_base(base: GivenOutput, origins: list[int]) -> GivenOutput:
    confidence = base.confidence and [base.confidence[origin] for origin in origins]
    return GivenOutput(base.labels and spread(base.labels, origins), None, confidence)
