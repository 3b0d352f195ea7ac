"""The public request and its answer."""

from enum import StrEnum
from typing import Annotated, Literal

from msgspec import Meta, Struct

from streaming_bls.events.spans import SpanEdit
from streaming_bls.limits import MAX_ID_LENGTH

Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)]
Level = Annotated[float, Meta(gt=0, le=1)]
Threshold = Level | dict[str, Level]  # For all types of span, or for each.
EVEN_CHANCE = 0.5  # A threshold under it finds more spans, and one over it hides some.


class Candidate(Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """One output of a generator, for the task `rerank`."""

    id: Id
    features: dict[str, float] = {}
    text: str | None = None


class Shown(Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """Another system's output: `labels`, `heads`, `spans` or `label`, with any `confidence`."""

    labels: list[str] | None = None
    heads: list[int] | None = None
    spans: list[SpanEdit] | None = None
    confidence: list[Annotated[float, Meta(ge=0, le=1)]] | None = None  # For each token.
    label: str | None = None  # Of a whole text.


class Request(Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """One input to predict: `tokens`, `text` or `candidates`."""

    id: Id | None = None
    tokens: list[str] | None = None
    columns: list[list[str]] | None = None
    text: str | None = None
    offset_unit: Literal["codepoint", "utf16"] | None = None
    candidates: list[Candidate] | None = None
    learn: bool | None = None
    shown: Shown | None = None  # What the user saw in place of the loop's own answer.
    subject: Id | None = None
    base: Shown | None = None  # What the policy starts from.
    sentences: list[tuple[int, int]] | None = None  # Of `tokens`, as an answer gives them.
    context: str | dict[str, float] | None = None  # What `candidates` answer: a text, or features.
    tenant: Id | None = None  # Whose own features are added to the shared ones.
    threshold: Threshold | None = None  # Lower finds more spans, and higher keeps only the sure.


class Span(Struct, omit_defaults=True, gc=False):
    """A chunk or an entity. Ends are exclusive; `start` and `end` come with a `text` request."""

    label: str
    token_start: int
    token_end: int
    confidence: float
    start: int | None = None
    end: int | None = None


class Omission(StrEnum):
    DUPLICATE = "duplicate"
    OVERLAP = "overlap"
    UNKNOWN_LABEL = "unknown_label"


class LeftOut(Struct, omit_defaults=True, gc=False):
    """A part of a request's `base` or `shown` that could not be used, at the place that it had."""

    reason: Omission
    label: str
    start: int | None = None
    end: int | None = None
    token_start: int | None = None
    token_end: int | None = None


class Class(Struct, gc=False):
    """One of the labels that a whole text may have."""

    label: str
    probability: float


class Answer(Struct, omit_defaults=True, gc=False):
    """One output. Its task decides which fields are present; `labels` of a tree are relations."""

    id: str
    labels: list[str] | None = None
    heads: list[int] | None = None
    confidence: list[float] | None = None
    spans: list[Span] | None = None
    chosen: str | None = None
    ranking: list[str] | None = None
    translation: str | None = None
    label: str | None = None
    classes: list[Class] | None = None  # `label`, and then the likeliest others.


class Prediction(Answer, kw_only=True, omit_defaults=True):
    """The answer to a request. Under `pr` it repeats the first output of `pair`."""

    policy_version: int
    logged: bool
    tokens: list[str] | None = None
    offsets: list[tuple[int, int]] | None = None
    pair: list[Answer] | None = None
    sentences: list[tuple[int, int]] | None = None  # The first token and the end of each.
    doubt: float | None = None  # Ranks answers by the errors that they are expected to hold.
    control: bool = False  # The trusted policy answered, for the guard's control group.
    left_out: list[LeftOut] | None = None
