"""Hashing templates into the rows of a weight table.

Most of a template's work depends on the position alone. That part is done for a whole sentence at
once, sixteen positions to an instruction, and a state then adds only the atoms of its own fields.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64
from numpy.typing import NDArray

from streaming_bls.compiled import also_compiled, inlined, inner
from streaming_bls.features.hash_lanes import HASH_LANES, load_hashes, splat_hash, store_hashes
from streaming_bls.features.templates import (
    ATTRIBUTE,
    END,
    FACTOR,
    FIELD,
    FIRST,
    OFFSET,
    PARTS,
    POSITION,
    REACH,
    VALUE,
    Templates,
)
from streaming_bls.features.words import word_row

_SCRAMBLER = 0x9E3779B1


class ExtractedFeatures(NamedTuple):
    """The features of one sentence at a time, for a table of 2^bits rows."""

    bits: int
    window: NDArray[np.uint32]  # By attribute, then position, with `REACH` more on each side.
    # By template, then position: a row, which a state's other fields may yet move.
    hashes: NDArray[np.uint32]
    atoms: NDArray[np.uint32]


@also_compiled
def new_extracted(
    templates: Templates, attributes: NDArray[np.uint32], bits: int, longest: int
) -> ExtractedFeatures:
    # A parser's position goes one past the last token.
    positions = (longest // HASH_LANES + 1) * HASH_LANES
    return ExtractedFeatures(
        bits,
        np.empty((attributes.shape[1], positions + 2 * REACH), np.uint32),
        np.empty((len(templates.seeds), positions), np.uint32),
        np.empty(len(templates.atoms), np.uint32),
    )


@inner
def hash_sentence(
    templates: Templates,
    attributes: NDArray[np.uint32],
    first: int,
    end: int,
    extracted: ExtractedFeatures,
) -> None:
    """Fill in `extracted.hashes` for the sentence with the tokens from `first` to `end`."""
    window, length = extracted.window, end - first
    for at in range(uint64(length + 2 * REACH + 1)):
        token = attributes[word_row(attributes, first, end, first + int64(at) - REACH)]
        for attribute in range(len(window)):
            window[attribute, at] = token[attribute]
    scrambler, half, shift = splat_hash(_SCRAMBLER), splat_hash(16), splat_hash(32 - extracted.bits)
    for template, near in enumerate(templates.near):
        seed, place = templates.seeds[template, 0], templates.seeds[template, 1]
        for at in range(0, length + 1, HASH_LANES):
            joined = splat_hash(seed)
            for part in range(PARTS):
                attribute, start = window[uint32(near[part, ATTRIBUTE])], at + near[part, OFFSET]
                factor = splat_hash(near[part, FACTOR])
                joined = joined + load_hashes(attribute, REACH + start) * factor
            rows = (joined ^ (joined >> half)) * scrambler >> shift
            store_hashes(extracted.hashes[template], at, rows ^ splat_hash(place))


@inlined
def hash_state(
    templates: Templates,
    attributes: NDArray[np.uint32],
    state: NDArray[np.int32],
    extracted: ExtractedFeatures,
    out: NDArray[np.uint32],
) -> None:
    """Write the rows of the other templates."""
    first, end, values = state[FIRST], state[END], extracted.atoms
    for index in range(len(values)):
        atom = templates.atoms[index]
        value = int64(state[uint32(atom[FIELD])])
        if atom[ATTRIBUTE] != VALUE:
            row = word_row(attributes, first, end, value)
            value = attributes[uint32(row), uint32(atom[ATTRIBUTE])]
        values[index] = value * atom[FACTOR]
    begun = extracted.hashes[templates.fixed :, uint32(state[POSITION] - first)]
    for index in range(len(out)):
        parts = templates.parts[index]
        joined = uint32(values[parts[0]] + values[parts[1]] + values[parts[2]])
        out[index] = (begun[index] ^ joined ^ (joined >> 13)) & ((1 << extracted.bits) - 1)
