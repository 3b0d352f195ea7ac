"""Hashed tables of phrases, and finding their phrases in a batch of sentences.

A row holds a check of its key, then a value: a label counted from 1, or 0 where the key is only the
beginning of longer phrases.
"""

from typing import NamedTuple

import numpy as np
from numba import int64
from numpy.typing import NDArray

from streaming_bls.compiled import also_compiled, inlined
from streaming_bls.features.hashing import mix, row_of
from streaming_bls.features.words import FORM, SUFFIX, Words

CHECK, VALUE = range(2)
PHRASE_WIDTH = 2
MAX_PHRASE_TOKENS = 32
NO_ROW = -1
_FREE = 1  # A token's bit 0, until a match takes it.
_LONG_SUFFIX = SUFFIX + 4


class Phrases(NamedTuple):
    values: NDArray[np.float32]
    probes: int  # The rows that a key may lie in. When all are taken, the last is overwritten.


@inlined
def extended(key: np.uint64, token: NDArray[np.uint32]) -> np.uint64:
    """The key of a phrase with one more token. Two hashes of it make false matches negligible."""
    return mix(key, np.uint64(token[FORM]) << np.uint64(32) | np.uint64(token[_LONG_SUFFIX]))


@inlined
def find(phrases: Phrases, key: np.uint64) -> int:
    row = _place(phrases, key)
    return row if phrases.values[row, CHECK] == _check(key) else NO_ROW


@inlined
def claim(phrases: Phrases, key: np.uint64) -> int:
    """The row of a key, which is given one if it has none."""
    row = _place(phrases, key)
    if phrases.values[row, CHECK] != _check(key):
        phrases.values[row, CHECK], phrases.values[row, VALUE] = _check(key), 0
    return row


@also_compiled
def match(phrases: Phrases, words: Words, seeds: NDArray[np.uint32]) -> NDArray[np.int32]:
    """A row of (start, end, label) for each match. Of two that overlap, the longer stands, or the
    earlier. `seeds` has the start of the keys for each sentence."""
    tokens, count = words.starts[-1], int64(0)
    matches, lengths = np.empty((tokens, 3), np.int32), np.empty(tokens, np.int64)
    for sentence, seed in enumerate(seeds):
        first, last = int64(words.starts[sentence]), int64(words.starts[sentence + 1])
        found = _note_lengths(phrases, words.attributes, np.uint64(seed), first, last, lengths)
        for length in range(MAX_PHRASE_TOKENS, 0, -1):
            for start in range(first, last if found >> length & 1 else first):
                # Those that stand are no shorter, so one that overlaps this covers an end of it.
                if lengths[start] >> length & 1 and lengths[start + length - 1] & _FREE:
                    key = np.uint64(seed)
                    for token in range(start, start + length):
                        key, lengths[token] = extended(key, words.attributes[token]), 0
                    matches[count, 0], matches[count, 1] = start, start + length
                    matches[count, 2] = phrases.values[find(phrases, key), VALUE] - 1
                    count += 1
    return matches[:count]


@inlined
def _note_lengths(
    phrases: Phrases,
    attributes: NDArray[np.uint32],
    seed: np.uint64,
    first: int,
    last: int,
    lengths: NDArray[np.int64],
) -> int:
    """Bit n of a token is set if a phrase of n tokens begins there. Returns all the bits set."""
    found = 0
    for start in range(first, last):
        key, lengths[start] = seed, _FREE
        for token in range(start, min(start + MAX_PHRASE_TOKENS, last)):
            key = extended(key, attributes[token])
            row = find(phrases, key)
            if row == NO_ROW:
                break
            lengths[start] |= (phrases.values[row, VALUE] != 0) << (token + 1 - start)
        found |= lengths[start]
    return found


@inlined
def _place(phrases: Phrases, key: np.uint64) -> int:
    """The row that has a key, or the one that it would take."""
    row = row_of(key, len(phrases.values))
    for _ in range(phrases.probes - 1):
        check = phrases.values[row, CHECK]
        if check == 0 or check == _check(key):
            break
        row = (row + 1) & (len(phrases.values) - 1)
    return row


@inlined
def _check(key: np.uint64) -> np.float32:
    return np.float32((key >> np.uint64(8)) & np.uint64(0xFFFFFF) | np.uint64(1))
