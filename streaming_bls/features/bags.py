"""Bags: the features of a whole text, which has more of them the longer it is.

They are its words, each pair of neighbours, and the runs of letters in each word, through which a
misspelt or inflected word shares what is known of another. Changing them changes what stored
weights mean: see `Spec`.
"""

from collections.abc import Iterator
from itertools import chain, pairwise
from typing import NamedTuple
from unicodedata import normalize
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined
from streaming_bls.features.tokeniser import tokenise

RUN, LETTERS_READ = 4, 24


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
    words = [word[:LETTERS_READ] for word in tokenise(folded(text))[0]]
    found = [*chain.from_iterable(map(_of_word, words))]
    found += [Feature("pair", pair, pair) for pair in _pairs(words)]
    return [*{_hashed(each.kind, each.value): each for each in found}.values()]


@inlined
def extent(bags: Bags, token: int) -> tuple[int, int]:
    return bags.starts[token], bags.starts[token + 1]


def folded(text: str) -> str:
    return normalize("NFKC", text.casefold())


def _of_word(word: str) -> Iterator[Feature]:
    yield Feature("word", word, word)
    for start in range(len(spaced := f" {word} ") - RUN + 1):
        yield Feature("letters", spaced[start : start + RUN], word)


def _pairs(words: list[str]) -> Iterator[str]:
    return map(" ".join, pairwise(words))


def _hashed(kind: str, value: str) -> int:
    return crc32(f"{kind} {value}".encode())
