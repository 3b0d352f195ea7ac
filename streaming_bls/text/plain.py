"""A text as it reads, without the typography that hides a word from a model or a rule."""

from collections.abc import Iterable
from typing import NamedTuple
from unicodedata import is_normalized, normalize

import regex

Offsets = list[tuple[int, int]]

_ALIKE = {
    **dict.fromkeys("\u2018\u2019\u02bc\u00b4\u2032\uff07", "'"),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2212\ufe63\uff0d", "-"),
    **dict.fromkeys("\xa0\u2002\u2003\u2007\u2009\u200a\u202f", " "),
}
_ODD = regex.compile(f"[{''.join(_ALIKE)}]")
# A joiner before a picture is part of an emoji.
_INVISIBLE = regex.compile(
    r"[\xad\u034f\u061c\u180e\u200b\u200c\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]"
    r"|\u200d(?!\p{Extended_Pictographic})"
)
_LIGATURE = regex.compile(r"[\u0132\u0133\ufb00-\ufb06]")
_COMPOSABLE = regex.compile(r".[\p{M}\u1160-\u11ff]*", regex.DOTALL)


class Plain(NamedTuple):
    text: str
    places: Offsets | None = None  # Where each character came from, if any has moved.

    def as_typed(self, spans: Iterable[tuple[int, int]]) -> Offsets:
        """Offsets into `text`, as offsets into the text that it came from."""
        if (places := self.places) is None:
            return [*spans]
        return [(places[start][0], places[end - 1][1]) for start, end in spans]


def composed(text: str) -> Plain:
    """The text in NFC, and no more."""
    if text.isascii() or is_normalized("NFC", text):
        return Plain(text)
    return _joined((piece.span(), piece[0]) for piece in _COMPOSABLE.finditer(text))


def plain(text: str) -> Plain:
    """In NFC, with one apostrophe, one hyphen, one space, no ligature and nothing invisible.

    >>> plain("O\u2019Ne\xadil \ufb01rst").text
    "O'Neil first"
    """
    if text.isascii():
        return Plain(text)
    text = _ODD.sub(lambda odd: _ALIKE[odd[0]], text)
    if not (_INVISIBLE.search(text) or _LIGATURE.search(text)):
        return composed(text)

    def read(piece: regex.Match[str]) -> str:
        shown = piece[0][1:] if _INVISIBLE.match(text, piece.start()) else piece[0]
        return normalize("NFKC", shown) if _LIGATURE.match(shown) else shown.replace("\u034f", "")

    return _joined((piece.span(), read(piece)) for piece in _COMPOSABLE.finditer(text))


def plain_token(token: str) -> str:
    """A token that is wholly invisible stays as it is."""
    return plain(token).text or token


def _joined(pieces: Iterable[tuple[tuple[int, int], str]]) -> Plain:
    texts, places = [], []
    for place, piece in pieces:
        texts.append(piece := normalize("NFC", piece))
        places += [place] * len(piece)
    return Plain("".join(texts), places)
