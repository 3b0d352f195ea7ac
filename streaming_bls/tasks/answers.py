"""The confidences and spans of a batch of answers, made from arrays and not token by token."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, count, pairwise
from operator import iadd

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import kernel
from streaming_bls.events.decision import CONFIDENCE, CONFIDENCE_STEPS, CONFIDENCES, Output
from streaming_bls.events.prediction import Span

_FLOATS = np.array(CONFIDENCES, object)
_CERTAIN = np.array(CONFIDENCE_STEPS, CONFIDENCE).tobytes()
_NO_TYPE = -1


def confidences_of(outputs: Sequence[Output]) -> list[list[float] | None]:
    """The `confidence` of each output."""
    packed = [output.packed_confidence for output in outputs]
    floats = _FLOATS.take(np.frombuffer(b"".join(packed), CONFIDENCE)).tolist()
    ends = pairwise(accumulate(map(len, packed), initial=0))
    return [floats[first // 2 : end // 2] or None for first, end in ends]


def scored_spans(outputs: Sequence[Output]) -> list[list[Span]]:
    """Each output's spans, as `spans_of` reads them, with the confidence of the weakest token."""
    labels = [output.labels or [] for output in outputs]
    starts = np.array([0, *accumulate(map(len, labels))])
    numbers: dict[str, int] = defaultdict(count().__next__)
    values = np.fromiter(map(numbers.__getitem__, reduce(iadd, labels, [])), np.int64, starts[-1])
    names = [label[2:] for label in numbers]
    type_of = {name: number for number, name in enumerate(names)} | {"": _NO_TYPE}
    types = np.array([type_of[name] for name in names], np.int64)
    inside = np.array([label[0] == "I" for label in numbers], np.bool_)
    packed = b"".join(
        [
            output.packed_confidence or _CERTAIN * len(own)
            for output, own in zip(outputs, labels, strict=True)
        ]
    )
    found, ends = _find_spans(values, types, inside, np.frombuffer(packed, CONFIDENCE), starts)
    kinds = np.array(names, object).take(found[0]).tolist()
    spans = [*map(Span, kinds, *found[1:3].tolist(), _FLOATS.take(found[3]).tolist())]
    return [spans[first:end] for first, end in pairwise(ends.tolist())]


@kernel
def _find_spans(
    values: NDArray[np.int64],
    types: NDArray[np.int64],
    inside: NDArray[np.bool_],
    confidences: NDArray[np.uint16],
    starts: NDArray[np.int64],
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Rows of types, starts, ends and confidences; and where each sentence's columns begin."""
    found, ends, spans = np.empty((4, len(values)), np.int64), np.zeros_like(starts), 0
    for sentence in range(len(starts) - 1):
        first, is_open = starts[sentence], False
        for token in range(first, starts[sentence + 1]):
            kind = types[values[token]]
            if is_open:  # The token after a span counts too, as it decides where the span ends.
                found[3, spans - 1] = min(found[3, spans - 1], confidences[token])
                is_open = inside[values[token]] and kind == found[0, spans - 1]
            if not is_open and kind != _NO_TYPE:
                found[0, spans], found[1, spans] = kind, token - first
                found[3, spans] = confidences[token]
                spans, is_open = spans + 1, True
            if is_open:
                found[2, spans - 1] = token - first + 1
        ends[sentence + 1] = spans
    return found[:, :spans], ends
