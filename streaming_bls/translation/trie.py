"""A trie as one open-addressing hash table, for the grammar's source sides and for n-grams.

Node 0 is the root. It is nobody's child, so 0 also stands for a child that does not exist.
"""

import numpy as np

from streaming_bls.compiled import inlined, kernel
from streaming_bls.features.hashing import mix, row_of
from streaming_bls.translation.arrays import Ints, check_indices, wide

ROOT = 0
_PARENT, _SYMBOL, _CHILD = range(3)


def index_trie(parents: Ints, symbols: Ints) -> Ints:
    """The table in which node n hangs under `parents[n]` by `symbols[n]`."""
    check_indices("a trie", parents, 0, len(parents), len(symbols))
    if not parents.size or parents[ROOT] or (parents[1:] >= np.arange(1, len(parents))).any():
        raise ValueError("a trie has a node before its parent")
    slots = np.zeros((2 << len(parents).bit_length(), 3), np.int32)
    _fill(slots, parents, symbols)
    return slots


@inlined
def child(slots: Ints, parent: int, symbol: int) -> int:
    return slots[_slot(slots, parent, symbol), _CHILD]


@inlined
def _slot(slots: Ints, parent: int, symbol: int) -> int:
    slot = row_of(mix(wide(parent) << 32, wide(symbol)), len(slots))
    while slots[slot, _CHILD] and (slots[slot, _PARENT], slots[slot, _SYMBOL]) != (parent, symbol):
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@kernel
def _fill(slots: Ints, parents: Ints, symbols: Ints) -> None:
    for node in range(1, len(parents)):
        slot = _slot(slots, parents[node], symbols[node])
        slots[slot, _PARENT] = parents[node]
        slots[slot, _SYMBOL] = symbols[node]
        slots[slot, _CHILD] = node
