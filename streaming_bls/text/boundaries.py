"""Two linear classifiers that correct the rules: is a gap a token's boundary, and a sentence's?

Each scores a gap as the rules' verdict plus the weights of hashed features. So it learns only
where the training text departs from the rules, and follows them on all that it has not seen.
The features are part of the tokeniser's version, and a change to them needs a new version.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from streaming_bls.compiled import inlined, kernel
from streaming_bls.features.hashing import MULTIPLIER
from streaming_bls.features.words import CASELESS, MARK, character_table

BITS = 20
LONGEST_WORD = 12  # Of those that the lexicon finds in a script without spaces.
_PRIOR = 4.0  # The rules' verdict, in logits.
_RATE, _DAMPING, _SETTLED = 0.25, 0.3, 0.03
_SPACE, _JOINER, _EDGE = 0x20, 0x200D, 2
_LOWER, _UPPER = ord("x"), ord("X")
_SYMBOL = CASELESS + int.from_bytes(b"So")
_GAP_FEATURES, _END_FEATURES = 38, 24

Rows = NDArray[np.int32]  # The features of each gap.
Flags = NDArray[np.bool_]
Weights = NDArray[np.float32]
Lexicon = NDArray[np.uint8]  # How often each word occurred, by its hash.
# Gaps that only some languages make boundaries of, and that the others need not pay for.
AT_SPACES, IN_ANY_WORD = 1, 2


class Text(NamedTuple):
    """A text in NFC, with some tokens in it."""

    codes: NDArray[np.uint32]
    characters: NDArray[np.uint32]  # By code point: its folded form, and its shape.
    tokens: NDArray[np.int32]  # The start and end of each.


def new_text(text: str, offsets: Sequence[tuple[int, int]]) -> Text:
    codes = np.frombuffer(bytearray(text.encode("utf-32-le", "surrogatepass")), np.uint32)
    tokens = np.fromiter(chain.from_iterable(offsets), np.int32, 2 * len(offsets))
    return Text(codes, character_table(text), tokens.reshape(-1, 2))


@inlined
def _mix(first: int, second: int) -> int:
    mixed = (uint64(first) + uint64(second) + uint64(1)) * MULTIPLIER
    return mixed ^ (mixed >> uint64(29))


@inlined
def _row(feature: int, value: int) -> int:
    return (_mix(value, uint64(feature) << uint64(40)) * MULTIPLIER) >> uint64(64 - BITS)


@inlined
def _at(text: Text, position: int, part: int) -> int:
    """A character's folded form (part 0) or shape (part 1). All white space is one character."""
    if not 0 <= position < len(text.codes):
        return uint64(_EDGE)
    code = text.codes[position]
    return uint64(text.characters[max(code, _SPACE) if code != 0xA0 else _SPACE, part])


@inlined
def _run(text: Text, start: int, end: int, part: int) -> int:
    value = uint64(0)
    for position in range(start, end):
        value = _mix(value, _at(text, position, part))
    return value


@inlined
def _token(text: Text, token: int, part: int) -> int:
    """A token's form, or its shape: that of its first two characters and its last."""
    if not 0 <= token < len(text.tokens):
        return uint64(_EDGE)
    start, end = text.tokens[token, 0], text.tokens[token, 1]
    if part == 0:
        return _run(text, start, min(end, start + 2 * LONGEST_WORD), part)
    return _mix(_run(text, start, min(end, start + 2), part), _at(text, end - 1, part))


@kernel
def count_words(text: Text, lexicon: Lexicon) -> None:
    for start, end in text.tokens:
        if end - start <= LONGEST_WORD and _at(text, start, 1) >= CASELESS:
            row = _row(0, _run(text, start, end, 0))
            lexicon[row] = min(lexicon[row] + 1, 2)


