"""An input with its gold answer, as a corpus holds it."""

from msgspec import Struct

from streaming_bls.events.decision import Input
from streaming_bls.events.prediction import Id

NO_RELATION = "_"  # As in CoNLL-U, of a word whose relation is not known.


class Written(Struct, gc=False):
    """The raw text of a sentence."""

    text: str
    contractions: list[tuple[int, int, str]] = []  # Tokens from and to, and how they are written.
    continues: bool | None = None  # Whether it is in the last one's paragraph, if the file says.
    split: Input | None = None  # The tokeniser's own, where the file's spans have cut it.
    origins: list[int] = []  # For each token, the one of `split` that it came from.


class Example(Struct, gc=False):
    """`labels` are tags, IOB2 chunk tags or relations; `references` are translations."""

    input: Input
    labels: list[str] | None = None
    heads: list[int] | None = None
    references: list[str] | None = None
    written: Written | None = None
    exact: "Example | None" = None  # The same, cut for spans that these tokens cannot spell.


class Owners(Struct, frozen=True, omit_defaults=True):
    """Whose an example is, as `forget` would name them."""

    subject: Id | None = None
    tenant: Id | None = None
    reviewer: Id | None = None


class Taught(Struct, array_like=True, gc=False):
    """An example that an operator gave. Its input has the tenant. Journals store it as an array."""

    example: Example
    subject: str | None = None
    reviewer: str | None = None
