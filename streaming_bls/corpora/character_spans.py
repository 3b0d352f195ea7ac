"""Turning a file's spans, over its texts or its tokens, into labels of the tokens."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from unicodedata import normalize

from streaming_bls.corpora.document import Source, quoted
from streaming_bls.corpora.offset_units import MarkedText, in_code_points
from streaming_bls.corpora.schemes import typed_prefix
from streaming_bls.corpora.span_shapes import Span
from streaming_bls.scores.spans import TypedSpan, labels_of


def label_tokens(source: Source, spans: list[Span], length: int, line: int) -> list[str]:
    return _labels([span[:3] for span in _ordered(source, spans, length, line)], length)


def label_texts(source: Source, texts: Sequence[MarkedText]) -> list[list[str]]:
    """A span that ends inside a token takes all of it, since a model labels whole tokens."""
    labels, cut = [], list[int]()
    count = one_short = shifted = 0
    for marked, spans in zip(texts, in_code_points(source, texts), strict=True):
        line, text, offsets = marked[:3]
        starts, ends = [start for start, _ in offsets], [end for _, end in offsets]
        typed: list[TypedSpan] = []
        for kind, start, end, quote, _ in _ordered(source, spans, len(text), line):
            if quote is not None and _squeezed(quote) != _squeezed(text[start:end]):
                cause = f"the span {start}-{end} is {quoted(text[start:end])}, not {quoted(quote)}"
                raise source.error(cause, line)
            first, last = bisect_right(ends, start), bisect_left(starts, end)
            if first >= last:
                raise source.error(f"the span {start}-{end} holds no token", line)
            count += 1
            if starts[first] < start or ends[last - 1] > end:
                cut.append(line)
                one_short += ends[last - 1] == end + 1 and starts[first] >= start
                shifted += quote is None and starts[first] < start and text[start - 1].isalnum()
            first = max(first, typed[-1][2] if typed else 0)
            if first < last:
                typed.append((kind, first, last))
        labels.append(_labels(typed, len(offsets)))
    if one_short > 0.8 * count:
        cause = "spans stop one character before their words do; `end` must be exclusive"
        raise source.error(cause, cut[0])
    if shifted > max(1, 0.3 * count) and source.options.offset_unit is None:
        cause = (
            f"{shifted} of {count} spans start inside a word, so the offsets seem to belong to "
            "another text; `--offset-unit codepoint` takes them as they are"
        )
        raise source.error(cause, cut[0])
    if cut:
        source.notes[f"span(s) cut a token and were widened, first on line {cut[0]}"] = len(cut)
    return labels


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


def _ordered(source: Source, spans: list[Span], length: int, line: int) -> list[Span]:
    """The spans from left to right, each once, with none overlapping."""
    for _, start, end, *_ in spans:
        if not 0 <= start < end <= length:
            raise source.error(
                f"the span {start}-{abs(end)} is empty, or not within 0-{length}", line
            )
    spans = list({span[:3]: span for span in spans}.values())
    kept = {kind.casefold() for kind in source.spec.keep_types or ()}
    taken, ordered = dict[int, Span](), []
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
