"""The compiled form of `bags.features_of`: the CRC-32 of each feature's name, in the same order."""

from zlib import crc32

import numpy as np
from numba import uint32
from numpy.typing import NDArray

from streaming_bls.compiled import inlined, kernel
from streaming_bls.features.bags import LETTERS_READ, RUN, Bags

# Factors on the learning rate. Short words are mostly common ones, and say little of a class.
_PACE, _PACE_OF_SHORT_WORD, _SHORT_WORD = 2.0, 1.0, 3
_FULL_PACE_FEATURES = 60  # A text with more moves its own scores no further for them.
_SCRAMBLER = np.uint32(0x9E3779B1)
_SPACE, _ONES = 0x20, 0xFFFFFFFF
_OF_BYTES = np.array([crc32(bytes([byte]), _ONES) ^ _ONES for byte in range(256)], np.uint32)
_WORD, _LETTERS, _PAIR = (crc32(kind) ^ _ONES for kind in (b"word ", b"letters ", b"pair "))

Numbers = NDArray[np.int32]
Codes = NDArray[np.uint32]


def new_bags(codes: Codes, starts: Numbers, tokens: Numbers, firsts: Numbers, bits: int) -> Bags:
    """Text t has the folded `codes` from `starts[t]`, and the `tokens` from `firsts[t]`."""
    ends, hashes, paces = _features(codes, starts, tokens, firsts)
    sizes = np.diff(ends)
    paces *= np.repeat(_FULL_PACE_FEATURES / sizes.clip(_FULL_PACE_FEATURES), sizes)
    rows = hashes * _SCRAMBLER >> np.uint32(32 - bits)
    return Bags(ends, rows, paces, np.empty(sizes.max(initial=0), np.uint32))


@kernel
def _features(
    codes: Codes, starts: Numbers, tokens: Numbers, firsts: Numbers
) -> tuple[NDArray[np.int64], Codes, NDArray[np.float32]]:
    most = len(codes) + 2 * len(tokens)
    ends, count = np.zeros(len(starts), np.int64), 0
    hashes, paces = np.empty(most, np.uint32), np.empty(most, np.float32)
    places = np.full(2 * most + 1, -1, np.int32)  # Of each hash in `hashes`, by open addressing.
    for text in range(len(starts) - 1):
        own, first = codes[starts[text] :], count
        for token in range(firsts[text], firsts[text + 1]):
            word = own[tokens[token, 0] : tokens[token, 1]][:LETTERS_READ]
            pace = _PACE_OF_SHORT_WORD if len(word) <= _SHORT_WORD else _PACE
            count = _add(places, hashes, paces, first, count, _hashed(_WORD, word), pace)
            for start in range(-1, len(word) + 2 - RUN):
                state = uint32(_LETTERS)
                for at in range(start, start + RUN):
                    state = _fed(state, word[at] if 0 <= at < len(word) else uint32(_SPACE))
                count = _add(places, hashes, paces, first, count, state, pace)
        for token in range(firsts[text] + 1, firsts[text + 1]):
            state = _hashed(_PAIR, own[tokens[token - 1, 0] : tokens[token - 1, 1]][:LETTERS_READ])
            word = own[tokens[token, 0] : tokens[token, 1]][:LETTERS_READ]
            state = _hashed(_fed(state, uint32(_SPACE)), word)
            count = _add(places, hashes, paces, first, count, state, _PACE)
        ends[text + 1] = count
    return ends, hashes[:count], paces[:count]


@inlined
def _add(
    places: Numbers,
    hashes: Codes,
    paces: NDArray[np.float32],
    first: int,
    count: int,
    state: int,
    pace: float,
) -> int:
    """A feature that its text already has, from `first` on, only takes the new pace."""
    value = uint32(state ^ _ONES)
    slot = value % len(places)
    while places[slot] >= first and hashes[places[slot]] != value:
        slot = (slot + 1) % len(places)
    if places[slot] < first:
        places[slot], hashes[count], count = count, value, count + 1
    paces[places[slot]] = pace
    return count


@inlined
def _hashed(start: int, word: Codes) -> int:
    state = uint32(start)
    for code in word:
        state = _fed(state, code)
    return state


@inlined
def _fed(state: int, code: int) -> int:
    """After the bytes of a character in UTF-8."""
    more = (code > 0x7F) + (code > 0x7FF) + (code > 0xFFFF)
    byte = code >> (6 * more) | (0xFF80 >> more & 0xFF if more else 0)
    for left in range(more - 1, -2, -1):
        state = uint32(_OF_BYTES[(state ^ byte) & 0xFF] ^ (state >> 8))
        byte = 0x80 | code >> (6 * max(left, 0)) & 0x3F
    return state