@kernel
def note_cut_words(ruled: Text, inside: Flags, lexicon: Lexicon) -> int:
    """Note and count the rules' tokens that the corpus cuts between two letters, as in `dont`."""
    count = 0
    for token, (start, end) in enumerate(ruled.tokens):
        for at in range(start + 1, end):
            if not inside[at] and _between_letters(ruled, at):
                lexicon[_row(1, _token(ruled, token, 0))] = 1
                count += 1
    return count


@inlined
def _between_letters(text: Text, position: int) -> bool:
    shape, before = (
        text.characters[text.codes[position], 1],
        text.characters[text.codes[position - 1], 1],
    )
    is_letter = (shape == _LOWER) | (shape == _UPPER) | (CASELESS <= shape != _SYMBOL)
    return is_letter & ((before == shape) | (before == _UPPER))


@inlined
def _is_plain_word(text: Text, start: int, end: int) -> bool:
    """Most tokens are, and have no gap to decide."""
    is_plain = text.characters[text.codes[start], 1] in (_LOWER, _UPPER)
    for position in range(start + 1, end):
        is_plain &= text.characters[text.codes[position], 1] == _LOWER
    return is_plain


@kernel
def _known_words(text: Text, lexicon: Lexicon, own: NDArray[np.int32]) -> NDArray[np.uint8]:
    """At each position, the length of the longest known word that ends, starts and passes there.

    In training, a word that is among the text's `own` tokens must be known from elsewhere too.
    """
    found = np.zeros((len(text.codes) + 1, 3), np.uint8)
    own_ends = np.zeros(len(text.codes), np.int32)
    for token in range(len(own)):
        own_ends[own[token, 0]] = own[token, 1]
    for start in range(len(text.codes)):
        if text.characters[text.codes[start], 1] < CASELESS:
            continue
        word = uint64(0)
        for end in range(start + 1, min(start + LONGEST_WORD, len(text.codes)) + 1):
            word = _mix(word, _at(text, end - 1, 0))
            if lexicon[_row(0, word)] > (own_ends[start] == end):
                length = min(end - start, 6)
                found[end, 0], found[start, 1] = max(found[end, 0], length), length
                for inside in range(start + 1, end):
                    found[inside, 2] = max(found[inside, 2], length)
    return found


@inlined
def _is_open(text: Text, token: int, position: int, opened: int) -> bool:
    """Whether the gap before a character is for the classifier to decide."""
    if position == text.tokens[token, 0]:
        space = position - text.tokens[token - 1, 1] if token else -1
        is_one_space = space == 1 and text.codes[position - 1] in (_SPACE, 0xA0, 0x202F)
        return space == 0 or (opened & AT_SPACES > 0 and is_one_space)
    if not opened & IN_ANY_WORD and _between_letters(text, position):
        return False
    shape, code = _at(text, position, 1), text.codes[position]
    in_emoji = shape == _SYMBOL or 0x1F3FB <= code <= 0x1F3FF or 0xE0020 <= code <= 0xE007F
    joined = code == _JOINER or text.codes[position - 1] == _JOINER
    return not (shape == MARK or in_emoji or joined)


