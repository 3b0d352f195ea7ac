"""The public feedback event, the same over HTTP and on the feedback topic."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from streaming_bls.events.prediction import Id
from streaming_bls.events.spans import Label, Position, SpanEdit

Loss = Annotated[float, Meta(ge=0, le=1)]
PairId = Literal["a", "b"]
_ORDERS = {"a": (0.0, 1.0), "b": (1.0, 0.0), "equal": (0.5, 0.5)}


class Feedback(Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """What a user said about one prediction. Positions are 0-based."""

    id: Id
    loss: Loss | None = None
    wrong: list[Position] | None = None
    right: list[Position] | None = None
    corrections: dict[Position, Label | Position | None] | None = None
    remove: list[SpanEdit] | None = None
    add: list[SpanEdit] | None = None
    complete: bool | None = None
    preferred: Literal["a", "b", "equal"] | None = None
    losses: dict[PairId, Loss] | None = None
    revision: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None
    meta: Any = None
    relations: dict[Position, Label] | None = None  # For `parse`. It says nothing of the heads.
    confirm: list[SpanEdit] | None = None
    reviewed: Literal["spans"] | list[SpanEdit] | None = None  # What the user looked at.
    part: Id | None = None  # Names one of several events for a decision.
    reviewer: Id | None = None
    label: Label | None = None  # For `classify`: the right one, whichever was shown.

    def __post_init__(self) -> None:
        if self.corrections:
            self.corrections = {at: fix for at, fix in self.corrections.items() if fix is not None}
        if self.preferred is not None or self.losses is not None:
            self._check_pair()
        elif self.loss is self.relations is None and not self._mentions_tokens():
            raise ValueError(
                "feedback needs `loss`, `wrong`, `right`, `corrections`, `label`, `remove`, "
                "`add`, `confirm`, `reviewed`, `relations`, `preferred` or `losses`"
            )
        if self.right and (
            both := set(self.right) & {*(self.wrong or ()), *(self.corrections or ())}
        ):
            raise ValueError(f"position {min(both)} is called both right and wrong")
        if self.loss == 0 and self.names_errors:
            raise ValueError("`loss` is 0, yet the event names an error")
        if any(span.label is None for span in self.add or ()):
            raise ValueError("a span in `add` needs a `label`")
        if self.complete and (self.reviewed is not None or self.part is not None):
            raise ValueError("`complete` judges every token, which `reviewed` and `part` do not")

    @property
    def names_errors(self) -> bool:
        return bool(self.wrong or self.corrections or self.remove or self.add)

    @property
    def pair_losses(self) -> tuple[float, float] | None:
        """Those of `a` and `b`. A preference gives only their order."""
        if self.losses is not None:
            return self.losses["a"], self.losses["b"]
        return self.preferred and _ORDERS[self.preferred]

    @property
    def edits_spans(self) -> bool:
        return bool(self.remove or self.add or self.confirm or self.reviewed == "spans")

    @property
    def judges_tokens(self) -> bool:
        """Whether there is more here than a loss. `"wrong": []` beside a loss above 0 is not."""
        if self.wrong or (self.wrong is not None and not self.loss):  # The usual case, quickly.
            return True
        if self.loss and not (self.names_errors or self.right or self.confirm or self.label):
            return False
        return self._mentions_tokens()

    @property
    def judges_all(self) -> bool:
        """Whether the tokens that the event does not mention are right, rather than unjudged."""
        if self.complete is None:
            return self.right is self.confirm is self.reviewed is self.part is None
        return self.complete

    @property
    def has_only_relations(self) -> bool:
        return self.relations is not None and self.loss is None and not self._mentions_tokens()

    def _mentions_tokens(self) -> bool:
        marks = self.wrong is self.right is self.corrections is self.label is None
        return not (marks and self.remove is self.add is self.confirm is self.reviewed is None)

    def _check_pair(self) -> None:
        if self.loss is not None or self._mentions_tokens():
            raise ValueError(
                "`preferred` and `losses` judge a pair, and go with no other judgement"
            )
        if self.losses is None:
            return
        if len(self.losses) != 2:
            raise ValueError("`losses` needs both `a` and `b`")
        if self.preferred == "equal":
            if self.losses["a"] != self.losses["b"]:
                raise ValueError("`preferred` is `equal`, yet the losses differ")
        elif self.preferred is not None and self.losses[self.preferred] > min(self.losses.values()):
            raise ValueError("`preferred` names the output with the higher loss")
