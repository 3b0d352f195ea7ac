"""The chain CRF of `tag` and `chunk`: its features, and its outputs as labels."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import kernel
from streaming_bls.errors import SettingsError
from streaming_bls.events.decision import Input, Output
from streaming_bls.events.example import Example
from streaming_bls.features.extraction import ExtractedFeatures, hash_sentence, new_extracted
from streaming_bls.features.templates import Templates, compile_templates, feature_names
from streaming_bls.features.words import describe_words
from streaming_bls.policies.calibration import packed
from streaming_bls.policies.inference import part_scores
from streaming_bls.policies.loglinear import LogLinearPolicy
from streaming_bls.policies.sparse import distinct_rows
from streaming_bls.policies.structure import Parts, PerPart, Rows
from streaming_bls.policies.trellis import Trellis
from streaming_bls.scores.spans import labels_of, spans_of
from streaming_bls.spec import Spec
from streaming_bls.tasks import task_named
from streaming_bls.weights.lanes import padded
from streaming_bls.weights.state import Tensors

MAX_STATES = 625
_FEW_LABELS = 3  # Up to here the second order costs little, and is the default.
_TABLE_BITS = 24  # By default, a table has as many rows as give about 2^24 weights.

_WINDOW = (
    *("lower[-2]", "lower[-1]", "lower[0]", "lower[1]", "lower[2]"),
    *("lower[-1] lower[0]", "lower[0] lower[1]"),
    *("tag[-2]", "tag[-1]", "tag[0]", "tag[1]", "tag[2]"),
    *("tag[-2] tag[-1]", "tag[-1] tag[0]", "tag[0] tag[1]", "tag[1] tag[2]"),
    *("tag[-2] tag[-1] tag[0]", "tag[-1] tag[0] tag[1]", "tag[0] tag[1] tag[2]"),
    *("shape[-1]", "shape[0]", "shape[1]", "prefix3[0]", "suffix3[0]"),
)
_SPELLING = ("form[0]", "prefix1[0]", "prefix2[0]", "suffix1[0]", "suffix2[0]", "suffix4[0]")
_TEMPLATES = {"spans": _WINDOW, "tags": (*_WINDOW, *_SPELLING, "suffix3[-1]", "suffix3[1]")}


class ChainPolicy(LogLinearPolicy[Trellis]):
    """The table has the hashed rows, then a row for each label as the oldest one of a move."""

    # With a lower clip, `ce` spreads over a sentence's many outputs and spoils a warm start.
    adagrad_defaults = MappingProxyType({"ce": {"learning_rate": 0.05, "clip": 0.8}})

    def __init__(self, spec: Spec, constants: Tensors) -> None:
        super().__init__(spec, constants)
        count, order = len(spec.labels), spec.settings.order or 1
        _check_size(count, order)
        self._numbers = {label: number for number, label in enumerate(spec.labels)}
        self._task = task_named(spec.task)
        texts = _TEMPLATES[self._task.annotation]
        self._templates = compile_templates(texts, {}, spec.columns)
        self.feature_names = feature_names(texts, spec.columns)
        self._label_rows = np.arange(self.row_count, self.row_count + count, dtype=np.int32)
        follows = np.array([[self._may_follow(a, b) for b in spec.labels] for a in spec.labels])
        self._allowed = follows[:, None].copy() if order == 1 else np.tile(follows, (count, 1, 1))
        # A sentence starts as if after `O`. For tags any label serves: features see the edge.
        self._before = self._numbers.get("O", 0)
        self._start = self._before if order == 1 else self._before * (count + 1)
        self._states = count**order
        self.row_count += count
        self.width = _width(count, order)

    @classmethod
    def defaults(cls, spec: Spec) -> dict[str, Any]:
        count = len(spec.labels)
        order = spec.settings.order or (2 if 0 < count <= _FEW_LABELS else 1)
        bits = _TABLE_BITS - (_width(count, order) - 1).bit_length()
        return {"order": order, "bits": min(max(bits, 16), 20), "epochs": 10}

    def columns_of(self, labels: int) -> list[int]:
        """Where each weight of a row lies now, if it was made when there were only `labels`."""
        blocks = 1 if self.spec.settings.order == 1 else 1 + labels
        return [
            at * len(self.spec.labels) + label for at in range(blocks) for label in range(labels)
        ]

    def structures(self, inputs: Sequence[Input]) -> Iterator[Trellis]:
        attributes, starts = describe_words(inputs)
        longest = max((len(each.tokens) for each in inputs), default=0)
        extracted = new_extracted(
            self._templates, attributes, self.spec.settings.bits or 0, longest
        )
        for first, end in pairwise(starts.tolist()):
            rows, slots = _rows(
                self._templates, attributes, first, end, extracted, self._label_rows
            )
            yield Trellis(rows, slots, self._allowed, self._start)

    def output(self, structure: Trellis, given: Input, parts: Parts, scores: PerPart) -> Output:
        numbers, confidence = _read_path(structure, parts, scores)
        labels = [self.spec.labels[number] for number in numbers.tolist()]
        return Output(labels=labels, packed_confidence=packed(confidence))

    def parts(self, structure: Trellis, given: Input, output: Output) -> Parts | None:
        labels = output.labels or []
        if self._task.annotation == "spans":
            labels = labels_of(spans_of(labels), len(labels))
        if len(labels) != len(structure.slots) or not all(map(self._numbers.__contains__, labels)):
            return None
        return _write_path(structure, np.array([self._numbers[each] for each in labels], np.int32))

    def target(self, structure: Trellis, example: Example) -> PerPart | None:
        parts = self.parts(structure, example.input, Output(labels=example.labels))
        if parts is None:
            return None
        size = (len(structure.slots) + len(self.spec.labels)) * self._states
        return np.bincount(parts, minlength=size).astype(np.float64)

    def scores_of_swaps(
        self, structure: Trellis, weights: Rows, labels: list[str], token: int
    ) -> NDArray[np.float32]:
        """For each label at `token`, what the parts that it has a say in score, with the other
        `labels` as they are. One that cannot stand there scores minus infinity."""
        scores, count = part_scores(structure, weights, 1.0), len(labels)
        numbers = np.array([self._numbers[each] for each in labels], np.int32)
        swaps = np.full(len(self._numbers), -np.inf, np.float32)
        end = token + 1 + (self.spec.settings.order or 1)
        before, after = labels[token - 1] if token else "O", labels[token + 1 : token + 2] or ["O"]
        for label, number in self._numbers.items():
            if self._may_follow(before, label) and self._may_follow(label, after[0]):
                numbers[token] = number
                parts = _write_path(structure, numbers).reshape(2, count)
                swaps[number] = scores[parts[:, token:end]].sum()
        return swaps

    def _may_follow(self, previous: str, label: str) -> bool:
        return not self._task.continues(label) or previous[1:] == label[1:]


def _width(labels: int, order: int) -> int:
    return padded(labels if order == 1 else labels + labels**2)


def _check_size(labels: int, order: int) -> None:
    if not labels:
        raise SettingsError("a chain CRF needs labels: give it training data, or --labels")
    if labels**order > MAX_STATES:
        remedy = "use --order 1" if labels <= MAX_STATES else "use the learner marginal"
        raise SettingsError(
            f"a chain CRF of order {order} over {labels} labels has {labels**order} states, "
            f"and at most {MAX_STATES} can work; {remedy}"
        )


@kernel
def _rows(
    templates: Templates,
    attributes: NDArray[np.uint32],
    first: int,
    end: int,
    extracted: ExtractedFeatures,
    label_rows: NDArray[np.int32],
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The `rows` and `slots` of the sentence with the tokens from `first` to `end`."""
    labels, count = len(label_rows), templates.fixed
    rows = np.empty(labels + (end - first) * count, np.int32)
    for label in range(labels):
        rows[label] = label_rows[label]
    hash_sentence(templates, attributes, first, end, extracted)
    for position in range(end - first):
        for template in range(count):
            rows[labels + position * count + template] = extracted.hashes[template, position]
    distinct, slots = distinct_rows(rows)
    return distinct, slots[labels:].reshape((end - first, count))


@kernel
def _read_path(
    trellis: Trellis, parts: Parts, scores: PerPart
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Each token's label on a path, and the marginal probability of that label."""
    tokens, (labels, kept_count, _) = len(trellis.slots), trellis.allowed.shape
    expected = trellis.expect(trellis.inside(scores)[1])
    numbers, confidence = np.empty(tokens, np.int32), np.zeros(tokens)
    for token in range(tokens):
        numbers[token] = parts[token] % labels
        for kept in range(kept_count):
            confidence[token] += expected[(token * kept_count + kept) * labels + numbers[token]]
        confidence[token] = min(confidence[token], 1.0)
    return numbers, confidence


@kernel
def _write_path(trellis: Trellis, numbers: NDArray[np.int32]) -> Parts:
    tokens, (labels, kept_count, _) = len(numbers), trellis.allowed.shape
    parts, state = np.empty(2 * tokens, np.int32), trellis.start
    for token in range(tokens):
        oldest, kept = divmod(state, kept_count)
        state = kept * labels + numbers[token]
        parts[token] = token * kept_count * labels + state
        parts[tokens + token] = (tokens + oldest) * kept_count * labels + state
    return parts
