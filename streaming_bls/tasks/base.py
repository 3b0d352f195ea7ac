"""`Task`, the interface for reading requests, writing answers and checking feedback."""

from abc import ABC, abstractmethod
from typing import ClassVar

from streaming_bls.errors import EventError
from streaming_bls.events.decision import Decision, GivenOutput, Input, Output
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.prediction import Answer, Prediction, Request, Shown
from streaming_bls.spec import Spec
from streaming_bls.text.tokeniser import Tokeniser


class Task(ABC):
    """A task holds no weights. Whatever it refuses, it refuses with an `EventError`."""

    metric: ClassVar[str]

    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    def label_set(self, found: set[str]) -> tuple[str, ...]:
        """The labels of a model that is to predict those `found`."""
        return tuple(sorted(found))

    @abstractmethod
    def read_request(self, request: Request, tokeniser: Tokeniser | None = None) -> Input:
        """Validate a request, and split its text: by a model's `tokeniser`, or else by rules."""

    def sentences_of(self, given: Input) -> list[list[str]]:
        """What an encoder reads of an input, so that it can be encoded ahead."""
        return [given.tokens[first:end] for first, end in given.ranges]

    def read_shown(self, given: Input, shown: Shown) -> Output:
        """Validate another system's output for an input."""
        raise EventError("invalid_request", f"the task {self.spec.task} does not take `shown`")

    def read_base(self, given: Input, base: Shown) -> GivenOutput:
        """Validate the output that the policy is to start from."""
        raise EventError("invalid_request", "`base` needs a model trained with --base request")

    @abstractmethod
    def fill_answer(self, answer: Answer, given: Input, output: Output) -> None:
        """Set the fields of `answer` that this task has."""

    def check_feedback(self, decision: Decision, feedback: Feedback) -> None:
        """Refuse feedback that does not fit its decision."""
        if feedback.judges_tokens:
            raise EventError("invalid_feedback", f"the task {self.spec.task} has no tokens to mark")

    def check_relations(self, decision: Decision, relations: dict[int, str]) -> None:
        raise EventError("invalid_feedback", f"the task {self.spec.task} has no `relations`")

    def observed_loss(self, decision: Decision, feedback: Feedback) -> float | None:
        """The loss of the (first) output shown, from 0 to 1, if checked feedback reveals it."""
        return feedback.losses["a"] if feedback.losses else feedback.loss

    def respond(
        self, decision: Decision, *, logged: bool, kind: type[Prediction] = Prediction
    ) -> Prediction:
        given = decision.input
        prediction = kind(
            decision.id,
            policy_version=decision.policy_version,
            logged=logged,
            tokens=None if given.candidates is not None else given.typed_tokens,
            offsets=given.offsets,
            sentences=None if given.sentences is None else given.ranges,
            control=decision.control,
        )
        self.fill_answer(prediction, given, decision.own or decision.output)
        if decision.second is not None:
            prediction.pair = [Answer("a"), Answer("b")]
            self.fill_answer(prediction.pair[0], given, decision.output)
            self.fill_answer(prediction.pair[1], given, decision.second)
        return prediction
