"""Finding a corpus's tokens in the text that they came from, where some were respelled."""

import re
from collections.abc import Sequence

_QUOTE = "``|''|[\"“”„«»]"
# What a treebank's token may have been in the text.
_WRITTEN_AS = {
    **dict.fromkeys(("``", "''", '"'), _QUOTE),
    **dict.fromkeys(("`", "'"), "['`‘’]"),
    **dict(zip(("-LRB-", "-LSB-", "-LCB-"), (r"\(", r"\[", r"\{"), strict=True)),
    **dict(zip(("-RRB-", "-RSB-", "-RCB-"), (r"\)", r"\]", r"\}"), strict=True)),
    "--": "[-–—]+",
    "...": r"…|\. ?\. ?\.",
}
_SPACE = re.compile(r"[\s\u200b\ufeff]*")


def find_tokens(text: str, tokens: Sequence[str]) -> list[tuple[int, int]] | None:
    """Where each token stands, or None if they are not this text's tokens.

    >>> find_tokens('Say "hi"', ["Say", "``", "hi", "''"])
    [(0, 3), (4, 5), (5, 7), (7, 8)]
    """
    offsets, end = [], 0
    for token in tokens:
        start = end if text.startswith(token, end) else _skip_space(text, end)
        if text.startswith(token, start):
            end = start + len(token)
        elif match := re.compile(_pattern(token), re.IGNORECASE).match(text, start):
            end = match.end()
        elif (start := text.find(token, end)) >= 0:  # The tokeniser left something out.
            end = start + len(token)
        else:
            return None
        offsets.append((start, end))
    return offsets


def _skip_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at


def _pattern(token: str) -> str:
    plain = token.removeprefix("##").replace("\\/", "/") or token
    return _WRITTEN_AS.get(token) or re.escape(plain).replace("'", "['’]")
