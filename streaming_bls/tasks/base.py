"""`Task`, the interface for reading requests, writing answers and checking feedback."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from streaming_bls.errors import EventError
from streaming_bls.events.decision import Decision, GivenOutput, Input, Judged, Output
from streaming_bls.events.example import Example
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.judgement import Judgement
from streaming_bls.events.prediction import Answer, Prediction, Request, Shown, Threshold
from streaming_bls.scores.doubt import doubts_of
from streaming_bls.spec import Spec
from streaming_bls.tasks.descriptor import Descriptor
from streaming_bls.tasks.renaming import Renaming
from streaming_bls.text.tokeniser import Tokeniser


class VerdictCounts(NamedTuple):
    """Tokens by the label that was shown, and spans by the type."""

    judged: Mapping[str, int] = {}
    wrong: Mapping[str, int] = {}
    spans_judged: Mapping[str, int] = {}
    spans_wrong: Mapping[str, int] = {}


class Task(Descriptor, ABC):
    """A task holds no weights. Whatever it refuses, it refuses with an `EventError`."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    def label_set(self, found: set[str]) -> tuple[str, ...]:
        """The labels of a model that is to predict those `found`."""
        return tuple(sorted(found))

    def relabelling(self, old: str, new: str) -> dict[str, str]:
        """What renaming a tag, a type of span or a relation does to labels."""
        pairs = zip(self.label_set({old}), self.label_set({new}), strict=True)
        return {before: after for before, after in pairs if before != after}

    @cached_property
    def renaming(self) -> Renaming:
        renaming = Renaming(self.spec.renamed)
        for old, new in self.spec.renamed:
            renaming |= self.relabelling(old, new)
        return renaming

    @property
    def labels(self) -> tuple[str, ...]:
        """Those that answers can have."""
        return tuple(label for label in self.spec.labels if label not in self.renaming)

    @property
    def names(self) -> list[str]:
        """What an operator calls them: tags, types of span, classes or relations."""
        named = (label for label in self.labels if not self.gaps(Output([label])))
        return [*dict.fromkeys(map(self.name_of, named))]

    def renamed(self, decision: Decision, feedback: Feedback) -> Judged:
        """An event with today's names for its labels."""
        if not self.renaming:
            return decision, feedback
        return self.renaming.decision(decision), self.renaming.feedback(feedback)

    @abstractmethod
    def read_request(self, request: Request, tokeniser: Tokeniser | None = None) -> Input:
        """Validate a request, and split its text: by a model's `tokeniser`, or else by rules."""

    def sample_request(self) -> Request:
        """Any valid request, with which kernels are loaded before a user has to wait."""
        words, columns = ["One", "small", "step"], 0 if self.spec.tags else self.spec.columns
        return Request(tokens=words, columns=[words] * columns or None)

    def sentences_of(self, given: Input) -> list[list[str]]:
        """What an encoder reads of an input, so that it can be encoded ahead."""
        return [given.tokens[first:end] for first, end in given.ranges]

    def read_shown(self, given: Input, shown: Shown) -> Output:
        """Validate another system's output for an input."""
        raise EventError("invalid_request", f"the task {self.spec.task} does not take `shown`")

    def read_base(self, given: Input, base: Shown) -> GivenOutput:
        """Validate the output that the policy is to start from."""
        raise EventError("invalid_request", "`base` needs a model trained with --base request")

    def take_outputs(self, decision: Decision, outputs: dict[str, Shown]) -> None:
        """Give a new decision its request's `base` and `shown`, under those names."""
        given = decision.input
        if "base" in outputs:
            given.base = self.read_base(given, outputs["base"])
        if "shown" in outputs:
            decision.output, decision.own = self.read_shown(given, outputs["shown"]), Output()

    def check_threshold(self, threshold: Threshold) -> None:
        raise EventError("invalid_request", f"`threshold` is for spans, not for {self.spec.task}")

    @abstractmethod
    def fill_answers(
        self, answers: Sequence[Answer], inputs: Sequence[Input], outputs: Sequence[Output]
    ) -> None:
        """Set the fields that this task's answers have."""

    def read_feedback(self, feedback: Feedback) -> Feedback:
        """The event, in the fields that all tasks share."""
        if feedback.label is not None:
            raise EventError("invalid_feedback", "`label` is for the task classify")
        return feedback

    def check_feedback(self, decision: Decision, feedback: Feedback) -> None:
        """Refuse feedback that does not fit its decision."""
        if feedback.judges_tokens:
            raise EventError("invalid_feedback", f"the task {self.spec.task} has no tokens to mark")

    def check_relations(self, decision: Decision, relations: dict[int, str]) -> None:
        raise EventError("invalid_feedback", f"the task {self.spec.task} has no `relations`")

    def judge(self, decision: Decision, feedback: Feedback) -> Judgement:
        """What a checked event says, at face value."""
        loss = feedback.losses["a"] if feedback.losses else feedback.loss
        return Judgement(
            decision, loss, pair_losses=feedback.pair_losses, reviewer=feedback.reviewer
        )

    def count_verdicts(self, judgements: Sequence[Judgement]) -> VerdictCounts:
        """For the dashboards. Each judgement has verdicts, and its output labels."""
        return VerdictCounts()

    def answers(self, holder: Output | Example | GivenOutput) -> list[Any]:
        """The labels or heads that feedback can judge one by one."""
        return []

    def gaps(self, output: Output) -> list[int]:
        """The tokens that lie between spans."""
        return []

    def respond(
        self, decisions: Sequence[Decision], *, logged: bool, kind: type[Prediction] = Prediction
    ) -> list[Prediction]:
        inputs = [each.input for each in decisions]
        predictions = [
            kind(each.id, policy_version=each.policy_version, logged=logged) for each in decisions
        ]
        outputs = [each.answer for each in decisions]
        answers: list[Answer] = [*predictions]
        for prediction, decision, doubt in zip(
            predictions, decisions, doubts_of(outputs), strict=True
        ):
            given, prediction.doubt = decision.input, doubt
            prediction.offsets, prediction.control = given.offsets, decision.control
            if given.candidates is None and not self.labels_whole_texts:
                prediction.tokens = given.typed_tokens if given.typed else given.tokens
            if given.sentences is not None:
                prediction.sentences = given.ranges
            elif given.unsplit is not None:
                labels = decision.answer.labels or []
                starts = [first for first in given.unsplit if not self.continues(labels[first])]
                prediction.sentences = [*pairwise([0, *starts, len(labels)])]
            prediction.left_out = decision.left_out
            if decision.second is not None:
                prediction.pair = [Answer("a"), Answer("b")]
                answers += prediction.pair
                inputs += given, given
                outputs += decision.output, decision.second
        self.fill_answers(answers, inputs, outputs)
        for prediction, decision in zip(predictions, decisions, strict=True):
            if decision.ruled:  # A rule decides where its span ends, whatever the next token is.
                ruled = {*decision.ruled}
                for span in prediction.spans or ():
                    if (span.token_start, span.token_end) in ruled:
                        span.confidence = 1.0
        return predictions
