"""Where sentences begin in any language: after final punctuation, and where the layout breaks."""

from bisect import bisect_left
from collections.abc import Sequence

import regex

from streaming_bls.features.tokeniser import ABBREVIATION

Offsets = Sequence[tuple[int, int]]
CLOSERS = frozenset((*"\"'”’“»)]}」』）", "''"))
_TERMINAL = regex.compile(r"[\p{Sentence_Terminal}…]+")
_NO_END = regex.compile(rf"\p{{Lu}}\p{{M}}*|{ABBREVIATION}")
_LINE_BREAK = r"(?>\r\n|[\n\r\x0b\x85\u2028])"
_BREAKS = regex.compile(rf"(?:{_LINE_BREAK}|[\f\u2029])\s*")
_PARAGRAPH = regex.compile(rf"[\f\u2029]|{_LINE_BREAK}[^\n\r]*?{_LINE_BREAK}")
_BULLET = regex.compile(r"(?:[-*•‣◦]|\d{1,2}[.)]) ")
_NARROWEST_WRAP = 40
_FULL_LINE = 0.8


def is_terminal(token: str) -> bool:
    return _TERMINAL.fullmatch(token) is not None


def after_punctuation(
    tokens: Sequence[str], offsets: Offsets, marks: Sequence[int] = ()
) -> list[int]:
    """The tokens that follow a sentence's final punctuation, and what that closes.

    If any `marks` are given, no other token is looked at for such punctuation.

    >>> after_punctuation(["Go", ".", "Now"], [(0, 2), (2, 3), (4, 7)])
    [2]
    """
    starts: list[int] = []
    for last in marks or range(1, len(tokens) - 1):
        if (mark := tokens[last]).isalnum() or not is_terminal(mark):
            continue
        opened = starts[-1] if starts else 0
        if mark == "." and offsets[last - 1][1] == offsets[last][0]:
            numbers_an_item = tokens[last - 1].isdigit() and last == opened + 1
            if numbers_an_item or _NO_END.fullmatch(tokens[last - 1]):
                continue
        first = last + 1
        while first < len(tokens) and offsets[first - 1][1] == offsets[first][0]:
            # After a mark that needs no space, a straight quote may as well open the next sentence.
            if tokens[first] not in CLOSERS or (mark > "\u3000" and tokens[first] in '"“'):
                break
            first += 1
        if first == len(tokens) or is_terminal(tokens[first]):
            continue
        spaced = offsets[first - 1][1] < offsets[first][0] or mark > "\u3000"
        if spaced and not tokens[first][0].islower() and tokens[first] not in ",;:)]":
            starts.append(first)
    return starts


def after_breaks(text: str, offsets: Offsets) -> list[int]:
    """The tokens that open a paragraph, an item of a list, or a line after a short one.

    A line that is nearly as long as the text's longest was only wrapped, and its sentence goes on.
    """
    breaks = list(_BREAKS.finditer(text))
    line_starts = [0, *(match.end() for match in breaks)]
    line_ends = [*(match.start() for match in breaks), len(text)]
    lengths = [end - start for start, end in zip(line_starts, line_ends, strict=True)]
    full = _FULL_LINE * max(_NARROWEST_WRAP, *lengths)
    starts: list[int] = []
    for match, length in zip(breaks, lengths, strict=False):
        first = bisect_left(offsets, (match.end(), 0))
        if not 0 < first < len(offsets) or starts[-1:] == [first]:
            continue
        start, end = offsets[first]
        is_short = length + end - start < full and not text[start].islower()
        # Invisible characters may stand on a blank line, so the whole gap is searched.
        blank = _PARAGRAPH.search(text, offsets[first - 1][1], start)
        if blank or is_short or _BULLET.match(text, start):
            starts.append(first)
    return starts
