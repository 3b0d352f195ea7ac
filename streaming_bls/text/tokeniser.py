"""A model's tokeniser: rules, and what it learned beside them.

Version 1 has the rules for tokens alone. Version 2 adds sentences and what is learned. Version 3
reads the `plain` text, and can learn that a sentence goes on over a line break.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from streaming_bls.events.decision import Input
from streaming_bls.features.tokeniser import in_utf16, token_offsets
from streaming_bls.text import boundaries
from streaming_bls.text.plain import Offsets, composed, plain, plain_token
from streaming_bls.text.sentence_rules import after_breaks, after_punctuation
from streaming_bls.text.spelling import Spelling

NEWEST = 3
# The names of a model's constants. A table is kept as its `.rows` in use and their `.values`.
CONVENTIONS, TOKENS, LEXICON, SENTENCES, BREAKS = (
    f"tokeniser.{name}" for name in ("conventions", "tokens", "lexicon", "sentences", "breaks")
)
Constants = Mapping[str, NDArray[Any]]


class Conventions(msgspec.Struct, frozen=True):
    spelling: Spelling = Spelling()
    opened: int = 0  # `AT_SPACES`, as for Vietnamese words, and `IN_ANY_WORD`, as for Arabic.


class Tokeniser:
    """With no constants, as in a blank model, it splits by its rules.

    >>> given = Tokeniser(3).split("Don't go. Stay!")
    >>> given.tokens, given.sentences
    (['Do', "n't", 'go', '.', 'Stay', '!'], [4])
    """

    def __init__(self, version: int, constants: Constants | None = None) -> None:
        self.version, self._constants = version, constants or {}

    def split(self, text: str, unit: Literal["codepoint", "utf16"] | None = None) -> Input:
        given = self.split_code_points(text)
        if unit == "utf16":
            offsets = in_utf16(text, given.offsets or [])
            given.offsets, given.in_utf16 = offsets, offsets is not given.offsets
        return given

    def split_code_points(self, text: str) -> Input:
        if self.version == 1:
            offsets = token_offsets(text, 1)
            return Input([text[start:end] for start, end in offsets], offsets=offsets, text=text)
        read = plain(text) if self.version > 2 else composed(text)
        offsets = token_offsets(read.text, self.version)
        split = boundaries.new_text(read.text, offsets)
        if (weights := self._token_weights) is not None:
            found = boundaries.split_tokens(
                *split, weights, self._lexicon, self._conventions.opened
            )
            if len(found):
                split = boundaries.Text(split.codes, split.characters, found)
                offsets = list(zip(*found.T.tolist(), strict=True))
        tokens = [read.text[start:end] for start, end in offsets]
        starts = self._sentence_starts(read.text, tokens, offsets, split)
        given = Input(tokens, offsets=offsets, sentences=starts, text=text)
        changes = self._conventions.spelling.changes(read.text, tokens, offsets)
        if changes or read.text != text:
            given.offsets = read.as_typed(offsets)
            given.tokens = [text[start:end] for start, end in given.offsets]
            _respell(given, [changes.get(at, token) for at, token in enumerate(tokens)])
        return given

    def respell(self, given: Input) -> None:
        """Have the model read tokens that came ready as it would read them in a text."""
        if self.version > 2 and given.text is None and not "".join(given.tokens).isascii():
            _respell(given, [*map(plain_token, given.tokens)])

    def _sentence_starts(
        self, text: str, tokens: list[str], offsets: Offsets, split: boundaries.Text
    ) -> list[int]:
        starts = after_punctuation(tokens, offsets)
        if (weights := self._sentence_weights) is not None:
            starts = boundaries.split_sentences(*split, weights, flags(starts, tokens)).tolist()
        if text.isprintable():
            return starts
        breaks = set(after_breaks(text, offsets))
        if (weights := self._break_weights) is not None:
            ruled = flags([*breaks], tokens)
            asked, _ = boundaries.end_features(split, ruled)
            kept = boundaries.split_sentences(*split, weights, ruled)
            breaks -= set(np.setdiff1d(asked, kept).tolist())
        return sorted({*starts, *breaks})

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
    def _break_weights(self) -> NDArray[np.float32] | None:
        return self._table(BREAKS)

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


def flags(firsts: list[int], tokens: list[Any]) -> boundaries.Flags:
    """For each token, whether it is among `firsts`."""
    found = np.zeros(len(tokens), np.bool_)
    for first in firsts:
        found[first] = True
    return found


def _respell(given: Input, read: list[str]) -> None:
    typed = {at: token for at, token in enumerate(given.tokens) if token != read[at]}
    if typed:
        given.tokens, given.typed = read, typed
