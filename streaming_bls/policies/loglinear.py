"""`LogLinearPolicy`, which ties a task's inputs and outputs to a log-linear structure."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from streaming_bls.events.decision import Input, Output
from streaming_bls.events.example import Example
from streaming_bls.policies.structure import Parts, PerPart, Structure
from streaming_bls.spec import Spec
from streaming_bls.weights.state import Tensors

Kind = TypeVar("Kind", bound=Structure)


class LogLinearPolicy(ABC, Generic[Kind]):
    """A policy holds no weights: the learner keeps them, in `row_count` rows of `width`."""

    # By learner, the defaults that suit this policy better unless AdaGrad is off.
    adagrad_defaults: ClassVar[Mapping[str, dict[str, Any]]] = {}

    def __init__(self, spec: Spec, constants: Tensors) -> None:
        assert spec.settings.bits is not None
        self.spec = spec
        self.row_count = 1 << spec.settings.bits
        self.width = 1

    @classmethod
    @abstractmethod
    def defaults(cls, spec: Spec) -> dict[str, Any]:
        """`bits`, `epochs`, the policy's own settings, and any of the learner's to override."""

    def initial_weights(self) -> dict[int, float]:
        """The first weight of each row that does not start at zero."""
        return {}

    @abstractmethod
    def structures(self, inputs: Sequence[Input]) -> Iterable[Kind]:
        """The structure of each input, which depends on nothing but it and the constants."""

    @abstractmethod
    def output(self, structure: Kind, given: Input, parts: Parts, scores: PerPart) -> Output:
        """The output made of `parts`. `scores` are those under w, for confidences or a ranking."""

    @abstractmethod
    def parts(self, structure: Kind, given: Input, output: Output) -> Parts | None:
        """The parts of a logged output, or None if the structure does not hold it."""

    @abstractmethod
    def target(self, structure: Kind, example: Example) -> PerPart | None:
        """How often supervision wants each part used, or None to pass the example over."""

    def tune(self, examples: Sequence[Example]) -> dict[int, float] | None:
        """Weights from the policy's own supervised training, if `target` is not how it trains."""
        return None