@kernel
def gap_features(
    text: Text, lexicon: Lexicon, opened: int, own: NDArray[np.int32]
) -> tuple[NDArray[np.int32], Flags, Rows]:
    """The position, verdict and features of each open gap in and between the rules' tokens."""
    known = _known_words(text, lexicon, own)
    size, count = len(text.codes), 0
    positions, verdicts = np.empty(size, np.int32), np.empty(size, np.bool_)
    rows = np.empty((size, _GAP_FEATURES), np.int32)
    form, shape, values = (
        np.empty(6, np.uint64),
        np.empty(6, np.uint64),
        np.empty(_GAP_FEATURES, np.uint64),
    )
    opener = 0  # The first token of the run of characters between two spaces.
    for token in range(len(text.tokens)):
        start, end = text.tokens[token, 0], text.tokens[token, 1]
        if token == 0 or text.tokens[token - 1, 1] < start:
            opener = token
        word = _token(text, token, 0)
        here = opened | IN_ANY_WORD * lexicon[_row(1, word)]
        if not here and opener == token and _is_plain_word(text, start, end):
            continue
        for at in range(start, end):
            if not _is_open(text, token, at, here):
                continue
            before, after = _token(text, token - 1, 0), _token(text, token + 1, 0)
            opening, begun = _token(text, opener, 1), text.tokens[opener, 0]
            if _at(text, begun, 1) < 65:
                opening = _run(text, begun, begun + 1, 0)
            for place in range(6):
                form[place], shape[place] = (
                    _at(text, at + place - 3, 0),
                    _at(text, at + place - 3, 1),
                )
            ruled, filled = at == start, 0
            for first in range(6):
                value = uint64(0)
                for last in range(first, min(first + 3, 6)):
                    values[filled] = value = _mix(value, form[last])
                    filled += 1
            for first, last in ((2, 4), (1, 4), (2, 5), (1, 5), (0, 6)):
                value = uint64(0)
                for place in range(first, last):
                    value = _mix(value, shape[place])
                values[filled] = value
                filled += 1
            left = before if ruled else _mix(word, at - start)
            ending, starting, passing = known[at, 0], known[at, 1], known[at, 2]
            for value in (
                _mix(form[2], shape[3]),
                _mix(shape[2], form[3]),
                _mix(_mix(shape[1], form[2]), shape[3]),
                _mix(_mix(shape[2], form[3]), shape[4]),
                _mix(_mix(form[1], form[2]), _mix(form[3], form[4])),
                _mix(left, form[3]),
                _mix(form[2], word),
                _mix(left, word),
                _mix(_mix(left, word), after),
                _mix(_mix(left, word), _token(text, token + 1, 1)),
                _mix(left, _token(text, token - 1 - ruled, 0)),
                _mix(_mix(shape[2], word), after),
                _mix(_mix(_token(text, token - 1, 1), form[3]), _token(text, token + 1, 1)),
                _mix(opening, _mix(shape[2], shape[3])),
                uint64(ending),
                uint64(starting),
                uint64(passing),
                _mix(_mix(ending, starting), passing),
            ):
                values[filled] = value
                filled += 1
            # A gap with a space in it shares no weight with one without.
            kind = 1 + ruled + (ruled and text.tokens[token - 1, 1] < at)
            for feature in range(_GAP_FEATURES):
                rows[count, feature] = _row(4 * feature + kind, values[feature])
            positions[count], verdicts[count] = at, ruled
            count += 1
    return positions[:count], verdicts[:count], rows[:count]


@kernel
def end_features(text: Text, ruled: Flags) -> tuple[NDArray[np.int32], Rows]:
    """The tokens that might begin a sentence, and their features. `ruled` has the rules' verdicts.

    A word in lower case after another word never does.
    """
    size, count = len(ruled), 0
    firsts, rows = np.empty(size, np.int32), np.empty((size, _END_FEATURES), np.int32)
    form, shape = np.empty(size + 6, np.uint64), np.empty(size + 6, np.uint64)
    for token in range(len(form)):
        form[token], shape[token] = _token(text, token - 3, 0), _token(text, token - 3, 1)
    since = 0
    for token in range(1, size):
        since += 1
        left, right = token + 2, token + 3
        start = text.tokens[token, 0]
        spaced, initial = uint64(text.tokens[token - 1, 1] < start), _at(text, start, 1)
        if initial == _LOWER and _at(text, text.tokens[token - 1, 1] - 1, 1) == _LOWER:
            continue
        for feature, value in enumerate(
            (
                initial,
                form[left],
                shape[left],
                _mix(form[left], initial),
                _mix(form[right], initial),
                _mix(_mix(form[right], initial), shape[left]),
                _mix(_mix(form[right], initial), form[left]),
                _mix(shape[left], shape[right]),
                _mix(form[left - 1], form[left]),
                _mix(_mix(form[left - 1], form[left]), initial),
                _mix(_mix(shape[left - 1], form[left]), shape[right]),
                _mix(_mix(form[left - 1], shape[left]), shape[right]),
                _mix(_mix(form[left - 2], shape[left - 1]), form[left]),
                _mix(_mix(shape[left - 2], shape[left - 1]), _mix(shape[left], shape[right])),
                _mix(_mix(shape[left - 1], shape[left]), _mix(shape[right], shape[right + 1])),
                _mix(_mix(shape[left], shape[right]), _mix(shape[right + 1], shape[right + 2])),
                _mix(_mix(form[right], initial), form[right + 1]),
                _mix(_mix(form[right], initial), shape[right + 1]),
                _mix(_mix(shape[left], shape[right]), form[right + 1]),
                _mix(_mix(form[left], shape[right]), shape[right + 1]),
                _mix(_mix(min(since, 6), shape[left]), initial),
                _mix(_mix(min(since, 6), form[left]), shape[left - 1]),
                _mix(_mix(min(size - token, 5), shape[left]), shape[right]),
                _mix(_run(text, start - 4, start + 1, 1), initial),
            )
        ):
            rows[count, feature] = _row(2 * feature + ruled[token], _mix(value, spaced))
        firsts[count], count, since = token, count + 1, since * (not ruled[token])
    return firsts[:count], rows[:count]


