"""Splitting many texts at once, in compiled code.

No rule for tokens looks across white space, so each run between spaces is split by itself. Nearly
all runs are plain words and numbers, with some usual punctuation. Only the others need the rules.
"""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined, kernel
from streaming_bls.features.tokeniser import token_offsets
from streaming_bls.features.words import character_table
from streaming_bls.text.boundaries import Flags, Lexicon, Weights, split_sentences, split_tokens

NO_WEIGHTS, _NO_LEXICON = np.empty(0, np.float32), np.empty(0, np.uint8)
_NO_TOKEN, _BEGINS, _GOES_ON = range(3)
_NEWLINE, _SPACE, _COMMA, _STOP, _LOWER, _UPPER = map(ord, "\n ,.xX")
_LONGEST_ABBREVIATION = 4
_FEW_TOKENS, _SHARED_STARTS, _SHARED_SIZES = 200, 1_024, 20
_E, _N, _S, _T, _V, _ZERO, _NINE, _APOSTROPHE, _QUOTE = map(ord, "enstv09'\"")
_CLOSING, _LONE = tuple(map(ord, ".!?;:")), tuple(map(ord, ',-()"$%'))
_MARKS = tuple(map(ord, ".!?"))

Numbers = NDArray[np.int32]
Codes = NDArray[np.uint32]


class Scanned(NamedTuple):
    """Text t has the `codes` from `starts[t]`, and the `tokens` from `firsts[t]`."""

    codes: Codes
    characters: Codes
    starts: Numbers
    tokens: Numbers  # The start and end of each, in its own text.
    firsts: Numbers

    def offsets(self) -> list[tuple[int, int]]:
        """New tuples would cost more than all the rest, in the work of collecting garbage."""
        starts, ends = self.tokens.T
        sizes = ends - starts
        if len(sizes) < _FEW_TOKENS:
            return [*zip(starts.tolist(), ends.tolist(), strict=True)]
        offsets = _shared_offsets().take(starts * _SHARED_SIZES + sizes, mode="clip").tolist()
        others = np.flatnonzero((starts >= _SHARED_STARTS) | (sizes >= _SHARED_SIZES))
        for at, own in zip(
            others.tolist(), zip(*self.tokens[others].T.tolist(), strict=True), strict=True
        ):
            offsets[at] = own
        return offsets


@cache
def _shared_offsets() -> NDArray[np.object_]:
    sizes = range(_SHARED_SIZES)
    pairs = ((start, start + size) for start in range(_SHARED_STARTS) for size in sizes)
    return np.fromiter(pairs, object)


def scan(
    texts: Sequence[str],
    version: int,
    weights: Weights = NO_WEIGHTS,
    lexicon: Lexicon = _NO_LEXICON,
    opened: int = 0,
) -> tuple[Scanned, str, list[int]]:
    """Also gives all the tokens, a line each, and those of them that might end a sentence."""
    joined = "\n".join([*texts, ""])
    codes = np.frombuffer(bytearray(joined.encode("utf-32-le", "surrogatepass")), np.uint32)
    starts = np.array([0, *accumulate([len(text) + 1 for text in texts])], np.int32)
    characters = character_table(joined)
    roles, places = _split_plain_runs(codes, characters)
    ruled = token_offsets(_as_string(codes[places]), version) if len(places) else []
    found = np.fromiter(chain.from_iterable(ruled), np.int32, 2 * len(ruled))
    tokens, firsts, written, marks = _collect(
        codes, characters, starts, roles, places, found, weights, lexicon, opened
    )
    return Scanned(codes, characters, starts, tokens, firsts), _as_string(written), marks.tolist()


@kernel
def sentence_starts(
    codes: Codes,
    characters: Codes,
    starts: Numbers,
    tokens: Numbers,
    firsts: Numbers,
    weights: Weights,
    ruled: Flags,
) -> Numbers:
    """A row for each sentence after the first of its text: the text, and the token in that."""
    found, count = np.empty((len(tokens), 2), np.int32), 0
    for text in range(len(starts) - 1):
        own, first, end = codes[starts[text] : starts[text + 1] - 1], firsts[text], firsts[text + 1]
        for token in split_sentences(own, characters, tokens[first:end], weights, ruled[first:end]):
            found[count, 0], found[count, 1] = text, token
            count += 1
    return found[:count]


def _as_string(codes: Codes) -> str:
    return codes.tobytes().decode("utf-32-le", "surrogatepass")


