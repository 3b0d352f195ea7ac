"""An input with its gold answer, as a corpus holds it."""

from msgspec import Struct

from streaming_bls.events.decision import Input


class Written(Struct, gc=False):
    """The raw text of a sentence."""

    text: str
    contractions: list[tuple[int, int, str]] = []  # Tokens from and to, and how they are written.
    continues: bool | None = None  # Whether it is in the last one's paragraph, if the file says.


class Example(Struct, gc=False):
    """`labels` are tags, IOB2 chunk tags or relations; `references` are translations."""

    input: Input
    labels: list[str] | None = None
    heads: list[int] | None = None
    references: list[str] | None = None
    written: Written | None = None