@inlined
def _score(weights: Weights, features: Rows, verdict: bool) -> float:
    score = _PRIOR if verdict else -_PRIOR
    for row in features:
        score += weights[row]
    return score


@kernel
def fit_weights(rows: Rows, verdicts: Flags, truth: Flags, orders: NDArray[np.int32]) -> Weights:
    """Logistic regression by AdaGrad. Gaps that are settled take no step, so few weights move."""
    weights, squares = np.zeros(1 << BITS, np.float32), np.zeros(1 << BITS, np.float32)
    for order in orders:
        for gap in order:
            slope = 1 / (1 + np.exp(-_score(weights, rows[gap], verdicts[gap]))) - truth[gap]
            if abs(slope) > _SETTLED:
                for row in rows[gap]:
                    squares[row] += slope * slope
                    weights[row] -= _RATE * slope / np.sqrt(squares[row] + _DAMPING)
    return weights


# These two take a text's arrays singly, which numba passes much faster than a named tuple.
@kernel
def split_tokens(
    codes: NDArray[np.uint32],
    characters: NDArray[np.uint32],
    ruled: NDArray[np.int32],
    weights: Weights,
    lexicon: Lexicon,
    opened: int,
) -> NDArray[np.int32]:
    """The start and end of each token, once the rules' are cut and joined. None are given if
    nothing changes, which is usual and spares the caller their conversion."""
    text = Text(codes, characters, ruled)
    positions, verdicts, rows = gap_features(text, lexicon, opened, ruled[:0])
    changes = False
    for gap in range(len(positions)):
        begins = _score(weights, rows[gap], verdicts[gap]) > 0
        changes, verdicts[gap] = changes or begins != verdicts[gap], begins
    if not changes:
        return ruled[:0]
    tokens, count, gap = np.empty((len(text.codes), 2), np.int32), 0, 0
    for start, end in text.tokens:
        for at in range(start, end):
            begins = at == start
            if gap < len(positions) and positions[gap] == at:
                begins, gap = verdicts[gap], gap + 1
            if begins:
                tokens[count, 0] = at
                count += 1
            tokens[count - 1, 1] = at + 1
    return tokens[:count]


@kernel
def split_sentences(
    codes: NDArray[np.uint32],
    characters: NDArray[np.uint32],
    tokens: NDArray[np.int32],
    weights: Weights,
    ruled: Flags,
) -> NDArray[np.int32]:
    """The tokens, after the first, that begin a sentence."""
    firsts, rows = end_features(Text(codes, characters, tokens), ruled)
    count = 0
    for at, first in enumerate(firsts):
        if _score(weights, rows[at], ruled[first]) > 0:
            firsts[count], count = first, count + 1
    return firsts[:count]
