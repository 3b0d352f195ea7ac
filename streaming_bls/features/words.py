"""Hashed attributes of each token (its form, affixes, shape and input columns), in any script."""

import unicodedata
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined, kernel
from streaming_bls.events.decision import Input
from streaming_bls.features.hashing import mix

FORM, LOWER, SHAPE = range(3)
CONFIRMED, CROSSED = 3, 4  # Zero until the lexicon fills them in.
PREFIX, SUFFIX = 5, 9  # Of one character; longer ones follow each.
_PREFIXES, _SUFFIXES = 4, 5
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
_MARK = 1  # The shape of a combining mark, which leaves its letter's shape alone.
_SHAPE_LENGTH = 6

# For each code point, its folded form and its shape. Filled as characters are first seen.
_characters = np.zeros((0x110000, 2), np.uint32)


class Words(NamedTuple):
    """A batch of sentences, end to end: sentence s has the rows `starts[s]` to `starts[s + 1]`.

    Two more rows stand for whatever lies before and after a sentence; see `word_row`.
    """

    attributes: NDArray[np.uint64]
    starts: NDArray[np.int32]


def column_attribute(column: int, *, coarse: bool = False) -> int:
    return FIRST_COLUMN + 2 * column + coarse


def describe_words(inputs: Sequence[Input]) -> Words:
    """The attributes of inputs that all have tokens, and the same number of columns."""
    starts = np.array([0, *accumulate([len(each.tokens) for each in inputs])], np.int32)
    count, columns = int(starts[-1]), len(inputs[0].columns) if inputs else 0
    attributes = np.empty((count + 2, column_attribute(columns)), np.uint64)
    attributes[count], attributes[count + 1] = 2**40, 2**41
    _describe_tokens(_code_points([each.tokens for each in inputs], count), _characters, attributes)
    for column in range(columns):
        codes = _code_points([each.columns[column] for each in inputs], count)
        _describe_column(codes, column_attribute(column), attributes)
    return Words(attributes, starts)


@inlined
def word_row(attributes: NDArray[np.uint64], first: int, end: int, token: int) -> int:
    """The row of `token`, which may lie outside the sentence that spans `first` to `end`."""
    if token < first:
        return len(attributes) - 2
    return token if token < end else len(attributes) - 1


def _code_points(sentences: list[list[str]], count: int) -> NDArray[np.uint32]:
    """All the strings in NFC, each followed by a zero."""
    text = _SEPARATOR.join([*map(_SEPARATOR.join, sentences), ""])
    if text.count(_SEPARATOR) != count:
        strings = (string for sentence in sentences for string in sentence)
        text = "".join(string.replace(_SEPARATOR, "\ufffd") + _SEPARATOR for string in strings)
    if text.isascii():
        return np.frombuffer(text.encode("utf-32-le"), np.uint32)
    text = unicodedata.normalize("NFC", text)
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    foreign = codes[codes > 127]
    for code in set(foreign[_characters[foreign, 1] == 0].tolist()):
        _classify(code)
    return codes


def _classify(code: int) -> None:
    character = chr(code)
    category = unicodedata.category(character)
    folded, shape = ord(character.casefold()[0]), max(code, _MARK + 1)
    if category == "Nd":
        folded, shape = ord("0"), ord("0")
    elif category[0] == "M":
        shape = _MARK
    elif category in ("Lu", "Lt", "Ll"):
        shape = ord("x" if category == "Ll" else "X")
    elif category[0] == "L" or category == "So":
        # With no case to go by, tell scripts apart: kanji from katakana, emoji from letters.
        script = unicodedata.name(character, "?")[:3] if category[0] == "L" else "So"
        shape = 0x110000 + int.from_bytes(script.encode())
    _characters[code] = folded, shape


for _code in range(128):
    _classify(_code)


@kernel
def _describe_tokens(
    codes: NDArray[np.uint32], characters: NDArray[np.uint32], attributes: NDArray[np.uint64]
) -> None:
    start = 0
    for token in range(len(attributes) - 2):
        out = attributes[token]
        form = lower = shape = np.uint64(0)
        end, last_shape, shapes = start, np.uint32(0), 0
        while codes[end]:
            folded, kind = characters[codes[end], 0], characters[codes[end], 1]
            form, lower = mix(form, codes[end]), mix(lower, folded)
            if kind != last_shape and kind != _MARK and shapes < _SHAPE_LENGTH:
                shape, last_shape, shapes = mix(shape, kind), kind, shapes + 1
            if end - start < _PREFIXES:
                out[PREFIX + end - start] = lower
            end += 1
        for size in range(end - start, _PREFIXES):
            out[PREFIX + size] = lower
        suffix = np.uint64(0)
        for size in range(_SUFFIXES):
            if size < end - start:
                suffix = mix(suffix, characters[codes[end - 1 - size], 0])
            out[SUFFIX + size] = suffix
        out[FORM], out[LOWER], out[SHAPE] = form, lower, shape
        out[CONFIRMED] = out[CROSSED] = 0
        start = end + 1


@kernel
def _describe_column(codes: NDArray[np.uint32], at: int, attributes: NDArray[np.uint64]) -> None:
    position = 0
    for token in range(len(attributes) - 2):
        attributes[token, at + 1] = mix(0, codes[position])
        value = np.uint64(0)
        while codes[position]:
            value = mix(value, codes[position])
            position += 1
        attributes[token, at] = value
        position += 1
