"""The lexicon: a table of what users last said about each word, read as features.

Weights need several examples of a word. With these attributes the policy learns once how far to
trust the last confirmed label, and what to try after a crossed-out one, and then needs a single
example. A sentence is learned before it is remembered, so it never sees its own answers.
"""

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined
from streaming_bls.features.words import CONFIRMED, CROSSED, LOWER, word_slot
from streaming_bls.weights.lanes import prefetch
from streaming_bls.weights.table import Table, new_table, touch

# A row holds the low 24 bits of its word's hash, then labels counted from 1, with 0 for none.
_CHECK, _CONFIRMED, _CROSSED, _CROSSED_EARLIER = range(4)
LEXICON_WIDTH = 4
NO_LEXICON = new_table(0, LEXICON_WIDTH, 0)


@inlined
def look_up(lexicon: NDArray[np.float32], token: NDArray[np.uint32]) -> None:
    """Fill in the attributes of one token."""
    entry = lexicon[word_slot(token, len(lexicon))]
    known = entry[_CHECK] == _check(token)
    token[CONFIRMED] = known * int(entry[_CONFIRMED])
    token[CROSSED] = known * (int(entry[_CROSSED]) + (int(entry[_CROSSED_EARLIER]) << 16))


@inlined
def prefetch_entry(lexicon: NDArray[np.float32], token: NDArray[np.uint32]) -> None:
    prefetch(lexicon[word_slot(token, len(lexicon))].ctypes.data)


@inlined
def remember(lexicon: Table, token: NDArray[np.uint32], label: int, confirmed: bool) -> None:
    """A word takes its row over from any other that had it."""
    row = word_slot(token, len(lexicon.values))
    entry = lexicon.values[row]
    if entry[_CHECK] != _check(token):
        entry[_CHECK], entry[_CONFIRMED], entry[_CROSSED] = _check(token), 0, 0
    elif confirmed and entry[_CONFIRMED] == label + 1 and not entry[_CROSSED]:
        return
    if confirmed:
        entry[_CONFIRMED], entry[_CROSSED], entry[_CROSSED_EARLIER] = label + 1, 0, 0
    elif entry[_CROSSED] != label + 1:
        entry[_CROSSED], entry[_CROSSED_EARLIER] = label + 1, entry[_CROSSED]
    touch(lexicon, row)


@inlined
def _check(token: NDArray[np.uint32]) -> np.float32:
    return np.float32(token[LOWER] & 0xFFFFFF)
