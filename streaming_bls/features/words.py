"""Hashed attributes of each token (its form, affixes, shape and input columns), in any script."""

import unicodedata
from codecs import utf_32_le_encode
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from streaming_bls.compiled import inlined, kernel
from streaming_bls.events.decision import Input
from streaming_bls.features.hashing import MULTIPLIER

FORM, LOWER, SHAPE = range(3)
CONFIRMED, CROSSED = 3, 4  # Zero until the lexicon fills them in.
PREFIX, SUFFIX = 5, 8  # Of one character; longer ones follow each.
_PREFIXES, _SUFFIXES = 3, 5
FIRST_COLUMN = SUFFIX + _SUFFIXES  # Each input column gives its value, then its first character.
ATTRIBUTES = {
    "form": FORM,
    "lower": LOWER,
    "shape": SHAPE,
    "confirmed": CONFIRMED,
    "crossed": CROSSED,
    **{f"prefix{size + 1}": PREFIX + size for size in range(_PREFIXES)},
    **{f"suffix{size + 1}": SUFFIX + size for size in range(_SUFFIXES)},
}
_SEPARATOR = "\0"
MARK = 1  # The shape of a combining mark, which leaves its letter's shape alone.
CASELESS = 0x110000  # From here on, a shape is that of a script without case, or of a symbol.
SHAPE_LENGTH = 6
_BEFORE, _AFTER = 0x2545F491, 0x4F6CDD1D  # Every attribute of what lies outside a sentence.
_ONE = uint64(1)  # Unsigned indices spare numba a check for negative ones.

# For each code point, its folded form and its shape. Filled as characters are first seen.
_characters = np.zeros((0x110000, 2), np.uint32)


class Words(NamedTuple):
    """A batch of sentences, end to end: sentence s has the rows `starts[s]` to `starts[s + 1]`.

    Two more rows stand for whatever lies before and after a sentence; see `word_row`.
    """

    attributes: NDArray[np.uint32]
    starts: NDArray[np.int32]


def column_attribute(column: int, *, coarse: bool = False) -> int:
    return FIRST_COLUMN + 2 * column + coarse


def describe_words(inputs: Sequence[Input]) -> Words:
    """The attributes of inputs that all have tokens, and the same number of columns."""
    lists = [each.tokens for each in inputs]
    starts = [0, *accumulate(map(len, lists))]
    columns = len(inputs[0].columns) if inputs else 0
    for column in range(columns):
        lists += [each.columns[column] for each in inputs]
    attributes = np.empty((starts[-1] + 2, column_attribute(columns)), np.uint32)
    if not _describe(_code_points(lists), _characters, attributes):
        cleaned = [[string.replace(_SEPARATOR, "\ufffd") for string in each] for each in lists]
        _describe(_code_points(cleaned), _characters, attributes)
    return Words(attributes, np.array(starts, np.int32))


@inlined
def word_row(attributes: NDArray[np.uint32], first: int, end: int, token: int) -> int:
    """The row of `token`, which may lie outside the sentence that spans `first` to `end`."""
    if token < first:
        return len(attributes) - 2
    return token if token < end else len(attributes) - 1


@inlined
def word_slot(token: NDArray[np.uint32], rows: int) -> int:
    """The row of a token's word in a table of words."""
    return np.int64(token[LOWER]) * rows >> 32  # type: ignore[return-value]


def character_table(text: str) -> NDArray[np.uint32]:
    """The folded form and the shape of each code point, filled in for those of `text`."""
    for character in () if text.isascii() else set(text):
        if not _characters[ord(character), 1]:
            _classify(ord(character))
    return _characters


