"""What a template reads at a state, in words. The kernels see only its hash."""

import unicodedata
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.events.decision import Input
from streaming_bls.features.templates import ATOM, POSITION
from streaming_bls.features.words import CONFIRMED, CROSSED, SHAPE_LENGTH

_NONE, _OUTSIDE = "(none)", "(edge)"
_SHAPES = {"Nd": "0", "Ll": "x", "Lo": "x", "Lu": "X", "Lt": "X"}


class Reading(NamedTuple):
    """One sentence, at one state."""

    sentence: Input
    attributes: NDArray[np.uint32]  # With what the lexicon filled in.
    labels: Sequence[str]
    base: Sequence[object]  # A base's answer for each token.
    state: Sequence[int]
    fields: Mapping[str, int]

    def of(self, template: str, column: int) -> str:
        return " ".join(self._atom(atom, column) for atom in template.split())

    def _atom(self, atom: str, column: int) -> str:
        match = ATOM.fullmatch(atom)
        assert match is not None
        if match["near"]:
            token = self.state[POSITION] + int(match["offset"])
            return self._attribute(match["near"], token, column)
        value = self.state[self.fields[match["field"]]]
        if match["attribute"]:
            return _NONE if value < 0 else self._attribute(match["attribute"], value, column)
        return self._label(value + 1) if match["field"].endswith("previous") else str(value)

    def _attribute(self, name: str, token: int, column: int) -> str:
        if not 0 <= token < len(self.sentence.tokens):
            return _OUTSIDE
        word = self.sentence.tokens[token]
        match name.rstrip("12345"):
            case "lower":
                return word.lower()
            case "prefix":
                return word.lower()[: int(name[-1])]
            case "suffix":
                return word.lower()[-int(name[-1]) :]
            case "shape":
                shapes = (_SHAPES.get(unicodedata.category(each), each) for each in word)
                return "".join(shape for shape, _ in groupby(shapes))[:SHAPE_LENGTH]
            case "tag" | "coarse":
                return self.sentence.columns[column][token][: 1 if name == "coarse" else None]
            case "confirmed":
                return self._label(self.attributes[token, CONFIRMED])
            case "crossed":
                return self._label(self.attributes[token, CROSSED] & 0xFFFF)
            case "base":
                return str(self.base[token]) if self.base else _NONE
        return word

    def _label(self, number: int) -> str:
        return self.labels[number - 1] if number else _NONE
