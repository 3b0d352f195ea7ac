"""Feature templates: written as text, and compiled to the arrays that `extraction` reads.

A state is a row of integers. A template joins up to three atoms with spaces:

    lower[-1]    an attribute of the token at an offset from the state's position
    top.lower    an attribute of the token that the state's field `top` holds
    previous     the value of the state's field `previous`

A template that reads `tag` (an input column) or `coarse` (its first character) stands once for
each column. Changing a task's templates changes what stored weights mean: see `Spec`.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.features.words import ATTRIBUTES, CONFIRMED, FORM, LOWER, column_attribute

# Every state begins with these fields. Tokens are numbered through the whole batch.
POSITION, FIRST, END = range(3)
NO_TOKEN = -1
VALUE = -1  # In place of an attribute: the field itself.
REACH = 3  # The largest offset.
PARTS = 3
_OF_FEW_WORDS = {
    ATTRIBUTES[name] for name in ("form", "lower", "prefix3", "suffix3", "suffix4", "suffix5")
}
ATOM = re.compile(r"(?P<near>\w+)\[(?P<offset>-?[0-3])]|(?P<field>\w+)(?:\.(?P<attribute>\w+))?")


class Atom(NamedTuple):
    field: int
    offset: int
    attribute: int
    factor: int  # A template's hash sums its atoms' values, each times its own factor.


FIELD, OFFSET, ATTRIBUTE, FACTOR = range(4)  # An atom as a row of an array.
_NOTHING = Atom(POSITION, 0, FORM, 0)


class Templates(NamedTuple):
    """The first `fixed` templates read the position alone, so their scores can be reused."""

    # Fixed templates that differ by a shift have one seed, and their own places among eight rows.
    # So a word's features as it passes through the window share cache lines.
    seeds: NDArray[np.uint32]  # For each template, its seed and its place.
    near: NDArray[np.int32]  # For each template, three atoms at offsets from the position.
    atoms: NDArray[np.int32]  # The atoms that read other fields.
    parts: NDArray[np.uint32]  # For each template after the fixed ones, three of those.
    paces: NDArray[np.float32]  # For each template, a factor on the learning rate.
    shared: NDArray[np.bool_]  # And whether many words share each of its features.
    fixed: int


def feature_names(texts: Sequence[str], columns: int) -> list[tuple[str, int]]:
    """The template and the input column of each of a state's rows. The fixed ones come first."""
    names = dict.fromkeys(
        (text, column)
        for text in texts
        for column in range(columns if re.search(r"\b(tag|coarse)\b", text) else 1)
    )
    return sorted(names, key=lambda name: not all("[" in atom for atom in name[0].split()))


def compile_templates(
    texts: Sequence[str],
    fields: Mapping[str, int],
    columns: int,
    attributes: Mapping[str, int] = ATTRIBUTES,
) -> Templates:
    order, parsed = feature_names(texts, columns), dict[tuple[str, int], list[Atom]]()
    for text, column in order:
        tag, coarse = column_attribute(column), column_attribute(column, coarse=True)
        names = {**attributes, "tag": tag, "coarse": coarse}
        parsed[text, column] = [_atom(part, fields, names) for part in text.split()]
    far = {name: [it for it in used if it.field != POSITION] for name, used in parsed.items()}
    atoms = [_NOTHING, *sorted({atom for used in far.values() for atom in used})]
    parts = [[atoms.index(it) for it in _filled(far[name])] for name in order if far[name]]
    near, seeds = [], []
    for name in order:
        shift, shape = _shape([it for it in parsed[name] if it.field == POSITION])
        near.append(_filled([it._replace(offset=it.offset + shift) for it in shape]))
        seeds.append([_checksum(parsed[name] if far[name] else shape), shift % 8])
    return Templates(
        np.array(seeds, np.uint32),
        np.array(near, np.int32),
        np.array(atoms, np.int32),
        np.array(parts, np.uint32).reshape(-1, PARTS),
        np.array([_pace(parsed[name]) for name in order], np.float32),
        np.array([_OF_FEW_WORDS.isdisjoint(it.attribute for it in parsed[name]) for name in order]),
        len(order) - len(parts),
    )


def _shape(near: list[Atom]) -> tuple[int, list[Atom]]:
    """A template's lowest offset, and its atoms from there: the same wherever it is shifted to."""
    shift = min((atom.offset for atom in near), default=0)
    return shift, sorted(_new_atom(POSITION, it.offset - shift, it.attribute) for it in near)


def _new_atom(field: int, offset: int, attribute: int) -> Atom:
    return Atom(field, offset, attribute, _checksum([field, offset, attribute]) >> 1 | 1)


def _checksum(numbers: Sequence[int] | Sequence[Atom]) -> int:
    digest = hashlib.blake2s(np.array(numbers, "<i4").tobytes(), digest_size=4).digest()
    return int.from_bytes(digest, "little")


def _filled(atoms: list[Atom]) -> list[Atom]:
    return atoms + [_NOTHING] * (PARTS - len(atoms))


def _pace(atoms: list[Atom]) -> float:
    """What is specific to a word is seen seldom, and has to be learned in few steps."""
    if [atom[:3] for atom in atoms] in ([(POSITION, 0, FORM)], [(POSITION, 0, LOWER)]):
        return 2.0
    return 1.5 if any(atom.attribute == CONFIRMED for atom in atoms) else 1.0


def _atom(text: str, fields: Mapping[str, int], attributes: Mapping[str, int]) -> Atom:
    match = ATOM.fullmatch(text)
    if match is None:
        raise ValueError(f"{text!r} is not a template atom")
    if match["near"]:
        return _new_atom(POSITION, int(match["offset"]), attributes[match["near"]])
    attribute = attributes[match["attribute"]] if match["attribute"] else VALUE
    return _new_atom(fields[match["field"]], 0, attribute)
