"""The lexicon: a table of what users last said about each word, read as features.

Weights need several examples of a word. With these attributes the policy learns once how far to
trust the last confirmed label, and what to try after a crossed-out one, and then needs a single
example. A sentence is learned before it is remembered, so it never sees its own answers.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined
from streaming_bls.features.words import CONFIRMED, CROSSED, LOWER, word_slot
from streaming_bls.weights.lanes import prefetch
from streaming_bls.weights.state import State
from streaming_bls.weights.table import Table, new_table, touch

# An entry holds the low 24 bits of its word's hash, then labels counted from 1, with 0 for none.
_CHECK, _CONFIRMED, _CROSSED, _CROSSED_EARLIER = range(4)
_VOTES, _SIGHTINGS, _DISSENTS = 0, 2, 3
_USUAL_FROM, _DISSENTS_KEPT = 20, 0.998  # Sightings; and at each confirmation.
_MOST_SIGHTINGS, _KEPT_AT_DISSENT = 250.0, 0.85


class Lexicon(NamedTuple):
    """A word's label has a vote for each time that the word was seen, and loses some at each
    dissent in a row. It stands while it has any, so a common word's entry is steady."""

    entries: Table
    support: Table


NO_LEXICON = Lexicon(new_table(0, 4, 0), new_table(0, 4, 0))


def new_lexicon(state: State, rows: int) -> Lexicon:
    return Lexicon(
        state.table("lexicon", rows, 4, served=True),
        state.table("lexicon_support", rows, 4, served=False),
    )


@inlined
def look_up(lexicon: Lexicon, token: NDArray[np.uint32]) -> None:
    """Fill in the attributes of one token."""
    entry = lexicon.entries.values[_row(lexicon, token)]
    known = entry[_CHECK] == _check(token)
    token[CONFIRMED] = known * int(entry[_CONFIRMED])
    token[CROSSED] = known * (int(entry[_CROSSED]) + (int(entry[_CROSSED_EARLIER]) << 16))


@inlined
def prefetch_entry(lexicon: Lexicon, token: NDArray[np.uint32]) -> None:
    prefetch(lexicon.entries.values[_row(lexicon, token)].ctypes.data)


@inlined
def sightings(lexicon: Lexicon, token: NDArray[np.uint32]) -> float:
    """How often a word has had a label confirmed or corrected."""
    row = _row(lexicon, token)
    entry = lexicon.entries.values[row]
    if entry[_CHECK] != _check(token) or not entry[_CONFIRMED]:
        return 0.0
    # A label with no sightings is from a model of format version 1, which did not count them.
    return lexicon.support.values[row, _SIGHTINGS] or _MOST_SIGHTINGS


@inlined
def dissents_from_usual(lexicon: Lexicon, token: NDArray[np.uint32], label: int) -> float:
    """How often a common word was lately denied its usual `label`. Infinite for any other."""
    row = _row(lexicon, token)
    is_usual = lexicon.entries.values[row, _CONFIRMED] == label + 1
    is_common = sightings(lexicon, token) >= _USUAL_FROM
    return lexicon.support.values[row, _DISSENTS] if is_usual and is_common else np.inf


@inlined
def remember(lexicon: Lexicon, token: NDArray[np.uint32], label: int, confirmed: bool) -> None:
    """A word takes its row over from any other that had it."""
    row = _row(lexicon, token)
    entry, support = lexicon.entries.values[row], lexicon.support.values[row]
    if entry[_CHECK] != _check(token):
        entry[_CHECK], entry[_CONFIRMED], entry[_CROSSED] = _check(token), 0, 0
        support[_VOTES] = support[_SIGHTINGS] = support[_DISSENTS] = 0
    if confirmed:
        agrees = entry[_CONFIRMED] == label + 1
        support[_VOTES] = support[_SIGHTINGS] = min(support[_SIGHTINGS] + 1, _MOST_SIGHTINGS)
        support[_DISSENTS] = support[_DISSENTS] * _DISSENTS_KEPT + (not agrees)
        touch(lexicon.support, row)
        if agrees and not entry[_CROSSED]:
            return
        entry[_CONFIRMED], entry[_CROSSED], entry[_CROSSED_EARLIER] = label + 1, 0, 0
    elif entry[_CROSSED] != label + 1:
        entry[_CROSSED], entry[_CROSSED_EARLIER] = label + 1, entry[_CROSSED]
    touch(lexicon.entries, row)


@inlined
def outvotes(
    lexicon: Lexicon, token: NDArray[np.uint32], label: int, confirmed: bool, odds: float
) -> bool:
    """Whether a word's label has the votes to stand against a verdict, which then costs it some.

    `odds` on the label stand in for votes never counted.
    """
    row = _row(lexicon, token)
    entry, support = lexicon.entries.values[row], lexicon.support.values[row]
    if not entry[_CONFIRMED] or entry[_CHECK] != _check(token):
        return False
    if not support[_VOTES]:
        support[_VOTES] = support[_SIGHTINGS] = min(max(odds, 1.0), _MOST_SIGHTINGS)
        touch(lexicon.support, row)
    if (entry[_CONFIRMED] == label + 1) == confirmed:
        return False
    support[_VOTES] = max(support[_VOTES] * _KEPT_AT_DISSENT - 0.5, 0.5)
    support[_DISSENTS] += 1
    touch(lexicon.support, row)
    return support[_VOTES] > 1


@inlined
def _row(lexicon: Lexicon, token: NDArray[np.uint32]) -> int:
    return word_slot(token, len(lexicon.entries.values))


@inlined
def _check(token: NDArray[np.uint32]) -> np.float32:
    return np.float32(token[LOWER] & 0xFFFFFF)
