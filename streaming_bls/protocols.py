"""What a loop asks of a model: to check feedback, to predict, and to learn.

`loop/` holds models only as these, so it serves any task and any learner as it stands.
"""

from collections.abc import Iterable, Sequence
from typing import ClassVar, NamedTuple, Protocol

from streaming_bls.encoders.encoder import Encoder
from streaming_bls.errors import EventError
from streaming_bls.events.decision import Decision, Input, Output
from streaming_bls.events.example import Example
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.judgement import Judgement
from streaming_bls.events.prediction import Request, Threshold
from streaming_bls.settings.learning import FeedbackKind
from streaming_bls.spec import Spec
from streaming_bls.tasks.base import Task
from streaming_bls.tasks.thresholds import Outlook
from streaming_bls.text.tokeniser import Tokeniser
from streaming_bls.weights.random import Random
from streaming_bls.weights.state import State, Tensors


class Progress(NamedTuple):
    """Sums over one call of `learn`, for the dashboards."""

    tokens: int = 0
    updates: int = 0  # Steps of the optimiser.
    squared_norm: float = 0.0  # Of those steps' gradients.
    estimates: int = 0  # Cost estimates, from the learners that make them.
    estimate_sum: float = 0.0
    estimate_squares: float = 0.0
    skipped: tuple[int, ...] = ()  # The places of the events that it could not use.


class Imitated(NamedTuple):
    """An input with the answer that it got with its base, and the one that it got without."""

    wanted: Example
    alone: Output


class Checking(Protocol):
    """The ingestor's part, which needs no weights."""

    spec: Spec

    @property
    def imitates(self) -> bool:
        """Whether it learns from the answers that had a base."""

    def check_feedback(self, decision: Decision, feedback: Feedback) -> None:
        """Raise `EventError` if the feedback cannot be learned."""


class Predicting(Protocol):
    """A prediction server's part: a copy of the policy, which only deltas change."""

    feedback_kinds: ClassVar[tuple[FeedbackKind, ...]]
    searches: ClassVar[bool]
    takes_shown: ClassVar[bool]
    spec: Spec
    task: Task
    state: State
    tokeniser: Tokeniser
    encoder: Encoder | None

    @property
    def imitates(self) -> bool:
        """Whether it learns from the answers that had a base."""

    def read(self, request: Request, decision_id: str, policy_version: int) -> Decision:
        """Validate a request, giving a decision that `decide` completes."""

    def read_all(
        self, requests: Sequence[Request], ids: Iterable[str], policy_version: int
    ) -> list[Decision | EventError]:
        """`read` each, or give the reason why not."""

    def decide(self, decisions: Sequence[Decision], random: Random | None) -> None:
        """Give each decision its output. Without `random`, nothing explores."""

    def check_threshold(self, threshold: Threshold) -> None:
        """Raise `EventError` unless the model can answer under it."""

    def exploit(self, inputs: Sequence[Input]) -> list[Output]:
        """The best output for each input."""

    def exploit_all(self, inputs: Sequence[Input]) -> list[Output]:
        """`exploit` for a whole corpus, a batch at a time."""

    def outlook(self, given: Input, best: Output) -> Outlook:
        """What thresholds make of an input's `best` output."""

    def adopt(self, spec: Spec) -> None:
        """Take the spec that came with a delta, which may have gained labels."""

    def export_for(self, spec: Spec) -> Tensors:
        """An export that fits a model of `spec`, whose labels begin with this one's."""


class Learning(Checking, Predicting, Protocol):
    """The parameter server's part."""

    def teach(self, examples: Sequence[Example]) -> None:
        """Learn from gold answers in several passes."""

    def learn(self, judgements: Sequence[Judgement]) -> Progress:
        """Learn from judgements that are believed, in order. `spec` may gain labels."""

    def imitate(self, inputs: Sequence[Input]) -> list[Imitated]:
        """Learn to give, without a base, the answers that these inputs get with theirs."""
