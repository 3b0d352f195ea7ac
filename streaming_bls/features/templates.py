"""Feature templates: written as text, and evaluated on search states by one kernel.

A state is a row of integers. A template joins up to three atoms with spaces:

    lower[-1]    an attribute of the token at an offset from the state's position
    top.lower    an attribute of the token that the state's field `top` holds
    previous     the value of the state's field `previous`

A template that reads `tag` (an input column) or `coarse` (its first character) stands once for
each column. Changing a task's templates changes what stored weights mean: see `Spec`.
"""

import re
import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined
from streaming_bls.features.words import (
    ATTRIBUTES,
    CONFIRMED,
    FORM,
    LOWER,
    column_attribute,
    word_row,
)

# Every state begins with these fields. Tokens are numbered through the whole batch.
POSITION, FIRST, END = range(3)
NO_TOKEN = -1
_VALUE = -1  # In place of an attribute: the field itself.
_PARTS = 3
_ATOM = re.compile(r"(?P<near>\w+)\[(?P<offset>[+-]?\d)]|(?P<field>\w+)(?:\.(?P<attribute>\w+))?")
_FIRST, _SECOND, _THIRD = np.array(
    [0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], np.uint64
)

Atom = tuple[int, int, int]  # Field, offset, attribute.


class Templates(NamedTuple):
    """The first `fixed` templates read the position alone, so their scores can be reused.

    They read the atoms up to `fixed_atoms`; the others read the rest. Atom 0 is always zero.
    """

    atoms: NDArray[np.int32]
    parts: NDArray[np.uint32]  # For each template, its three atoms and its seed.
    paces: NDArray[np.float32]  # For each template, a factor on the learning rate.
    fixed: int
    fixed_atoms: int


def compile_templates(
    texts: Sequence[str],
    fields: Mapping[str, int],
    columns: int,
    attributes: Mapping[str, int] = ATTRIBUTES,
) -> Templates:
    parsed: dict[str, list[Atom]] = {}
    for text in texts:
        reads_column = re.search(r"\b(tag|coarse)\b", text)
        for column in range(columns if reads_column else 1):
            tag, coarse = column_attribute(column), column_attribute(column, coarse=True)
            names = {**attributes, "tag": tag, "coarse": coarse}
            parsed[f"{text}/{column}"] = [_atom(part, fields, names) for part in text.split()]
    fixed = [name for name, used in parsed.items() if all(atom[0] == POSITION for atom in used)]
    atoms: list[Atom] = [(POSITION, 0, _VALUE)]
    parts, paces, boundaries = [], [], []
    for group in (fixed, [name for name in parsed if name not in fixed]):
        start = len(atoms)
        atoms += sorted({atom for name in group for atom in parsed[name]})
        for name in group:
            indices = [atoms.index(atom, start) for atom in parsed[name]]
            parts.append([*indices, *[0] * (_PARTS - len(indices)), zlib.crc32(name.encode())])
            paces.append(_pace(parsed[name]))
        boundaries.append(len(atoms))
    return Templates(
        np.array(atoms, np.int32),
        np.array(parts, np.uint32),
        np.array(paces, np.float32),
        len(fixed),
        boundaries[0],
    )


def _pace(atoms: list[Atom]) -> float:
    """What is specific to a word is seen seldom, and has to be learned in few steps."""
    if atoms in ([(POSITION, 0, FORM)], [(POSITION, 0, LOWER)]):
        return 2.0
    return 1.5 if any(attribute == CONFIRMED for _, _, attribute in atoms) else 1.0


def _atom(text: str, fields: Mapping[str, int], attributes: Mapping[str, int]) -> Atom:
    match = _ATOM.fullmatch(text)
    if match is None:
        raise ValueError(f"{text!r} is not a template atom")
    if match["near"]:
        return POSITION, int(match["offset"]), attributes[match["near"]]
    attribute = attributes[match["attribute"]] if match["attribute"] else _VALUE
    return fields[match["field"]], 0, attribute


@inlined
def read_atoms(
    atoms: NDArray[np.int32],
    attributes: NDArray[np.uint64],
    state: NDArray[np.int32],
    out: NDArray[np.uint64],
) -> None:
    first, end = state[FIRST], state[END]
    for index in range(len(out)):
        value = state[np.uint32(atoms[index, 0])] + atoms[index, 1]
        if atoms[index, 2] == _VALUE:
            out[index] = value + 3
        else:
            row = word_row(attributes, first, end, value)
            out[index] = attributes[np.uint32(row), np.uint32(atoms[index, 2])]


@inlined
def hash_templates(
    parts: NDArray[np.uint32], atoms: NDArray[np.uint64], bits: int, out: NDArray[np.uint32]
) -> None:
    """The row of each template in a table of 2^bits rows."""
    shift = np.uint64(64 - bits)
    for index in range(len(out)):
        joined = (
            (atoms[parts[index, 0]] + np.uint64(parts[index, 3])) * _FIRST
            + atoms[parts[index, 1]] * _SECOND
            + atoms[parts[index, 2]] * _THIRD
        )
        out[index] = (joined ^ (joined >> np.uint64(32))) * _FIRST >> shift