def _code_points(lists: list[list[str]]) -> NDArray[np.uint32]:
    """All the strings in NFC, each followed by a zero."""
    text = _SEPARATOR.join([*map(_SEPARATOR.join, lists), ""])
    is_ascii = text.isascii()
    text = text if is_ascii else unicodedata.normalize("NFC", text)
    codes = np.frombuffer(bytearray(utf_32_le_encode(text, "surrogatepass")[0]), np.uint32)
    if not is_ascii:
        foreign = codes[codes > 127]
        for code in set(foreign[_characters[foreign, 1] == 0].tolist()):
            _classify(code)
    return codes


def _classify(code: int) -> None:
    character = chr(code)
    category = unicodedata.category(character)
    folded, shape = ord(character.casefold()[0]), max(code, MARK + 1)
    if category == "Nd":
        folded, shape = ord("0"), ord("0")
    elif category[0] == "M":
        shape = MARK
    elif category in ("Lu", "Lt", "Ll"):
        shape = ord("x" if category == "Ll" else "X")
    elif category[0] == "L" or category == "So":
        # With no case to go by, tell scripts apart: kanji from katakana, emoji from letters.
        script = unicodedata.name(character, "?")[:3] if category[0] == "L" else "So"
        shape = CASELESS + int.from_bytes(script.encode())
    _characters[code] = folded, shape


for _code in range(128):
    _classify(_code)


@kernel
def _describe(
    codes: NDArray[np.uint32], characters: NDArray[np.uint32], attributes: NDArray[np.uint32]
) -> bool:
    """`codes` has the tokens, then each column. False if a string held a zero of its own."""
    tokens, start = len(attributes) - 2, uint64(0)
    for token in range(tokens):
        start = _describe_token(codes, start, characters, attributes[token]) + _ONE
    for at in range(FIRST_COLUMN, attributes.shape[1], 2):
        for token in range(tokens):
            value = uint64(0)
            attributes[token, at + 1] = _kept(_extended(value, codes[start]))
            while codes[start]:
                value, start = _extended(value, codes[start]), start + _ONE
            attributes[token, at], start = _kept(value), start + _ONE
    for at in range(attributes.shape[1]):
        attributes[tokens, at], attributes[tokens + 1, at] = _BEFORE, _AFTER
    return start == len(codes)


@inlined
def _describe_token(
    codes: NDArray[np.uint32], start: int, characters: NDArray[np.uint32], out: NDArray[np.uint32]
) -> int:
    """Returns the token's end. Only one branch depends on its length: each is mispredicted."""
    form = lower = shape = uint64(0)
    end, last_shape, shapes = start, uint64(0), 0
    while codes[end]:
        folded, kind = characters[codes[end], 0], characters[codes[end], 1]
        form, lower = _extended(form, codes[end]), _extended(lower, folded)
        is_new = (kind != last_shape) & (kind != MARK) & (shapes < SHAPE_LENGTH)
        shape = _either(is_new, _extended(shape, kind), shape)
        last_shape, shapes = _either(is_new, kind, last_shape), shapes + is_new
        end += _ONE
    out[FORM], out[LOWER], out[SHAPE] = _kept(form), _kept(lower), _kept(shape)
    out[CONFIRMED] = out[CROSSED] = 0
    prefix = suffix = uint64(0)
    for size in range(_SUFFIXES):
        within = start + uint64(size) < end
        if size < _PREFIXES:
            early = characters[codes[_either(within, start + uint64(size), end)], 0]
            prefix = _either(within, _extended(prefix, early), prefix)
            out[PREFIX + size] = _kept(prefix)
        late = characters[codes[_either(within, end - uint64(size + 1), end)], 0]
        suffix = _either(within, _extended(suffix, late), suffix)
        out[SUFFIX + size] = _kept(suffix)
    return end


@inlined
def _extended(state: int, code: int) -> int:
    return (state + uint64(code)) * MULTIPLIER


@inlined
def _kept(state: int) -> int:
    """The well-mixed half of a hash."""
    return state >> uint64(32)


@inlined
def _either(condition: bool, yes: int, no: int) -> int:
    return uint64(no) ^ ((uint64(yes) ^ uint64(no)) & (uint64(0) - uint64(condition)))
