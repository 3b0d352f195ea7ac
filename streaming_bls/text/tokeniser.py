"""A model's tokeniser: under version 1 the rules, and under 2 what it learned beside them too."""

from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate
from typing import Any, Literal
from unicodedata import is_normalized, normalize

import msgspec
import numpy as np
import regex
from numpy.typing import NDArray

from streaming_bls.events.decision import Input
from streaming_bls.features.tokeniser import in_utf16, token_offsets
from streaming_bls.text import boundaries
from streaming_bls.text.sentence_rules import after_breaks, after_punctuation
from streaming_bls.text.spelling import Spelling

# The names of a model's constants. A table is kept as its `.rows` in use and their `.values`.
CONVENTIONS, TOKENS, LEXICON, SENTENCES = (
    f"tokeniser.{name}" for name in ("conventions", "tokens", "lexicon", "sentences")
)
Constants = Mapping[str, NDArray[Any]]
Offsets = list[tuple[int, int]]
_COMPOSABLE = regex.compile(r".[\p{M}\u1160-\u11ff]*", regex.DOTALL)


class Conventions(msgspec.Struct, frozen=True):
    spelling: Spelling = Spelling()
    opened: int = 0  # `AT_SPACES`, as for Vietnamese words, and `IN_ANY_WORD`, as for Arabic.


class Tokeniser:
    """With no constants, as in a blank model, version 2 splits by its rules.

    >>> given = Tokeniser(2).split("Don't go. Stay!")
    >>> given.tokens, given.sentences
    (['Do', "n't", 'go', '.', 'Stay', '!'], [4])
    """

    def __init__(self, version: int, constants: Constants | None = None) -> None:
        self.version, self._constants = version, constants or {}

    def split(self, text: str, unit: Literal["codepoint", "utf16"] | None = None) -> Input:
        if self.version == 1:
            offsets = token_offsets(text)
            given = Input([text[start:end] for start, end in offsets], offsets=offsets)
        else:
            given = self._split(text)
        if unit == "utf16":
            given.offsets = in_utf16(text, given.offsets or [])
        return given

    def _split(self, text: str) -> Input:
        composed, places = composed_with_places(text)
        offsets = token_offsets(composed)
        split = boundaries.new_text(composed, offsets)
        if (weights := self._token_weights) is not None:
            found = boundaries.split_tokens(
                *split, weights, self._lexicon, self._conventions.opened
            )
            if len(found):
                split = boundaries.Text(split.codes, split.characters, found)
                offsets = list(zip(*found.T.tolist(), strict=True))
        tokens = [composed[start:end] for start, end in offsets]
        starts = after_punctuation(tokens, offsets)
        if (weights := self._sentence_weights) is not None:
            ruled = np.zeros(len(tokens), np.bool_)
            for first in starts:
                ruled[first] = True
            starts = boundaries.split_sentences(*split, weights, ruled).tolist()
        if not composed.isprintable():
            starts = sorted({*starts, *after_breaks(composed, offsets)})
        given = Input(tokens, offsets=offsets, sentences=starts)
        changes = self._conventions.spelling.changes(composed, tokens, offsets)
        if places is not None:
            given.offsets = [(places[start], places[end]) for start, end in offsets]
            given.tokens = [text[start:end] for start, end in given.offsets]
        if changes:
            given.typed = {at: given.tokens[at] for at in changes}
            for at, token in changes.items():
                given.tokens[at] = token
        return given

    @cached_property
    def _conventions(self) -> Conventions:
        stored = self._constants.get(CONVENTIONS)
        return msgspec.json.decode(b"{}" if stored is None else stored.tobytes(), type=Conventions)

    @cached_property
    def _token_weights(self) -> NDArray[np.float32] | None:
        return self._table(TOKENS)

    @cached_property
    def _sentence_weights(self) -> NDArray[np.float32] | None:
        return self._table(SENTENCES)

    @cached_property
    def _lexicon(self) -> NDArray[np.uint8]:
        table = self._table(LEXICON)
        return np.zeros(1 << boundaries.BITS, np.uint8) if table is None else table

    def _table(self, name: str) -> NDArray[Any] | None:
        if (values := self._constants.get(f"{name}.values")) is None:
            return None
        table = np.zeros(1 << boundaries.BITS, values.dtype)
        table[self._constants[f"{name}.rows"]] = values
        return table


def composed_with_places(text: str) -> tuple[str, list[int] | None]:
    """The text in NFC and, if that changes it, the old place of each new one."""
    if text.isascii() or is_normalized("NFC", text):
        return text, None
    pieces = _COMPOSABLE.findall(text)
    composed = [normalize("NFC", piece) for piece in pieces]
    starts = accumulate(map(len, pieces), initial=0)
    places = [
        start + at
        for start, piece in zip(starts, composed, strict=False)
        for at in range(len(piece))
    ]
    return "".join(composed), [*places, len(text)]
