"""The base class of the tasks that give each token a label or a head."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from streaming_bls.encoders.encoder import Encoder
from streaming_bls.errors import EventError
from streaming_bls.events.decision import Decision, GivenOutput, Input, Output
from streaming_bls.events.example import Example
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.judgement import CORRECTED, REMOVED, RIGHT, UNJUDGED, WRONG, Judgement
from streaming_bls.events.prediction import Answer, Request, Shown
from streaming_bls.events.spans import SpanEdit
from streaming_bls.features.bags import NO_BAGS, Bags
from streaming_bls.features.templates import Templates, compile_templates, feature_names
from streaming_bls.features.vectors import Slot
from streaming_bls.features.words import ATTRIBUTES, column_attribute
from streaming_bls.spec import Spec
from streaming_bls.tasks.answers import confidences_of
from streaming_bls.tasks.base import Task, VerdictCounts
from streaming_bls.tasks.descriptor import Rates
from streaming_bls.tasks.evidence import UNKNOWN_VALUE, LossReading, Marks, leave_unknown_unjudged
from streaming_bls.tasks.given_output import token_range
from streaming_bls.tasks.sentences import read_sentence
from streaming_bls.tasks.transitions import TransitionSystem
from streaming_bls.text.tokeniser import Tokeniser

# For each token that feedback mentions: its verdict, and the label or head that is named.
Mentions = dict[int, tuple[int, Any]]
_ALL_RIGHT, _NONE_JUDGED = bytes([RIGHT]), bytes([UNJUDGED])


class TokenTask(Task):
    """A task that a search learner can do: a transition system, its features, and marks."""

    default_learner = "marginal"
    users = MappingProxyType({"marks": "marks", "corrections": "corrections", **Task.users})
    rates: ClassVar[Rates]
    loss_reading: ClassVar[LossReading]
    varies_first_guesses: ClassVar[bool] = False  # Whether a blank model with many labels does.
    fields: ClassVar[Mapping[str, int]]
    templates: tuple[str, ...]
    base_templates: ClassVar[tuple[str, ...]]  # These read `base`, a base's output for a token.
    vector_slots: ClassVar[tuple[Slot, ...]]

    @classmethod
    @abstractmethod
    def defaults(cls, spec: Spec) -> dict[str, Any]:
        """Its own settings, and those whose default it decides for every search learner."""

    @property
    @abstractmethod
    def system(self) -> TransitionSystem: ...

    @cached_property
    def features(self) -> Templates:
        attributes = ATTRIBUTES | {"base": column_attribute(self.spec.columns)}
        return compile_templates(self._texts, self.fields, self.spec.columns, attributes)

    @property
    def feature_names(self) -> list[tuple[str, int]]:
        return feature_names(self._texts, self.spec.columns)

    @property
    def _texts(self) -> tuple[str, ...]:
        return self.templates + (self.base_templates if self.spec.base else ())

    @property
    def outside(self) -> int:
        """The value of a token that lies between spans, if the task has spans."""
        return UNKNOWN_VALUE

    @cached_property
    def following(self) -> NDArray[np.int32]:
        """For each label that a phrase may begin with, the label of its other tokens."""
        return np.arange(len(self.spec.labels) * self.labels_words, dtype=np.int32)

    def encoded(self, encoder: Encoder, inputs: Sequence[Input]) -> NDArray[np.float32]:
        """A row for each token of some sentences: its vector, then a classifier's logits."""
        return encoder.encode_joined([each.tokens for each in inputs])

    def bags(self, inputs: Sequence[Input], bits: int) -> Bags:
        """The features that tokens have beside those of the templates."""
        return NO_BAGS

    def add_rivals(self, outputs: Sequence[Output], chances: NDArray[np.float32]) -> None:
        """Where tokens have bags, an output may keep the policy's `chances` of other actions."""

    @abstractmethod
    def encode(self, answers: list[Any]) -> NDArray[np.int32]:
        """The values of labels or heads."""

    @abstractmethod
    def outputs(
        self,
        values: NDArray[np.int32],
        actions: NDArray[np.int32],
        confidence: bytes,
        starts: list[int],
    ) -> list[Output]:
        """The outputs of a batch's derivations. `confidence` is packed."""

    @abstractmethod
    def actions(self, outputs: Sequence[Output]) -> NDArray[np.int32]:
        """The derivations of outputs that this task made, end to end."""

    @abstractmethod
    def read_correction(self, correction: str | int, position: int, length: int) -> Any:
        """Validate a correction, giving the label or head."""

    @abstractmethod
    def read_output(self, given: Input, output: Shown, field: str) -> GivenOutput:
        """Validate another system's output, which the request's `field` holds."""

    def read_shown(self, given: Input, shown: Shown) -> Output:
        output = self.read_output(given, shown, "shown")
        return Output(output.labels, output.heads)

    def read_base(self, given: Input, base: Shown) -> GivenOutput:
        if self.spec.base != "request":
            return super().read_base(given, base)
        return self.read_output(given, base, "base")

    def within_sentence(self, answer: Any, position: int, first: int, end: int) -> Any:
        """A token's answer in a text, once the sentence from `first` to `end` stands alone."""
        return self.opening(answer) if position == first else answer

    def example_of(self, given: Input, answers: list[Any]) -> Example | None:
        """The example with an answer for each token, unless they make no valid whole."""
        return Example(given, answers)

    def loss_per_error(self, output: Output) -> float:
        """About how much one wrong token adds to an output's loss."""
        return 1 / len(self.answers(output))

    def read_request(self, request: Request, tokeniser: Tokeniser | None = None) -> Input:
        return read_sentence(request, self.spec, tokeniser)

    def fill_answers(
        self, answers: Sequence[Answer], inputs: Sequence[Input], outputs: Sequence[Output]
    ) -> None:
        for answer, output, sure in zip(answers, outputs, confidences_of(outputs), strict=True):
            answer.labels, answer.heads, answer.confidence = output.labels, output.heads, sure

    def check_feedback(self, decision: Decision, feedback: Feedback) -> None:
        given, feedback = decision.input, self.read_feedback(feedback)
        length, answered = len(given.tokens), len(self.answers(decision.output))
        if len(given.columns) != self.spec.columns or not 0 < answered == length:
            raise EventError("invalid_feedback", "the prediction came from another kind of model")
        for positions in (feedback.wrong, feedback.right, feedback.corrections):
            if positions and max(positions) >= length:
                raise EventError(
                    "invalid_feedback",
                    f"position {max(positions)} is outside the sentence of {length} tokens; "
                    "positions are 0-based",
                )
        if feedback.corrections or feedback.edits_spans or feedback.reviewed:
            for verdict, answer in self._mentions(decision, feedback).values():
                if verdict == CORRECTED:
                    self.check_known(answer)

    def check_known(self, answer: Any) -> None:
        """Refuse a correction that the model could never give."""

    def judge(self, decision: Decision, feedback: Feedback) -> Judgement:
        """Verdicts on every token reveal the loss."""
        feedback = self.read_feedback(feedback)
        judgement = Judgement(decision, feedback.loss, reviewer=feedback.reviewer)
        if feedback.losses or feedback.preferred:
            return super().judge(decision, feedback)
        judgement.relations, length = feedback.relations or {}, len(self.answers(decision.output))
        if not feedback.judges_tokens:
            return judgement
        judges_all = feedback.judges_all
        verdicts = bytearray((_ALL_RIGHT if judges_all else _NONE_JUDGED) * length)
        if feedback.corrections or feedback.right or feedback.reviewed or feedback.edits_spans:
            for position, (verdict, answer) in self._mentions(decision, feedback).items():
                verdicts[position] = verdict
                if verdict in (CORRECTED, REMOVED):
                    judgement.named[position] = answer
        else:
            for position in feedback.wrong or ():
                verdicts[position] = WRONG
        judgement.verdicts, judgement.is_thorough = bytes(verdicts), feedback.complete is True
        judgement.only_edits = not (
            judges_all or feedback.right or feedback.confirm or feedback.reviewed
        )
        if judges_all and judgement.loss is None:
            judgement.loss = self.loss_of(judgement)
        return judgement

    def loss_of(self, judgement: Judgement) -> float:
        """The loss that its faults amount to."""
        errors = judgement.errors
        return min(1.0, errors * self.loss_per_error(judgement.decision.output)) if errors else 0.0

    def _mentions(self, decision: Decision, feedback: Feedback) -> Mentions:
        shown = self.answers(decision.output)
        mentions = self.edited_tokens(decision, feedback) if feedback.edits_spans else {}
        for position, correction in (feedback.corrections or {}).items():
            assert correction is not None  # Feedback drops nulls.
            answer = self.read_correction(correction, position, len(shown))
            verdict = RIGHT if answer == shown[position] else CORRECTED
            _agree(mentions.setdefault(position, (verdict, answer))[1] == answer, position)
        for position in feedback.wrong or ():
            _agree(mentions.setdefault(position, (WRONG, shown[position]))[0] != RIGHT, position)
        for position in feedback.right or ():
            verdict, _ = mentions.setdefault(position, (RIGHT, shown[position]))
            _agree(verdict not in (CORRECTED, REMOVED), position)
        reached = 0
        for start, end in sorted(self.reviewed_ranges(decision, feedback)):
            for position in range(max(start, reached), end):
                mentions.setdefault(position, (RIGHT, shown[position]))
            reached = max(reached, end)
        return mentions

    def reviewed_ranges(self, decision: Decision, feedback: Feedback) -> list[tuple[int, int]]:
        """The tokens that the user looked at. Those that the event does not fault are right."""
        ranges = feedback.reviewed if isinstance(feedback.reviewed, list) else []
        return [covered_tokens(each, decision.input) for each in ranges]

    def edited_tokens(self, decision: Decision, feedback: Feedback) -> Mentions:
        raise EventError("invalid_feedback", f"the task {self.spec.task} has no spans to edit")

    def marks(self, judgements: Sequence[Judgement]) -> Marks:
        """Their verdicts, with labels and heads as the values that the kernels read."""
        shown: list[Any] = []
        verdicts, named = bytearray(), {}
        for judgement in judgements:
            first = len(shown)
            shown += self.answers(judgement.decision.output)
            verdicts += judgement.verdicts or _NONE_JUDGED * (len(shown) - first)
            for position, answer in judgement.named.items():
                named[first + position] = answer
        values = self.encode(shown)
        marks = Marks(np.frombuffer(verdicts, np.int8), values.copy(), values)
        corrected = self.encode([*named.values()]).tolist() if named else []
        for token, value in zip(named, corrected, strict=True):
            if value == UNKNOWN_VALUE:  # The model lacks the label, so only the complaint is left.
                verdicts[token] = WRONG
            else:
                marks.named[token] = value
        leave_unknown_unjudged(marks.verdicts, marks.named)
        return marks

    def count_verdicts(self, judgements: Sequence[Judgement]) -> VerdictCounts:
        return self.count_marks(self.marks(judgements), judgements)

    def count_marks(self, marks: Marks, judgements: Sequence[Judgement]) -> VerdictCounts:
        judged = marks.verdicts != UNJUDGED
        wrong = judged & (marks.verdicts != RIGHT)
        return VerdictCounts(self.by_name(marks.shown[judged]), self.by_name(marks.shown[wrong]))

    def by_name(self, labels: NDArray[np.int32]) -> dict[str, int]:
        """How often each of the model's labels stands among some."""
        counts = np.bincount(labels[labels >= 0]).tolist()
        return {self.spec.labels[at]: count for at, count in enumerate(counts) if count}

    def gold_marks(self, examples: Sequence[Example]) -> Marks:
        named = self.encode([answer for each in examples for answer in self.answers(each)])
        return Marks(
            np.where(named == UNKNOWN_VALUE, UNJUDGED, CORRECTED).astype(np.int8), named, named
        )


def covered_tokens(span: SpanEdit, given: Input) -> tuple[int, int]:
    if (covered := token_range(span, given)) is None:
        raise EventError(
            "invalid_feedback", "a span covers no token, or runs past the end of the sentence"
        )
    return covered


def _agree(agreed: bool, position: int) -> None:
    if not agreed:
        raise EventError("invalid_feedback", f"the event contradicts itself on token {position}")