@kernel
def _split_plain_runs(codes: Codes, characters: Codes) -> tuple[NDArray[np.uint8], Numbers]:
    """Each character's role, and the places of the other runs, each with the space after it."""
    roles, places = np.zeros(len(codes), np.uint8), np.empty(len(codes), np.int32)
    start = count = 0
    for end, code in enumerate(codes):
        if code != _SPACE and code != _NEWLINE:
            continue
        at = start
        while 0 <= at < end:
            first, at = at, _plain_token_end(codes, characters, at, end)
            for inside in range(first, at):
                roles[inside] = _BEGINS if inside == first else _GOES_ON
        for inside in range(start, end + 1 if at < 0 else start):
            roles[inside], places[count], count = _NO_TOKEN, inside, count + 1
        start = end + 1
    return roles, places[:count]


@inlined
def _plain_token_end(codes: Codes, characters: Codes, start: int, end: int) -> int:
    """Where a word, a number or a mark ends, or -1 if its run needs the rules."""
    code, at = codes[start], start + 1
    if _is_letter(code, characters):
        while _is_letter(codes[at], characters):
            at += 1
        return -1 if _is_digit(codes[at]) or _is_odd_word(codes, characters, start, at) else at
    if _is_digit(code):
        while _is_digit(codes[at]) or (codes[at] in (_COMMA, _STOP) and _is_digit(codes[at + 1])):
            at += 1
        return -1 if _is_letter(codes[at], characters) else at
    if code == _APOSTROPHE and codes[at] == _S and _is_letter(codes[start - 1], characters):
        return at + 1 if at + 1 == end or codes[at + 1] in (_COMMA, _STOP) else -1
    if code in _CLOSING:
        return at if at == end or codes[at] == _QUOTE else -1
    return at if code in _LONE and codes[at] != code else -1


@inlined
def _is_odd_word(codes: Codes, characters: Codes, start: int, end: int) -> bool:
    """`cannot`, `gonna` and their like are two tokens, and `Mr.`, `etc.` and `vs.` are one."""
    third = characters[codes[start + 2], 0] if end - start in (5, 6) else 0
    may_be_two = third in (_N, _T) and third == characters[codes[start + 3], 0]
    is_short = end - start <= _LONGEST_ABBREVIATION and codes[end] == _STOP
    return may_be_two or (
        is_short and (characters[codes[start], 1] == _UPPER or codes[start] in (_E, _V))
    )


@inlined
def _is_letter(code: int, characters: Codes) -> bool:
    return (characters[code, 1] == _LOWER) | (characters[code, 1] == _UPPER)


@inlined
def _is_digit(code: int) -> bool:
    return _ZERO <= code <= _NINE


@kernel
def _collect(
    codes: Codes,
    characters: Codes,
    starts: Numbers,
    roles: NDArray[np.uint8],
    places: Numbers,
    found: Numbers,
    weights: Weights,
    lexicon: Lexicon,
    opened: int,
) -> tuple[Numbers, Numbers, Codes, Numbers]:
    """`found` has the start and end of each token that the rules found among the `places`."""
    for pair in range(0, len(found), 2):
        for at in range(found[pair], found[pair + 1]):
            roles[places[at]] = _BEGINS if at == found[pair] else _GOES_ON
    tokens, firsts = np.empty((len(codes), 2), np.int32), np.zeros(len(starts), np.int32)
    written, marks = np.empty(2 * len(codes), np.uint32), np.empty(len(codes), np.int32)
    count = size = marked = 0
    for text in range(len(starts) - 1):
        own, first = codes[starts[text] : starts[text + 1] - 1], count
        for at in range(len(own)):
            role = roles[starts[text] + at]
            if role == _BEGINS:
                tokens[count, 0], count = at, count + 1
            if role != _NO_TOKEN:
                tokens[count - 1, 1] = at + 1
        if len(weights):
            learned = split_tokens(own, characters, tokens[first:count], weights, lexicon, opened)
            count = first + len(learned) if len(learned) else count
            for at in range(len(learned)):
                tokens[first + at, 0], tokens[first + at, 1] = learned[at, 0], learned[at, 1]
        for token in range(first, count):
            for at in range(tokens[token, 0], tokens[token, 1]):
                written[size], size = own[at], size + 1
            written[size], size = _NEWLINE, size + 1
            if first < token < count - 1 and _may_end_a_sentence(own[tokens[token, 0]], characters):
                marks[marked], marked = token, marked + 1
        firsts[text + 1] = count
    return tokens[:count], firsts, written[:size], marks[:marked]


@inlined
def _may_end_a_sentence(code: int, characters: Codes) -> bool:
    """Punctuation is its own shape."""
    return code in _MARKS or (code > 0x7F and characters[code, 1] == code)
