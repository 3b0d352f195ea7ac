"""Writing tokens as people would have typed them, for a corpus that has no raw text."""

from collections import Counter
from collections.abc import Sequence

import regex

from streaming_bls.features.tokeniser import UNSPACED

_TYPED = {
    **{"``": '"', "''": '"', "`": "'", "-LRB-": "(", "-RRB-": ")"},
    **{"-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"},
}
_TO_THE_LEFT = regex.compile(
    r"[\p{Terminal_Punctuation}…%\p{Pe}”’»]+|''|-R[RSC]B-|(?i:n['’]?t|['’](?:s|m|d|ll|re|ve))"
)
_TO_THE_RIGHT = regex.compile(r"[\p{Ps}\p{Sc}“‘«¿¡@#`]|``|-L[RSC]B-|\p{L}{1,6}['’]")
_CLITIC = regex.compile("(?i:s|t|m|d|ll|re|ve)")
_UNSPACED = regex.compile(rf"{UNSPACED}|[\u3000-\u303f\uff00-\uff65]")
_LINKS = "-/"


def split_links(counts: Counter[str]) -> set[str]:
    """Of the hyphen and the slash, those at which a corpus cuts its words."""
    return {
        link
        for link in _LINKS
        if counts[link]
        > 3 * sum(n for it, n in counts.items() if link in it[1:-1] and it[-1].isalpha())
    }


def detokenise(tokens: Sequence[str], links: set[str]) -> tuple[str, list[tuple[int, int]]]:
    """A text, and each token's place in it.

    >>> detokenise(["``", "Do", "n't", "go", ",", "''", "I", "said"], set())[0]
    '"Don\\'t go," I said'
    """
    pieces, offsets, end = [], [], 0
    holds, in_quotes = True, False  # Whether the last token holds on to the next.
    by_character = all(len(token) == 1 for token in tokens) and _UNSPACED.search("".join(tokens))
    for at, token in enumerate(tokens):
        following = tokens[at + 1] if at + 1 < len(tokens) else ""
        left = right = False
        if token == '"':
            in_quotes = not in_quotes
            left, right = not in_quotes, in_quotes
        elif token in links or (token in ("'", "’") and _CLITIC.fullmatch(following)):
            left = right = at > 0 and tokens[at - 1].isalnum() and following.isalnum()
        else:
            left = bool(_TO_THE_LEFT.fullmatch(token) or _UNSPACED.match(token))
            right = bool(_TO_THE_RIGHT.fullmatch(token) or _UNSPACED.search(token[-2:]))
        space = "" if holds or left or by_character else " "
        typed = _TYPED.get(token, token)
        pieces += [space, typed]
        offsets.append((end + len(space), end := end + len(space) + len(typed)))
        holds = right
    return "".join(pieces), offsets
