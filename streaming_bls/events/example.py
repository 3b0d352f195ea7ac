"""An input with its gold answer, as a corpus holds it."""

from msgspec import Struct

from streaming_bls.events.decision import Input


class Example(Struct, gc=False):
    """`labels` are tags, IOB2 chunk tags or relations; `references` are translations."""

    input: Input
    labels: list[str] | None = None
    heads: list[int] | None = None
    references: list[str] | None = None
