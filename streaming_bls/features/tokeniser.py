"""The rules that split raw text into tokens much as the Universal Dependencies treebanks do.

Every version of a model's tokeniser starts from them, so a change to any rule needs a new version.
"""

from functools import cache
from itertools import accumulate
from typing import Literal

import regex

# Written without spaces, so each character is a token: a span can then start and end anywhere.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\p{Yi}\p{Line_Break=Complex_Context}ー]"
_START = rf"[[\p{{L}}\p{{N}}]--{UNSPACED}]"
_INVISIBLE = r"[\s\p{Cc}\p{Cf}]"
# Soft hyphens and joiners sit inside words; a zero-width space ends one.
_LETTER = rf"(?:[{_START}\p{{M}}]|[\xad\u200c\u200d\u2060](?={_START}))"
_END = rf"(?!{_LETTER})"
_APOSTROPHE = "['’]"
_ENGLISH_CLITIC = rf"(?i:n{_APOSTROPHE}t|{_APOSTROPHE}(?:s|m|d|ll|re|ve)){_END}"
_ELIDED = (
    "[cdjlmnst]|qu|jusqu|lorsqu|puisqu|quoiqu|un|all|dall|dell|nell|sull|quell|quest|anch|dov|com"
)
ABBREVIATION = "Mrs?|Ms|Dr|Prof|St|Jr|Sr|Inc|Corp|Ltd|Co|Mt|Gen|Gov|Sen|Rep|Mme|Mlle|vs|etc"
_URL_PART = r"""[^\s\p{Cc}<>"“”«»()\[\]\u3000-\u303f\uff00-\uff65]"""

# A URL keeps its balanced brackets, and leaves the sentence its punctuation.
_URL = r"(?i:https?://|ftp://|www\.)(?:{0}|\({0}{{0,200}}\))+(?<![.,;:!?'’])"
URL = _URL.format(rf"[{_URL_PART}--{UNSPACED}--\p{{Hangul}}]")
E_MAIL = r"[A-Za-z0-9][A-Za-z0-9._%+-]{0,63}+@[A-Za-z0-9-]{1,63}+(?:\.[A-Za-z0-9-]{1,63}){1,8}"

# Every repeat that can fail is bounded, so time stays linear in the length of any text.
_RULES = (
    E_MAIL,
    rf"(?<!{_LETTER})[@#](?={_START}|_)(?:{_LETTER}|_)+",
    rf"(?<!\d)(?:[:;=][-'^]?(?:(?&mouth)|[DPpO/|*]{_END})|<3+{_END}|\^_*\^|-_+-)",
    rf"(?:\p{{Lu}}\p{{M}}*+\.){{2,8}}|(?:e\.g|i\.e|a\.m|p\.m|{ABBREVIATION})\.(?!\.)",
    r"\d+(?:[.,:/٫٬]\d+)+",
    rf"(?<={_LETTER}){_ENGLISH_CLITIC}",
    rf"(?!{_START}{{1,6}}{_ENGLISH_CLITIC})(?i:{_ELIDED}){_APOSTROPHE}(?=\p{{L}})",
    rf"(?i:can(?=not{_END})|(?:gon|wan)(?=na{_END})|got(?=ta{_END}))",
    # A word, with apostrophes and the like inside it, up to any clitic.
    rf"(?={_START})(?!\d\ufe0f?\u20e3){_LETTER}"
    rf"(?:(?!{_ENGLISH_CLITIC})(?:{_LETTER}|['’_·׳״](?={_START})|(?<=\p{{Lu}})&(?=\p{{Lu}})))*",
    r"[.!?]{2,}|-{2,}|\*{2,}|={2,}|_{2,}|``|''",
    r"\p{Regional_Indicator}{1,2}",  # A flag. \X would count back through all those before it.
    # Anything else that can be seen: one character, with its accents or as a whole emoji.
    rf"(?!{_INVISIBLE})\X",
)
# Most tokens are plain words, commas or ideographs, and need none of the rules.
_PLAIN = (
    r"(?!(?i:cannot|gonna|wanna|gotta)[ ,])[A-Za-z]++(?=[ ,])|[,.](?= |\Z)"
    r"|[\u4e00-\u9fff，。、](?=[\u4e00-\u9fff，。、]|\Z)"
)


@cache
def _token(version: int) -> regex.Pattern[str]:
    """Before version 3 a URL ran on into unspaced text, and `:(555)` began with an emoticon."""
    url = URL if version > 2 else _URL.format(_URL_PART)
    mouth = r"[()]++(?![\w+])|\)+" if version > 2 else "[()]+"
    rules = "|".join((_PLAIN, url, *_RULES)).replace("(?&mouth)", mouth)
    return regex.compile(rf"(?=\S)(?:{rules})", regex.VERSION1)


def tokenise(
    text: str, offset_unit: Literal["codepoint", "utf16"] | None = "codepoint"
) -> tuple[list[str], list[tuple[int, int]]]:
    """The tokens of `text`, unaltered, and where each starts and ends in it.

    >>> tokenise("Don't go.")
    (['Do', "n't", 'go', '.'], [(0, 2), (2, 5), (6, 8), (8, 9)])
    """
    offsets = token_offsets(text, 1)
    tokens = [text[start:end] for start, end in offsets]
    return tokens, in_utf16(text, offsets) if offset_unit == "utf16" else offsets


def has_token(text: str) -> bool:
    return _token(1).search(text) is not None


def token_offsets(text: str, version: int) -> list[tuple[int, int]]:
    return [match.span() for match in _token(version).finditer(text)]


def in_utf16(text: str, offsets: list[tuple[int, int]]) -> list[tuple[int, int]]:
    if text.isascii() or max(text) <= "\uffff":
        return offsets
    units = list(accumulate((1 + (character > "\uffff") for character in text), initial=0))
    return [(units[start], units[end]) for start, end in offsets]
