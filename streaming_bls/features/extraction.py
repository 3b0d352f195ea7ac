"""Hashing templates into the rows of a weight table.

Most of a template's work depends on the position alone. That part is done for a whole sentence at
once, sixteen positions to an instruction, and a state then adds only the atoms of its own fields.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64
from numpy.typing import NDArray

from streaming_bls.compiled import inlined, inner
from streaming_bls.features.hash_lanes import HASH_LANES, load_hashes, splat_hash, store_hashes
from streaming_bls.features.templates import END, FIRST, POSITION, REACH, VALUE, Templates
from streaming_bls.features.words import word_row

_SCRAMBLER = 0x9E3779B1


class Sheet(NamedTuple):
    """The features of one sentence at a time, for a table of 2^bits rows."""

    bits: int
    window: NDArray[np.uint32]  # By attribute, then position, with `REACH` more on each side.
    # By template, then position: a row, which a state's other fields may yet move.
    hashes: NDArray[np.uint32]
    atoms: NDArray[np.uint32]


def new_sheet(
    templates: Templates, attributes: NDArray[np.uint32], bits: int, longest: int
) -> Sheet:
    # A parser's position goes one past the last token.
    positions = (longest // HASH_LANES + 1) * HASH_LANES
    return Sheet(
        bits,
        np.empty((attributes.shape[1], positions + 2 * REACH), np.uint32),
        np.empty((len(templates.seeds), positions), np.uint32),
        np.empty(len(templates.atoms), np.uint32),
    )


@inner
def hash_sentence(
    templates: Templates, attributes: NDArray[np.uint32], first: int, end: int, sheet: Sheet
) -> None:
    """Fill in `sheet.hashes` for the sentence with the tokens from `first` to `end`."""
    window, length = sheet.window, end - first
    for at in range(uint64(length + 2 * REACH + 1)):
        token = attributes[word_row(attributes, first, end, first + int64(at) - REACH)]
        for attribute in range(len(window)):
            window[attribute, at] = token[attribute]
    scrambler, half, shift = splat_hash(_SCRAMBLER), splat_hash(16), splat_hash(32 - sheet.bits)
    for template, near in enumerate(templates.near):
        one, two, three = (
            window[uint32(near[0, 2])],
            window[uint32(near[1, 2])],
            window[uint32(near[2, 2])],
        )
        for at in range(0, length + 1, HASH_LANES):
            joined = (
                splat_hash(templates.seeds[template, 0])
                + load_hashes(one, REACH + at + near[0, 1]) * splat_hash(near[0, 3])
                + load_hashes(two, REACH + at + near[1, 1]) * splat_hash(near[1, 3])
                + load_hashes(three, REACH + at + near[2, 1]) * splat_hash(near[2, 3])
            )
            rows = (joined ^ (joined >> half)) * scrambler >> shift
            store_hashes(
                sheet.hashes[template], at, rows ^ splat_hash(templates.seeds[template, 1])
            )


@inlined
def hash_state(
    templates: Templates,
    attributes: NDArray[np.uint32],
    state: NDArray[np.int32],
    sheet: Sheet,
    out: NDArray[np.uint32],
) -> None:
    """Write the rows of the other templates."""
    first, end, values = state[FIRST], state[END], sheet.atoms
    for index in range(len(values)):
        atom = templates.atoms[index]
        value = int64(state[uint32(atom[0])])
        if atom[2] != VALUE:
            value = attributes[uint32(word_row(attributes, first, end, value)), uint32(atom[2])]
        values[index] = value * atom[3]
    begun = sheet.hashes[templates.fixed :, uint32(state[POSITION] - first)]
    for index in range(len(out)):
        parts = templates.parts[index]
        joined = uint32(values[parts[0]] + values[parts[1]] + values[parts[2]])
        out[index] = (begun[index] ^ joined ^ (joined >> 13)) & ((1 << sheet.bits) - 1)
