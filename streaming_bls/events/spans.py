"""A span as a client names it, in feedback or in another system's output."""

from typing import Annotated

from msgspec import Meta, Struct

from streaming_bls.limits import MAX_LABEL_LENGTH

Position = Annotated[int, Meta(ge=0, lt=2**31)]
Label = Annotated[str, Meta(min_length=1, max_length=MAX_LABEL_LENGTH)]


class SpanEdit(Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """A span, by `start` and `end` or by `token_start` and `token_end`. Ends are exclusive.

    `start` and `end` are offsets into the text if the request had one, and tokens otherwise.
    """

    start: Position | None = None
    end: Position | None = None
    token_start: Position | None = None
    token_end: Position | None = None
    label: Label | None = None
    confidence: float | None = None  # A base's. Feedback may send a predicted span back as it came.

    def __post_init__(self) -> None:
        ranges = [(self.start, self.end), (self.token_start, self.token_end)]
        given = [(start, end) for start, end in ranges if start is not None or end is not None]
        if not given or any(start is None or end is None or start >= end for start, end in given):
            raise ValueError("a span needs `start` below `end`, or `token_start` below `token_end`")
