"""The public request for why a token got its answer, and the reply."""

from typing import Literal

from msgspec import Struct

from streaming_bls.events.prediction import Request
from streaming_bls.events.spans import Position

Source = Literal["feature", "encoder", "base", "tenant", "rule", "correction", "neighbours"]


class ExplainRequest(Request, kw_only=True):
    """A request, and the 0-based position of a token in its answer, unless that is a class."""

    position: Position | None = None


class Contribution(Struct, omit_defaults=True):
    """What one source added to the score of each choice. A feature has a `name` and a `value`."""

    source: Source
    scores: dict[str, float]
    name: str | None = None
    value: str | None = None


class Explanation(Struct, omit_defaults=True):
    """Why the policy made the choice that gave a token its label or its head.

    `scores` has that choice, then its nearest rivals. Each is the sum over `contributions`, which
    are in order of how much they say about the choice against the first rival.
    """

    policy_version: int
    position: int
    token: str
    choice: str  # A label or, in a tree, a transition.
    scores: dict[str, float]
    contributions: list[Contribution]
    label: str | None = None
    head: int | None = None
    confidence: float | None = None
