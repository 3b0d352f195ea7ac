"""A model's tokeniser: rules, and what it learned beside them.

Version 1 has the rules for tokens alone. Version 2 adds sentences and what is learned. Version 3
reads the `plain` text, and can learn that a sentence goes on over a line break.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import groupby, pairwise
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from streaming_bls.events.decision import Input
from streaming_bls.features.tokeniser import in_utf16, tokenise
from streaming_bls.text import boundaries
from streaming_bls.text.plain import Offsets, composed, plain, plain_token
from streaming_bls.text.scanning import NO_WEIGHTS, Scanned, scan, sentence_starts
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
        return self.split_all([text])[0]

    def split_all(self, texts: Sequence[str]) -> list[Input]:
        """Offsets count code points. This is several times quicker than a text at a time."""
        if self.version == 1:
            split = zip(texts, map(tokenise, texts), strict=True)
            return [Input(tokens, [], offsets, text=text) for text, (tokens, offsets) in split]
        reads = [*map(plain if self.version > 2 else composed, texts)]
        weights = NO_WEIGHTS if self._token_weights is None else self._token_weights
        scanned, lines, marks = scan(
            [read.text for read in reads],
            self.version,
            weights,
            self._lexicon,
            self._conventions.opened,
        )
        words, offsets, firsts = lines.split("\n"), scanned.offsets(), scanned.firsts.tolist()
        inputs = [
            Input(words[first:end], [], offsets[first:end], None, None, [], text=text)
            for text, (first, end) in zip(texts, pairwise(firsts), strict=True)
        ]
        self._end_sentences(inputs, scanned, firsts, marks)
        for given, read in zip(inputs, reads, strict=True):
            if not read.text.isprintable():
                breaks = self._breaks(read.text, given.offsets or [])
                given.sentences = sorted({*(given.sentences or ()), *breaks})
        spelling = self._conventions.spelling
        for number, places in _by_text(spelling.places_in(words), firsts):
            given = inputs[number]
            changes = spelling.changes(
                reads[number].text, given.tokens, given.offsets or [], places
            )
            given.typed = {at: given.tokens[at] for at in changes} or None
            for at, token in changes.items():
                given.tokens[at] = token
        for given, read, text in zip(inputs, reads, texts, strict=True):
            if read.text != text:
                tokens, given.offsets = given.tokens, read.as_typed(given.offsets or ())
                given.tokens, given.typed = [text[start:end] for start, end in given.offsets], None
                _respell(given, tokens)
        return inputs

    def respell(self, given: Input) -> None:
        """Have the model read tokens that came ready as it would read them in a text."""
        if self.version > 2 and given.text is None and not "".join(given.tokens).isascii():
            _respell(given, [*map(plain_token, given.tokens)])

    def _end_sentences(
        self, inputs: list[Input], scanned: Scanned, firsts: list[int], marks: list[int]
    ) -> None:
        """`marks` are the tokens, counted through all the texts, that might end a sentence."""
        ruled = np.zeros(firsts[-1], np.bool_)
        for text, places in _by_text(marks, firsts):
            given, first = inputs[text], firsts[text]
            given.sentences = after_punctuation(given.tokens, given.offsets or [], places)
            for start in given.sentences:
                ruled[first + start] = True
        if (weights := self._sentence_weights) is not None:
            learned: list[list[int]] = [[] for _ in inputs]
            for text, start in sentence_starts(*scanned, weights, ruled).tolist():
                learned[text].append(start)
            for given, starts in zip(inputs, learned, strict=True):
                given.sentences = starts

    def _breaks(self, text: str, offsets: Offsets) -> set[int]:
        breaks = set(after_breaks(text, offsets))
        if (weights := self._break_weights) is not None:
            split, ruled = boundaries.new_text(text, offsets), flags([*breaks], offsets)
            asked, _ = boundaries.end_features(split, ruled)
            kept = boundaries.split_sentences(*split, weights, ruled)
            breaks -= set(np.setdiff1d(asked, kept).tolist())
        return breaks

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


class SplitAhead(Tokeniser):
    """Stands in for a tokeniser while the requests of one batch are read."""

    def __init__(self, tokeniser: Tokeniser, texts: Sequence[str]) -> None:
        super().__init__(tokeniser.version)
        self._tokeniser = tokeniser
        self._ready = dict(zip(texts, tokeniser.split_all(texts), strict=True))

    def split_code_points(self, text: str) -> Input:
        return self._ready.pop(text, None) or self._tokeniser.split_code_points(text)


def flags(firsts: list[int], tokens: list[Any]) -> boundaries.Flags:
    """For each token, whether it is among `firsts`."""
    found = np.zeros(len(tokens), np.bool_)
    for first in firsts:
        found[first] = True
    return found


def _by_text(tokens: Iterable[int], firsts: list[int]) -> Iterator[tuple[int, list[int]]]:
    """Each text that has some of the tokens, which count through all texts, with its own."""
    for after, own in groupby(tokens, partial(bisect_right, firsts)):
        yield after - 1, [token - firsts[after - 1] for token in own]


def _respell(given: Input, read: list[str]) -> None:
    typed = {at: token for at, token in enumerate(given.tokens) if token != read[at]}
    if typed:
        given.tokens, given.typed = read, typed
