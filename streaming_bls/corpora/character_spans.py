"""Turning a file's spans, over its texts or its tokens, into labels of the tokens."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise
from unicodedata import normalize

import regex

from streaming_bls.corpora.document import Source, quoted
from streaming_bls.corpora.offset_units import MarkedText, cuts_word, in_code_points
from streaming_bls.corpora.schemes import typed_prefix
from streaming_bls.corpora.span_shapes import FileSpan
from streaming_bls.events.decision import Input
from streaming_bls.events.example import Example
from streaming_bls.scores.spans import TypedSpan, labels_of

_MARK = regex.compile(r"[\p{M}\u1160-\u11ff]")  # It belongs to the character before it.


def label_tokens(source: Source, spans: list[FileSpan], length: int, line: int) -> list[str]:
    return _labels([span[:3] for span in _ordered(source, spans, length, line)], length)


def label_texts(source: Source, texts: Sequence[MarkedText], examples: Sequence[Example]) -> None:
    """Label each text's example. A span that ends inside a token cuts it, or else takes it all."""
    placed = [
        _ordered(source, spans, len(marked.text), marked.line)
        for marked, spans in zip(texts, in_code_points(source, texts), strict=True)
    ]
    _require_fit(source, texts, placed)
    widened = []
    for marked, spans, example in zip(texts, placed, examples, strict=True):
        given = example.input
        if source.may_cut_tokens and not (marked.has_tokens or given.columns or given.base):
            _cut_tokens(given, marked.text, sorted({at for span in spans for at in span[1:3]}))
        starts, ends = ([pair[side] for pair in given.offsets or ()] for side in (0, 1))
        typed: list[TypedSpan] = []
        for kind, start, end, *_ in spans:
            first, last = bisect_right(ends, start), bisect_left(starts, end)
            if first >= last:
                raise source.error(f"the span {start}-{end} holds no token", marked.line)
            widened += [marked.line] * (starts[first] < start or ends[last - 1] > end)
            first = max(first, typed[-1][2] if typed else 0)
            if first < last:
                typed.append((kind, first, last))
        example.labels = _labels(typed, len(starts))
    if widened:
        note = f"span(s) cut a token and were widened, first on line {widened[0]}"
        source.notes[note] = len(widened)


def _require_fit(source: Source, texts: Sequence[MarkedText], placed: list[list[FileSpan]]) -> None:
    """Refuse offsets that their quotes belie or, without quotes, that mostly miss the words."""
    one_short, shifted = [], []
    for (line, text, offsets, *_), spans in zip(texts, placed, strict=True):
        starts, ends = ({pair[side] for pair in offsets} for side in (0, 1))
        for _, start, end, quote, _ in spans:
            if quote is None:
                if start not in starts and cuts_word(text, start):
                    shifted.append(line)
                elif end not in ends and end + 1 in ends and cuts_word(text, end):
                    one_short.append(line)
            elif _squeezed(quote) != _squeezed(text[start:end]):
                cause = f"the span {start}-{end} is {quoted(text[start:end])}, not {quoted(quote)}"
                raise source.error(cause, line)
    count, remedy = sum(map(len, placed)), "`--offset-unit codepoint` takes them as they are"
    if source.options.offset_unit is not None:
        return
    if len(one_short) > 0.8 * count:
        cause = "spans stop one character before their words do, and `end` must be exclusive"
        raise source.error(f"{cause}; {remedy}", one_short[0])
    if len(shifted) > max(1, 0.3 * count):
        cause = f"{len(shifted)} of {count} spans start inside a word, so the offsets seem to "
        raise source.error(f"{cause}belong to another text; {remedy}", shifted[0])


def _cut_tokens(given: Input, text: str, edges: list[int]) -> None:
    offsets: list[tuple[int, int]] = []
    firsts = []
    for start, end in given.offsets or ():
        firsts.append(len(offsets))
        inside = edges[bisect_right(edges, start) : bisect_left(edges, end)]
        offsets += pairwise([start, *(at for at in inside if not _MARK.match(text, at)), end])
    given.offsets, given.tokens = offsets, [text[start:end] for start, end in offsets]
    given.sentences = given.sentences and [firsts[first] for first in given.sentences]


def _squeezed(text: str) -> str:
    """Tools quote a line break as a space, or as a backslash and an n."""
    return "".join(normalize("NFC", text).replace("\\n", "").split())


def _labels(spans: list[TypedSpan], length: int) -> list[str]:
    """Spans whose types are `B-X` and `I-X` are words of one span, which `schemes` joins."""
    labels = labels_of((span for span in spans if span[0] != "O"), length)
    for kind, start, end in spans:
        if (parts := typed_prefix(kind)) and parts[0] in "BILUES":
            labels[start:end] = [f"I-{parts[1]}"] * (end - start)
            labels[start] = f"B-{parts[1]}" if parts[0] in "BUS" else labels[start]
    return labels


def _ordered(source: Source, spans: list[FileSpan], length: int, line: int) -> list[FileSpan]:
    """The spans from left to right, each once, with none overlapping."""
    for _, start, end, *_ in spans:
        if not 0 <= start < end <= length:
            raise source.error(
                f"the span {start}-{abs(end)} is empty, or not within 0-{length}", line
            )
    spans = list({span[:3]: span for span in spans}.values())
    kept = {kind.casefold() for kind in source.spec.keep_types or ()}
    taken, ordered = dict[int, FileSpan](), []
    # The types to keep go first, so that a span which is read as outside displaces none of them.
    for span in sorted(spans, key=lambda it: (it.kind.casefold() not in kept, it.start - it.end)):
        places = range(span.start, span.end)
        if (other := next((taken[at] for at in places if at in taken), None)) is None:
            taken |= dict.fromkeys(places, span)
            ordered.append(span)
        elif kept and span.kind.casefold() not in kept:
            continue
        elif source.options.overlaps == "longest":
            source.notes["span(s) left out, which a longer one overlaps"] += 1
        else:
            cause = (
                f"the {span.kind} at {span.start}-{span.end} overlaps the {other.kind} at "
                f"{other.start}-{other.end}, and a token can have one label; "
                "`--overlaps longest` or --keep-types chooses"
            )
            raise source.error(" ".join(cause.split()), line)
    return sorted(ordered, key=lambda span: span.start)
