"""Task `tag`: one label for each token."""

from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import pairwise, repeat
from operator import iadd
from typing import Any, ClassVar

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from streaming_bls.errors import EventError, SettingsError
from streaming_bls.events.decision import Decision, GivenOutput, Input, Output
from streaming_bls.events.example import Example
from streaming_bls.events.prediction import LeftOut, Omission, Shown
from streaming_bls.features.templates import POSITION
from streaming_bls.features.vectors import Slot
from streaming_bls.limits import MAX_LABELS
from streaming_bls.scores.metrics import Accuracy, Metric
from streaming_bls.spec import Spec
from streaming_bls.tasks.descriptor import Annotation, Rates, StructureName
from streaming_bls.tasks.evidence import UNKNOWN_VALUE, LossReading
from streaming_bls.tasks.given_output import read_given_output
from streaming_bls.tasks.sequence import FIELDS, Labelling, labelling
from streaming_bls.tasks.tokens import TokenTask

_FEW_LABELS = 32
_TEMPLATES = (
    *("", "lower[0]", "shape[0]", "prefix1[0]", "prefix2[0]", "prefix3[0]"),
    *("suffix1[0]", "suffix2[0]", "suffix3[0]", "suffix4[0]", "suffix5[0]"),
    *("lower[-1]", "lower[1]", "lower[-2]", "lower[2]"),
    *("suffix3[-1]", "suffix3[1]", "shape[-1] shape[0]", "shape[0] shape[1]"),
    *("lower[-1] lower[0]", "lower[0] lower[1]"),
    *("confirmed[0] crossed[0]", "confirmed[0] shape[0]", "confirmed[1]"),
    *("tag[0]", "tag[-1] tag[0]", "tag[0] tag[1]"),
    *("previous", "previous before_previous"),
)


class TagTask(TokenTask):
    annotation: ClassVar[Annotation] = "tags"
    metric: ClassVar[Metric] = Accuracy()
    training_settings: ClassVar[tuple[str, ...]] = ("labels", "label", "encoder", "base")
    tokeniser_version = 3
    classifier_head = "ForTokenClassification"
    structure: ClassVar[StructureName | None] = "chain"
    rates = Rates(softmax=0.16, regression=0.02, normalised=0.1, normalised_temperature=0.07)
    loss_reading = LossReading(spread=0.02, strength=0.8, harshest=9.0)
    varies_first_guesses = True
    fields = FIELDS
    labels_words = True
    templates: tuple[str, ...] = _TEMPLATES
    base_templates: ClassVar[tuple[str, ...]] = (
        *("base[0]", "base[0] lower[0]", "base[0] shape[0]", "base[-1] base[0] base[1]"),
        *("base[0] confirmed[0]", "previous base[0]"),
    )
    vector_slots: ClassVar[tuple[Slot, ...]] = (
        Slot(POSITION, 0, 1.0),
        Slot(POSITION, -1, 0.3),
        Slot(POSITION, 1, 0.3),
    )
    labels_per_name = 1  # How many labels a new one brings.

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.index = {label: number for number, label in enumerate(spec.labels)}
        self._names = np.array(spec.labels, object)
        spare = (spec.settings.new_labels or 0) * self.labels_per_name
        self.room = len(spec.labels) - spec.added_labels + spare

    @classmethod
    def defaults(cls, spec: Spec) -> dict[str, Any]:
        # Wide rows get fewer of them, and with hundreds of labels a table stays within 256 MB.
        labels = len(spec.labels)
        bits = 18 if labels <= _FEW_LABELS else min(17, 26 - labels.bit_length())
        return {"bits": bits, "new_labels": 0}

    @cached_property
    def system(self) -> Labelling:
        if not 0 < len(self.index) == len(self.spec.labels) <= self.room:
            raise SettingsError("a model needs labels: give a training file or --labels")
        if self.room > MAX_LABELS:
            raise SettingsError(
                f"there are {self.room} labels and the limit is {MAX_LABELS}; "
                "is the label in the last column?"
            )
        return labelling(self.allowed(), self.room)

    def allowed(self) -> NDArray[np.bool_]:
        """Whether a label may follow another, as `[previous + 1, label]`; row 0 is the start."""
        return np.ones((len(self.index) + 1, len(self.index)), np.bool_)

    def answers(self, holder: Output | Example | GivenOutput) -> list[str]:
        return holder.labels or []

    @cached_property
    def _numbers(self) -> dict[str, int]:
        """A rule or a file may still have a label's old name."""
        renamed = {old: self.index[new] for old, new in self.renaming.items() if new in self.index}
        return renamed | self.index

    def encode(self, answers: list[Any]) -> NDArray[np.int32]:
        numbers = map(self._numbers.get, answers, repeat(UNKNOWN_VALUE))
        return np.fromiter(numbers, np.int32, len(answers))

    def outputs(
        self,
        values: NDArray[np.int32],
        actions: NDArray[np.int32],
        confidence: bytes,
        starts: list[int],
    ) -> list[Output]:
        labels = self._names.take(values).tolist()
        return [
            Output(labels[first:end], None, None, None, confidence[2 * first : 2 * end])
            for first, end in pairwise(starts)
        ]

    def actions(self, outputs: Sequence[Output]) -> NDArray[np.int32]:
        return self.encode(reduce(iadd, map(self.answers, outputs), []))

    def read_output(self, given: Input, output: Shown, field: str) -> GivenOutput:
        if output.labels is None or output.heads:
            raise EventError("invalid_request", f"`{field}` needs `labels`, one for each token")
        return read_given_output(given, output, field)

    def take_outputs(self, decision: Decision, outputs: dict[str, Shown]) -> None:
        """Where a base has a label that the model lacks, the model answers by itself."""
        super().take_outputs(decision, outputs)
        labels = self.answers(decision.input.base) if decision.input.base else []
        if not self.index.keys() >= set(labels):
            decision.left_out = [
                LeftOut(Omission.UNKNOWN_LABEL, label, token_start=at, token_end=at + 1)
                for at, label in enumerate(labels)
                if label not in self.index
            ]

    def classifier_scores(
        self, logits: NDArray[np.float32], starts: NDArray[np.int32]
    ) -> NDArray[np.float32]:
        """Each token's score for each of this model's labels: its best logit that stands for it.

        A label that the classifier lacks is as unlikely as its least likely one.
        """
        scores = np.repeat(logits.min(axis=1, keepdims=True), len(self.index), axis=1)
        for column, label in enumerate(self.spec.classifier_labels):
            ours = scores[:, self.index[label]]
            np.maximum(ours, logits[:, column], out=ours)
        return scores - scores.max(axis=1, keepdims=True)

    def read_correction(self, correction: str | int, position: int, length: int) -> str:
        return str(correction)

    def check_known(self, answer: str) -> None:
        if answer not in self.index and not self.spec.settings.new_labels:
            raise EventError(
                "unknown_label",
                f"the model has no label {self.name_of(answer)!r}; `streaming-bls labels add` "
                "gives a loop one, or train with --labels or --new-labels",
            )

    def with_label(self, label: str) -> Spec:
        """The spec with a label more, if it is new and there is room."""
        labels = self.spec.labels
        new = tuple(each for each in self.label_set({label}) if each not in self.index)
        if len(labels) + len(new) > self.room:
            return self.spec
        return replace(
            self.spec, labels=labels + new, added_labels=self.spec.added_labels + len(new)
        )
