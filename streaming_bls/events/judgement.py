"""`Judgement`: what one feedback event says of its decision. Nothing after it reads the event."""

from typing import Any

from msgspec import Struct

from streaming_bls.events.decision import Decision, Output
from streaming_bls.events.example import Example

# What is known of a token. A span that was REMOVED is not so, but its tokens may lie in another.
UNJUDGED, RIGHT, WRONG, CORRECTED, REMOVED = range(5)


class Judgement(Struct, gc=False):
    """A task reads it from an event, and a `Judge` then says how far to believe it."""

    decision: Decision
    loss: float | None = None  # Of the whole answer, if the event gives it or judges every token.
    verdicts: bytes = b""  # One for each token, unless the event judges none.
    named: dict[int, Any] = {}  # The label or head of each token that was corrected or removed.
    only_edits: bool = False  # Whether it confirms nothing beside what it edits.
    relations: dict[int, str] = {}
    pair_losses: tuple[float, float] | None = None
    reviewer: str | None = None
    weight: float = 1.0  # The share of a full step that it may take.
    distrust: str | None = None  # Why it is not believed. Nothing learns from such a judgement.
    whole: "Judgement | None" = None  # That of the text, if this is of one of its sentences.
    is_thorough: bool = False  # The event said `complete`, as a reviewer's does.

    @property
    def is_rating(self) -> bool:
        return self.loss is not None and not self.verdicts

    @property
    def errors(self) -> int:
        """The number of tokens that it faults."""
        return len(self.verdicts) - self.verdicts.count(RIGHT) - self.verdicts.count(UNJUDGED)


def confirmation_of(example: Example) -> Judgement:
    """As if a user had been shown the gold answer, and had found it right."""
    decision = Decision("", 0, example.input, Output(example.labels, example.heads))
    return Judgement(decision, 0.0, bytes([RIGHT]) * len(example.heads or example.labels or ()))
