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
_VOTES, _LAST_DISSENT, _CONFIRMATIONS, _DISSENTS = range(4)
_MOST_VOTES, _FIRM_VOTES = 250.0, 4.0
# After this many confirmations, it takes that many dissents to be believed in full.
_COMMON_FROM, _BELIEVED_DISSENTS = 20.0, 12.0
_DISSENTS_KEPT = 0.998  # At each confirmation.
_EVENT_NUMBERS = 1 << 24  # What a float holds exactly.


class Lexicon(NamedTuple):
    """Each confirmation is a vote for an entry's label, and each dissent halves the votes. The
    label stands while it has any, so a few slips do not outweigh a thousand confirmations."""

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
def has_firm_view(lexicon: Lexicon, token: NDArray[np.uint32]) -> bool:
    row = _row(lexicon, token)
    entry, votes = lexicon.entries.values[row], lexicon.support.values[row, _VOTES]
    # A label with no votes is from a model of format version 1, which did not count them.
    return entry[_CHECK] == _check(token) and entry[_CONFIRMED] > 0 and not 0 < votes < _FIRM_VOTES


@inlined
def credit_of_dissent(lexicon: Lexicon, token: NDArray[np.uint32], label: int) -> float:
    """How far to believe that a word does not have `label`, which may be its usual one."""
    row = _row(lexicon, token)
    entry, support = lexicon.entries.values[row], lexicon.support.values[row]
    is_usual = entry[_CHECK] == _check(token) and entry[_CONFIRMED] == label + 1
    if not is_usual or support[_CONFIRMATIONS] < _COMMON_FROM:
        return 1.0
    return min((support[_DISSENTS] + 1) / _BELIEVED_DISSENTS, 1.0) ** 2


@inlined
def remember(lexicon: Lexicon, token: NDArray[np.uint32], label: int, confirmed: bool) -> None:
    """A word takes its row over from any other that had it."""
    row = _row(lexicon, token)
    entry, support = lexicon.entries.values[row], lexicon.support.values[row]
    if entry[_CHECK] != _check(token):
        entry[_CHECK], entry[_CONFIRMED], entry[_CROSSED] = _check(token), 0, 0
        support[_VOTES] = support[_CONFIRMATIONS] = support[_DISSENTS] = 0
    if confirmed:
        agrees = entry[_CONFIRMED] == label + 1
        support[_VOTES] = min(support[_VOTES] * agrees + 1, _MOST_VOTES)
        support[_CONFIRMATIONS] = min(support[_CONFIRMATIONS] * agrees + 1, _MOST_VOTES)
        support[_DISSENTS] *= _DISSENTS_KEPT
        touch(lexicon.support, row)
        if agrees and not entry[_CROSSED]:
            return
        entry[_CONFIRMED], entry[_CROSSED], entry[_CROSSED_EARLIER] = label + 1, 0, 0
    elif entry[_CROSSED] != label + 1:
        entry[_CROSSED], entry[_CROSSED_EARLIER] = label + 1, entry[_CROSSED]
    touch(lexicon.entries, row)


@inlined
def outvotes(
    lexicon: Lexicon,
    token: NDArray[np.uint32],
    label: int,
    confirmed: bool,
    odds: float,
    event: int,
) -> bool:
    """Whether a word's label has the votes to stand against a verdict, which then costs it half.

    An event dissents once for each word. `odds` on the label stand in for votes never counted.
    """
    row = _row(lexicon, token)
    entry, support = lexicon.entries.values[row], lexicon.support.values[row]
    if not entry[_CONFIRMED] or entry[_CHECK] != _check(token):
        return False
    if not support[_VOTES]:
        support[_VOTES] = support[_CONFIRMATIONS] = min(max(odds, 1.0), _MOST_VOTES)
        touch(lexicon.support, row)
    if (entry[_CONFIRMED] == label + 1) == confirmed:
        return False
    if support[_LAST_DISSENT] != event % _EVENT_NUMBERS + 1:
        support[_LAST_DISSENT] = event % _EVENT_NUMBERS + 1
        support[_VOTES] = max(support[_VOTES] / 2, 0.5)
        support[_DISSENTS] += 1
        touch(lexicon.support, row)
    return support[_VOTES] > 1


@inlined
def _row(lexicon: Lexicon, token: NDArray[np.uint32]) -> int:
    return word_slot(token, len(lexicon.entries.values))


@inlined
def _check(token: NDArray[np.uint32]) -> np.float32:
    return np.float32(token[LOWER] & 0xFFFFFF)
