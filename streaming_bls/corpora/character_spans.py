"""Turning spans over a text into labels of its tokens."""

import logging
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple
from unicodedata import is_normalized, normalize

import msgspec
import regex

from streaming_bls.corpora.document import Source, quoted
from streaming_bls.scores.spans import TypedSpan, labels_of

_log = logging.getLogger(__name__)
_TYPE_KEYS = ("label", "type", "tag", "labels", "entity", "entity_group")
_COMPOSABLE = regex.compile(r".[\p{M}\u1160-\u11ff]*", regex.DOTALL)
_Offsets = list[tuple[int, int]]


class _Span(NamedTuple):
    kind: str
    start: int
    end: int
    text: str | None = None


class SpanAligner:
    """Labels the sentences of one file, and remembers the spans that cut a token."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._spans = 0
        self._widened: list[int] = []
        self._one_short = 0

    def over_tokens(self, given: list[Any], length: int, line: int) -> list[str]:
        spans = [self._span(item, line, "token_") for item in given]
        return labels_of([span[:3] for span in self._ordered(spans, length, line)], length)

    def over_text(
        self, given: list[Any], text: str, offsets: _Offsets, unit: Any, line: int
    ) -> list[str]:
        """A span that ends inside a token takes all of it, since a model labels whole tokens."""
        starts, ends = [start for start, _ in offsets], [end for _, end in offsets]
        edges = {*starts, *ends}
        spans = [self._span(item, line) for item in given]
        if not text.isascii():
            spans = _in_code_points(spans, text, edges, unit)
        typed: list[TypedSpan] = []
        for kind, start, end, quote in self._ordered(spans, len(text), line):
            if quote is not None and quote.strip() != text[start:end].strip():
                cause = f"the span {start}-{end} is {quoted(text[start:end])}, not {quoted(quote)}"
                raise self._source.error(cause, line)
            first, last = bisect_right(ends, start), bisect_left(starts, end)
            if first >= last:
                raise self._source.error(f"the span {start}-{end} holds no token", line)
            self._spans += 1
            if starts[first] < start or ends[last - 1] > end:
                self._widened.append(line)
                self._one_short += ends[last - 1] == end + 1
            first = max(first, typed[-1][2] if typed else 0)
            if first < last:
                typed.append((kind, first, last))
        return labels_of(typed, len(offsets))

    def finish(self) -> None:
        if not self._widened:
            return
        line = self._widened[0]
        if self._one_short > 0.8 * self._spans:
            cause = "spans stop one character before their words do; `end` must be exclusive"
            raise self._source.error(cause, line)
        cause = (
            f"{len(self._widened)} span(s) cut a token and were widened to it; this is the first"
        )
        _log.warning("%s", self._source.error(cause, line))

    def _span(self, item: Any, line: int, prefix: str = "") -> _Span:
        if isinstance(item, dict) and isinstance(item.get("value"), dict):  # Label Studio's.
            item = item["value"]
        if isinstance(item, dict):
            kind = next((item[key] for key in _TYPE_KEYS if key in item), None)
            start, end = (
                item.get(prefix + key, item.get(key, item.get(f"{key}_offset")))
                for key in ("start", "end")
            )
            quote = item.get("text") if isinstance(item.get("text"), str) else None
            item = [start, end, kind[0] if isinstance(kind, list) and kind else kind, quote]
        try:
            start, end, kind = msgspec.convert(item[:3], tuple[int, int, str], strict=False)
        except (msgspec.ValidationError, TypeError) as error:
            cause = "a span needs a whole `start` and `end`, and a `label`"
            raise self._source.error(cause, line) from error
        if not kind.strip():
            raise self._source.error(f"the span {start}-{end} has an empty label", line)
        quote = item[3] if item[3:] and isinstance(item[3], str) else None
        return _Span(kind.strip(), start, end, quote)

    def _ordered(self, spans: list[_Span], length: int, line: int) -> list[_Span]:
        ordered = sorted(dict.fromkeys(spans), key=lambda span: span[1:3])
        reached = 0
        for _, start, end, _ in ordered:
            if not 0 <= start < end <= length:
                cause = f"the span {start}-{end} is empty, or not within 0-{length}"
                raise self._source.error(cause, line)
            if start < reached:
                cause = f"the span {start}-{end} overlaps another, and a token can have one label"
                raise self._source.error(cause, line)
            reached = end
        return ordered


def _in_code_points(spans: list[_Span], text: str, edges: set[int], unit: Any) -> list[_Span]:
    """Offsets may count UTF-16 units, as JavaScript does, or the text before it was decomposed.

    Unless the file says which, take the reading that fits the tokens best.
    """

    def moved(pieces: Iterable[str], length: Callable[[str], int]) -> list[_Span]:
        places, at = [], 0
        for piece in pieces:
            places += [at] * length(piece)
            at += len(piece)
        places.append(at)
        if not all(0 <= span.start < span.end < len(places) for span in spans):
            return spans
        return [span._replace(start=places[span.start], end=places[span.end]) for span in spans]

    def fit(reading: list[_Span]) -> int:
        return sum(
            (start in edges)
            + (end in edges)
            + (text[start:end] == quote)
            - (text[start:end] != text[start:end].strip())
            for _, start, end, quote in reading
        )

    readings = {"codepoint": spans}
    if max(text) > "\uffff":
        readings["utf16"] = moved(text, lambda letter: 1 + (letter > "\uffff"))
    if not is_normalized("NFC", text):
        pieces = _COMPOSABLE.findall(text)
        readings["composed"] = moved(pieces, lambda piece: len(normalize("NFC", piece)))
    if unit in ("codepoint", "utf16"):
        return readings.get(unit, spans)
    return max(readings.values(), key=fit)
