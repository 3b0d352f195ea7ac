"""Bags: the features of a whole text, which has more of them the longer it is.

They are its words, each pair of neighbours, and the runs of letters in each word, through which a
misspelt or inflected word shares what is known of another. Changing them changes what stored
weights mean: see `Spec`.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain, pairwise
from typing import NamedTuple
from unicodedata import normalize
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined
from streaming_bls.features.tokeniser import tokenise

_RUN, _LETTERS_READ = 4, 24
# Factors on the learning rate. Short words are mostly common ones, and say little of a class.
_PACE, _PACE_OF_SHORT_WORD, _SHORT_WORD = 2.0, 1.0, 3
_FULL_PACE_FEATURES = 60  # A text with more moves its own scores no further for them.
_SCRAMBLER = np.uint32(0x9E3779B1)


class Feature(NamedTuple):
    kind: str
    value: str
    word: str  # The word or the pair that it was found in.


class Bags(NamedTuple):
    """A batch's, end to end: token t has those from `starts[t]` to `starts[t + 1]`."""

    starts: NDArray[np.int64]  # Empty if tokens have no bags.
    rows: NDArray[np.uint32]
    paces: NDArray[np.float32]
    moved: NDArray[np.uint32]  # Room for a tenant's copy of one bag.


_NO_ROWS = np.empty(0, np.uint32)
NO_BAGS = Bags(np.empty(0, np.int64), _NO_ROWS, np.empty(0, np.float32), _NO_ROWS)


def features_of(text: str) -> list[Feature]:
    """Each once, in the order of the text's bag.

    >>> [each.value for each in features_of("My card")]
    ['my', ' my ', 'card', ' car', 'card', 'ard ', 'my card']
    """
    words = _words(text)
    found = [*chain.from_iterable(map(_of_word, words))]
    found += [Feature("pair", pair, pair) for pair in _pairs(words)]
    return [*{_hashed(each.kind, each.value): each for each in found}.values()]


def new_bags(texts: Sequence[str], bits: int) -> Bags:
    bags = [_bag(text) for text in texts]
    sizes = np.array([len(bag) for bag in bags], np.int64)
    starts = np.array([0, *accumulate(sizes)], np.int64)
    hashes = np.fromiter(chain.from_iterable(bags), np.uint32, starts[-1])
    paces = np.fromiter(chain.from_iterable(map(dict.values, bags)), np.float32, starts[-1])
    paces *= np.repeat(_FULL_PACE_FEATURES / sizes.clip(_FULL_PACE_FEATURES), sizes)
    rows = hashes * _SCRAMBLER >> np.uint32(32 - bits)
    return Bags(starts, rows, paces, np.empty(sizes.max(initial=0), np.uint32))


@inlined
def extent(bags: Bags, token: int) -> tuple[int, int]:
    return bags.starts[token], bags.starts[token + 1]


def _bag(text: str) -> dict[int, float]:
    """The pace of each feature, by its hash."""
    words, bag = _words(text), dict[int, float]()
    for word in words:
        bag |= _bag_of_word(word)
    return bag | {_hashed("pair", pair): _PACE for pair in _pairs(words)}


@lru_cache(maxsize=20_000)
def _bag_of_word(word: str) -> dict[int, float]:
    pace = _PACE_OF_SHORT_WORD if len(word) <= _SHORT_WORD else _PACE
    return {_hashed(each.kind, each.value): pace for each in _of_word(word)}


def _words(text: str) -> list[str]:
    return [word[:_LETTERS_READ] for word in tokenise(normalize("NFKC", text.casefold()))[0]]


def _of_word(word: str) -> Iterator[Feature]:
    yield Feature("word", word, word)
    for start in range(len(spaced := f" {word} ") - _RUN + 1):
        yield Feature("letters", spaced[start : start + _RUN], word)


def _pairs(words: list[str]) -> Iterator[str]:
    return map(" ".join, pairwise(words))


def _hashed(kind: str, value: str) -> int:
    return crc32(f"{kind} {value}".encode())
