"""What a task declares about itself, and all other code asks in place of the task's name."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import ClassVar, Literal, NamedTuple

from msgspec.structs import asdict

from streaming_bls.events.decision import Input
from streaming_bls.events.example import Example
from streaming_bls.events.prediction import Answer, Request, Shown
from streaming_bls.scores import Metric
from streaming_bls.settings.learning import FeedbackKind, LearnerName
from streaming_bls.settings.simulation import UserKind
from streaming_bls.text.documents import split_examples

Annotation = Literal["tags", "spans", "trees", "classes", "candidates", "translations"]
StructureName = Literal["chain", "nbest", "forest"]


class Rates(NamedTuple):
    """The defaults of the search learners, by the kind of step that they take."""

    softmax: float  # The learning rate of `marginal` and `dagger`.
    regression: float  # Of `lols`, and of `bls` as published.
    normalised: float  # Of `bls`.
    normalised_temperature: float


class Descriptor:
    """The part of a task that holds for every model, and is read from its class."""

    # Files and scores.
    annotation: ClassVar[Annotation]  # What its files hold, which decides how they are read.
    metric: ClassVar[Metric]

    # Training.
    training_settings: ClassVar[tuple[str, ...]]  # Those of `TrainingSettings` that suit it.
    feature_version: ClassVar[int] = 1  # Of a new model, like the next.
    tokeniser_version: ClassVar[int] = 1
    blank_columns: ClassVar[int] = 0  # The input columns of a model that no file has shaped.
    classifier_head: ClassVar[str | None] = None  # Of a hub model that can be its base.
    # The middle layers of an encoder say most about a word, and the top one about a whole text.
    encodes_whole_texts: ClassVar[bool] = False

    # Learning and serving.
    default_learner: ClassVar[LearnerName]
    structure: ClassVar[StructureName | None] = None  # For `el`, `pr`, `ce`.
    labels_words: ClassVar[bool] = False  # Whether a value belongs to a word, as a head does not.
    labels_whole_texts: ClassVar[bool] = False  # Whether a text is its input's only token.
    is_slow: ClassVar[bool] = False  # Whether even a short request takes long.

    # Each kind of simulated user, with the feedback that a learner must take to learn from them.
    users: ClassVar[Mapping[UserKind, FeedbackKind]] = MappingProxyType(
        {"loss": "loss", "pairs": "pairs", "preferences": "pairs"}
    )

    @staticmethod
    def request_for(given: Input) -> Request:
        """What a simulated application sends for an input of a corpus."""
        if given.candidates is not None:
            return Request(candidates=given.candidates, context=given.context)
        return Request(
            tokens=given.tokens,
            columns=given.columns or None,
            base=Shown(**asdict(given.base)) if given.base else None,
            sentences=given.ranges if given.sentences else None,
            tenant=given.tenant,
        )

    @staticmethod
    def labelled(answer: Answer) -> Answer:
        """An answer with the fields that scores and simulated users read."""
        return answer

    @staticmethod
    def continues(label: str) -> bool:
        """Whether a token with this label belongs to what the one before it began."""
        return False

    @staticmethod
    def opening(label: str) -> str:
        """What a label becomes on the first token of a sentence."""
        return label

    @staticmethod
    def name_of(label: str) -> str:
        """What an operator calls a label."""
        return label

    @staticmethod
    def first_label(name: str) -> str:
        """The label of the first token of what an operator calls `name`."""
        return name

    @classmethod
    def split_examples(cls, examples: Iterable[Example]) -> list[Example]:
        """An example for each sentence."""
        return split_examples(examples, cls.continues)
