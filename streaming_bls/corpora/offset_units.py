"""What the offsets of a file's spans count, told from how well each reading fits the tokens."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple
from unicodedata import is_normalized, normalize

import regex

from streaming_bls.corpora.document import Source, quoted
from streaming_bls.corpora.span_shapes import FileSpan

Offsets = list[tuple[int, int]]
_CHARACTER = regex.compile(".", regex.DOTALL)
_CHARACTER_OR_CRLF = regex.compile(r"\r\n|.", regex.DOTALL)
_COMPOSABLE = regex.compile(r".[\p{M}\u1160-\u11ff]*", regex.DOTALL)
# Scripts that write particles, or all words, with no space. A span rightly ends anywhere in them.
_UNSPACED = r"\p{Hangul}\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_INSIDE_A_WORD = regex.compile(rf"(?<=[^\W{_UNSPACED}])[^\W{_UNSPACED}]")


class MarkedText(NamedTuple):
    line: int
    text: str
    offsets: Offsets  # Of its tokens.
    spans: list[FileSpan]
    unit: str | None  # What the file says that offsets count.
    has_tokens: bool  # Whether the file gave the tokens, so that spans might count those.


class _Unit(NamedTuple):
    differs: Callable[[str], bool]  # Whether a text's offsets are other than in code points.
    piece: regex.Pattern[str]
    length: Callable[[str], int]


def _has_astral(text: str) -> bool:
    return max(text, default="") > "\uffff"


def _utf16_length(piece: str) -> int:
    return 1 + (piece > "\uffff")


_UNITS = {
    "utf16": _Unit(_has_astral, _CHARACTER, _utf16_length),
    "crlf": _Unit(lambda text: "\r\n" in text, _CHARACTER_OR_CRLF, lambda piece: 1),
    "utf16-crlf": _Unit(
        lambda text: "\r\n" in text or _has_astral(text), _CHARACTER_OR_CRLF, _utf16_length
    ),
    "composed": _Unit(
        lambda text: not is_normalized("NFC", text),
        _COMPOSABLE,
        lambda piece: len(normalize("NFC", piece)),
    ),
    "utf8": _Unit(lambda text: not text.isascii(), _CHARACTER, lambda piece: len(piece.encode())),
    # The text had CRLF when it was annotated, and has LF now.
    "lost-crlf": _Unit(lambda text: "\n" in text, _CHARACTER, lambda piece: 1 + (piece == "\n")),
}
# Browsers count in these, so they are as likely as code points. The others must fit better.
_LIKELY = ("codepoint", "utf16", "crlf", "utf16-crlf")
_HANDICAP = 2.5  # More than one edge of one span, which can fit by chance.
_MISFIT = -3  # The score of a span that a reading puts outside its text.


def cuts_word(text: str, at: int) -> bool:
    return _INSIDE_A_WORD.match(text, at) is not None


def in_code_points(source: Source, texts: Sequence[MarkedText]) -> list[list[FileSpan]]:
    """The spans of each text, under the unit that fits the whole file best."""
    readings = [_readings(each, each.unit or source.options.offset_unit) for each in texts]
    totals: Counter[str] = Counter()
    names = ("codepoint", *_UNITS, "token")
    for text, found in zip(texts, readings, strict=True):
        if len(found) > 1:
            for name in names:
                totals[name] += _fit(text, found.get(name, found["codepoint"]))
    best = max(names, key=lambda name: totals[name] - _HANDICAP * (name not in _LIKELY))
    if best != "codepoint":
        source.notes[f"text(s) with offsets in the unit {best}"] = sum(
            best in it for it in readings
        )
    chosen = []
    for text, found in zip(texts, readings, strict=True):
        spans = found.get(best, found["codepoint"])
        # Files from several tools get joined, so a text may count otherwise than the rest.
        rivals = {name: found[name] for name in (*_LIKELY, "composed") if name in found}
        spans = max([spans, *rivals.values()], key=lambda reading: _fit(text, reading))
        tied = {name: it for name, it in rivals.items() if totals[name] == totals[best]}
        _require_one_reading(source, text, spans, tied)
        chosen.append(spans)
    return chosen


def _readings(text: MarkedText, unit: str | None) -> dict[str, list[FileSpan]]:
    """The spans under each unit that matters here. A stated unit is the only reading."""
    found = {"codepoint": text.spans}
    if not text.spans:
        return found
    for name, counted in _UNITS.items():
        if unit in (None, name) and counted.differs(text.text):
            places, at = [], 0
            for piece in counted.piece.findall(text.text):
                places += [at] * counted.length(piece)
                at += len(piece)
            found[name] = _moved(text.spans, [*places, at], [*places, at])
    if unit == "token" or (unit is None and text.has_tokens) or text.spans[0].in_tokens:
        starts, ends = zip(*text.offsets, strict=True) if text.offsets else ((), ())
        found["token"] = _moved(text.spans, starts, [0, *ends])
    unit = "token" if text.spans[0].in_tokens else unit
    return found if unit is None else {"codepoint": found.get(unit, text.spans)}


def _moved(spans: list[FileSpan], starts: Sequence[int], ends: Sequence[int]) -> list[FileSpan]:
    """A span that the unit cannot place gets a negative end, which no text holds."""
    return [
        span._replace(start=starts[span.start], end=ends[span.end])
        if 0 <= span.start < span.end < len(ends)
        else span._replace(end=-abs(span.end))
        for span in spans
    ]


def _fit(text: MarkedText, spans: list[FileSpan]) -> int:
    starts, ends = ({pair[side] for pair in text.offsets} for side in (0, 1))
    edges, score = starts | ends, 0
    for span in spans:
        covered = text.text[span.start : span.end]
        if not 0 <= span.start < span.end <= len(text.text):
            score += _MISFIT
            continue
        score += 2 * (span.start in edges) + 2 * (span.end in edges) - (covered != covered.strip())
        score += 3 * (covered == span.quote)
    return score


def _require_one_reading(
    source: Source, text: MarkedText, spans: list[FileSpan], tied: dict[str, list[FileSpan]]
) -> None:
    def covered(reading: list[FileSpan]) -> list[str]:
        return [text.text[span.start : span.end].strip() for span in reading]

    shown: dict[str, str] = {}
    for name, reading in tied.items():
        if name in _LIKELY and _fit(text, reading) == _fit(text, spans):
            shown.setdefault(repr(covered(reading)), name)
    if len(shown) > 1:
        readings = {f"--offset-unit {name}": quoted(seen)[1:-1] for seen, name in shown.items()}
        raise source.ambiguity("the offsets fit the text in two ways", readings, text.line)
