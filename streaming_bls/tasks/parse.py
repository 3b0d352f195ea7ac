"""Task `parse`: a dependency tree, built by the arc-eager system."""

import re
from collections.abc import Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streaming_bls.errors import EventError
from streaming_bls.events.decision import Decision, GivenOutput, Input, Output
from streaming_bls.events.example import NO_RELATION, Example
from streaming_bls.events.judgement import Judgement
from streaming_bls.events.prediction import Shown
from streaming_bls.features.templates import POSITION
from streaming_bls.features.vectors import Slot
from streaming_bls.scores.metrics import Attachment
from streaming_bls.spec import Spec
from streaming_bls.tasks.arc_eager import FIELDS, SECOND, TOP, ArcEager, arc_eager
from streaming_bls.tasks.base import VerdictCounts
from streaming_bls.tasks.descriptor import Rates
from streaming_bls.tasks.evidence import UNKNOWN_VALUE, LossReading, Marks
from streaming_bls.tasks.given_output import read_given_output
from streaming_bls.tasks.tokens import TokenTask

# After Zhang and Nivre (2011). Offsets count from the front of the buffer.
_TEMPLATES = (
    *("", "top.lower", "lower[0]", "tag[0]", "lower[0] tag[0]"),
    *("lower[1]", "tag[1]", "lower[1] tag[1]", "lower[2]", "tag[0] tag[1]"),
    *("top.lower lower[0]", "top.tag tag[0]", "top.lower top.tag tag[0]"),
    *("top.tag lower[0] tag[0]", "top.tag tag[0] lower[1]"),
    *("tag[0] tag[1] tag[2]", "tag[1] tag[2] tag[3]", "top.tag tag[0] tag[1]"),
    *("top.tag lower[0] tag[1]", "head.tag top.tag tag[0]", "second.tag top.tag tag[0]"),
    *("top.tag left.tag tag[0]", "top.tag right.tag tag[0]", "top.tag tag[0] next_left.tag"),
    *("top.tag tag[0] next_left.lower", "top.tag tag[0] left.lower", "top.tag tag[0] distance"),
    *("top.lower right_count", "top.tag right_count", "top.tag left_count"),
    *("tag[0] next_left_count", "head.lower", "left.lower", "right.lower", "next_left.lower"),
    *("top.tag left.tag inner_left.tag", "tag[0] next_left.tag next_inner_left.tag"),
    *("top.suffix2 top.tag tag[0]", "top.tag suffix2[0] tag[0]", "tag[-1] tag[0] top.tag"),
)


class ParseTask(TokenTask):
    annotation = "trees"
    metric = Attachment()
    training_settings = ("labels", "encoder", "base")
    tokeniser_version = 3
    blank_columns = 1
    rates = Rates(softmax=0.09, regression=0.003, normalised=0.03, normalised_temperature=0.05)
    loss_reading = LossReading(spread=0.1, strength=0.3, harshest=0.7)
    fields = FIELDS
    base_templates = ("top.base base[0] distance", "top.base top.lower", "base[0] lower[0]")
    vector_slots = (
        *(Slot(TOP, 0, 0.5), Slot(POSITION, 0, 0.5)),
        *(Slot(POSITION, 1, 0.2), Slot(SECOND, 0, 0.2)),
    )

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.templates = _TEMPLATES if spec.columns else without_tags(_TEMPLATES)

    @classmethod
    def defaults(cls, spec: Spec) -> dict[str, Any]:
        return {"bits": 20, "multiple_roots": False}

    @cached_property
    def system(self) -> ArcEager:
        return arc_eager(multiple_roots=bool(self.spec.settings.multiple_roots))

    def label_set(self, found: set[str]) -> tuple[str, ...]:
        return super().label_set(found - {NO_RELATION})

    def answers(self, holder: Output | Example | GivenOutput) -> list[int]:
        return holder.heads or []

    def encode(self, answers: list[Any]) -> NDArray[np.int32]:
        return np.array(answers, np.int32)

    def outputs(
        self,
        values: NDArray[np.int32],
        actions: NDArray[np.int32],
        confidence: bytes,
        starts: list[int],
    ) -> list[Output]:
        heads, steps = values.tolist(), actions.tolist()
        return [
            Output(None, heads[first:end], None, None, confidence[twice], steps[twice])
            for first, end in pairwise(starts)
            for twice in [slice(2 * first, 2 * end)]
        ]

    def actions(self, outputs: Sequence[Output]) -> NDArray[np.int32]:
        steps: list[int] = []
        for output in outputs:
            steps += output.derivation or [UNKNOWN_VALUE] * (2 * len(self.answers(output)))
        return self.encode(steps)

    def read_output(self, given: Input, output: Shown, field: str) -> GivenOutput:
        if output.heads is None:
            raise EventError("invalid_request", f"`{field}` needs `heads`, one for each token")
        return read_given_output(
            given, Shown(heads=output.heads, confidence=output.confidence), field
        )

    def within_sentence(self, answer: int, position: int, first: int, end: int) -> int:
        return answer - first if first < answer <= end else 0

    def example_of(self, given: Input, answers: list[int]) -> Example | None:
        try:
            TopologicalSorter({word: [head] for word, head in enumerate(answers, 1)}).prepare()
        except CycleError:
            return None
        return Example(given, heads=answers)

    def count_marks(self, marks: Marks, judgements: Sequence[Judgement]) -> VerdictCounts:
        """A mark on a head counts against the relation that was shown."""
        numbers = {name: number for number, name in enumerate(self.spec.labels)}
        relations = [it for each in judgements for it in each.decision.output.labels or ()]
        shown = np.array([numbers.get(it, UNKNOWN_VALUE) for it in relations], np.int32)
        return super().count_marks(marks._replace(shown=shown), judgements)

    def check_relations(self, decision: Decision, relations: dict[int, str]) -> None:
        if (last := max(relations, default=0)) >= (length := len(decision.input.tokens)):
            raise EventError(
                "invalid_feedback",
                f"position {last} is outside the sentence of {length} tokens; they are 0-based",
            )
        if not self.spec.labels:
            raise EventError("invalid_feedback", "this parser was trained without relations")
        if unknown := set(relations.values()) - set(self.spec.labels):
            raise EventError("unknown_label", f"the model has no relation {min(unknown)!r}")

    def read_correction(self, correction: str | int, position: int, length: int) -> int:
        head = int(correction) if re.fullmatch(r"[0-9]{1,10}", str(correction)) else -1
        if not 0 <= head <= length or head == position + 1:
            raise EventError(
                "invalid_feedback",
                f"the head of token {position} cannot be {correction!r}: a head is another "
                f"token's 1-based number, up to {length}, or 0 for the root",
            )
        return head


def without_tags(templates: Sequence[str]) -> tuple[str, ...]:
    """With no input column, a word's ending stands in for its part of speech."""
    return tuple(re.sub(r"\btag\b", "suffix2", text) for text in templates)
