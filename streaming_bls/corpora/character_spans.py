"""Turning a file's spans, over its texts or its tokens, into labels of the tokens."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from operator import itemgetter
from unicodedata import normalize

import regex

from streaming_bls.corpora.document import Source, quoted
from streaming_bls.corpora.offset_units import MarkedText, cuts_word, in_code_points
from streaming_bls.corpora.schemes import typed_prefix
from streaming_bls.corpora.span_shapes import FileSpan
from streaming_bls.events.example import Example, Written
from streaming_bls.scores.spans import TypedSpan, labels_of, spans_of
from streaming_bls.text.cutting import cut_at

_MARKS = regex.compile(r"[\p{M}\u1160-\u11ff]+")  # They belong to the character before them.


def label_tokens(source: Source, spans: list[FileSpan], length: int, line: int) -> list[str]:
    return _labels([span[:3] for span in _ordered(source, spans, length, line)], length)


def label_texts(source: Source, texts: Sequence[MarkedText], examples: Sequence[Example]) -> None:
    """Label each text's example. A span that ends inside a token cuts it, unless the file gave the
    token, and then takes it all."""
    placed = [
        _ordered(source, spans, len(marked.text), marked.line)
        for marked, spans in zip(texts, in_code_points(source, texts), strict=True)
    ]
    _require_fit(source, texts, placed)
    widened = []
    for marked, spans, example in zip(texts, placed, examples, strict=True):
        edges = [_trimmed(marked, span) for span in spans]
        if not example.input.columns and (cut := cut_at(example.input, [*filter(None, edges)])):
            example.written = Written(marked.text, split=example.input, origins=cut.origins)
            example.input = cut.input
        starts, ends = ([pair[side] for pair in example.input.offsets or ()] for side in (0, 1))
        typed: list[TypedSpan] = []
        for span, edge in zip(spans, edges, strict=True):
            if edge is None:
                raise source.error(f"the span {span.start}-{span.end} holds no token", marked.line)
            first, last = bisect_right(ends, edge[0]), bisect_left(starts, edge[1])
            widened += [marked.line] * (starts[first] < edge[0] or ends[last - 1] > edge[1])
            first = max(first, typed[-1][2] if typed else 0)
            if first < last:
                typed.append((span.kind, first, last))
        example.labels = _labels(typed, len(starts))
    if widened:
        note = f"span(s) cut a token and were widened, first on line {widened[0]}"
        source.notes[note] = len(widened)


def as_split(example: Example) -> Example:
    """An example over the tokens that a model makes by itself, which its spans must not betray."""
    written, labels = example.written, example.labels
    if written is None or written.split is None or labels is None:
        return example
    widened: list[TypedSpan] = []
    for kind, start, end in spans_of(labels):
        first = max(written.origins[start], widened[-1][2] if widened else 0)
        if first <= written.origins[end - 1]:
            widened.append((kind, first, written.origins[end - 1] + 1))
    own = labels_of(widened, len(written.split.tokens))
    return Example(written.split, own, written=Written(written.text), exact=example)


def _trimmed(marked: MarkedText, span: FileSpan) -> tuple[int, int] | None:
    """Without what lies between tokens at its ends, and with the accents of its last letter."""
    offsets, (start, end) = marked.offsets, (_past_marks(marked.text, at) for at in span[1:3])
    first, after = bisect_right(offsets, start, key=itemgetter(1)), bisect_left(offsets, (end,))
    if first >= after or start == end:
        return None
    return max(start, offsets[first][0]), min(end, offsets[after - 1][1])


def _past_marks(text: str, at: int) -> int:
    marks = _MARKS.match(text, at)
    return marks.end() if marks and at else at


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
