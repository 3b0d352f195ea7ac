"""Which key of a file's objects holds the text, where names leave a doubt: the spans show it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from streaming_bls.corpora import header
from streaming_bls.corpora.document import Record, Source, quoted
from streaming_bls.corpora.offset_units import cuts_word
from streaming_bls.corpora.span_shapes import FileSpan, is_span, parse_span

_OFTEN_METADATA = ("source", "document", "raw")
_SAMPLE = 200
_WHOLE_WORDS = 3  # The fit of a span that lies in a text and cuts no word.


def text_keys(source: Source, records: Sequence[Record], named: list[str]) -> list[str]:
    """The keys of the text, the likeliest first, given those that have a text's name."""
    if named and header.plain(named[0]) == "text":
        return named
    fits: Counter[str] = Counter()
    count = 0
    for _, fields in records[:_SAMPLE]:
        for span in _spans_in(fields):
            count += 1
            fits.update({key: _fit(span, it) for key, it in fields.items() if isinstance(it, str)})
    best = max(fits.values(), default=0)
    fitting = [key for key, fit in fits.items() if fit == best > 0]
    if set(named).isdisjoint(fitting) and best > (_WHOLE_WORDS - 1) * count:
        named = fitting
    rivals = [key for key in named if key in fitting] or named
    rivals = [key for key in rivals if header.plain(key) not in _OFTEN_METADATA] or rivals
    for line, fields in records:
        texts = {key: fields[key] for key in rivals if isinstance(fields.get(key), str)}
        if len(set(texts.values())) > 1:
            readings = {f"--token-column {key}": quoted(text) for key, text in texts.items()}
            raise source.ambiguity("more than one key could be the text", readings, line)
    return rivals + [key for key in named if key not in rivals]


def _spans_in(fields: dict[str, Any]) -> Iterator[FileSpan]:
    for value in fields.values():
        if isinstance(value, list):
            yield from map(parse_span, filter(is_span, value))


def _fit(span: FileSpan, text: str) -> int:
    if not 0 <= span.start < span.end <= len(text):
        return 0
    if span.quote is not None:
        return _WHOLE_WORDS * (text[span.start : span.end] == span.quote)
    return _WHOLE_WORDS - cuts_word(text, span.start) - cuts_word(text, span.end)
