"""Settings that say how to read a corpus, where its content does not."""

from typing import Annotated, Literal

from msgspec import Struct

from streaming_bls.settings.fields import about
from streaming_bls.settings.sources import INPUT_FILE

FormatName = Literal[
    "parquet",
    "spacy",
    "brat",
    "uima",
    "webanno",
    "pubtator",
    "label-studio",
    "prodigy",
    "spacy-json",
    "doccano",
    "jsonl",
    "conllu",
    "span-table",
    "table",
    "label-lines",
    "fasttext",
    "tagged-text",
    "text",
    "columns",
]
Encoding = Annotated[
    str | None, about("The files' encoding, such as `utf-8` or `cp1250`; detected unless set.")
]


class ReadingSettings(Struct, frozen=True, kw_only=True):
    """A column is given by its name, or by its number from 1."""

    format: Annotated[FormatName | None, about("The files' format; recognised unless set.")] = None
    encoding: Encoding = None
    token_column: Annotated[
        str | None,
        about("The column or key of the tokens or the text: a name, or a number from 1."),
    ] = None
    answer_column: Annotated[
        str | None, about("The column, key or layer of the labels, spans or heads.")
    ] = None
    input_columns: Annotated[
        tuple[str, ...] | None, about("The columns that a model reads beside the token, or `none`.")
    ] = None
    labels: Annotated[
        Annotated[str, INPUT_FILE] | None,
        about("Labels, one a line: the names of integer tags from 0, and declared to a new model."),
    ] = None
    offset_unit: Annotated[
        Literal["codepoint", "utf16", "crlf", "utf16-crlf", "utf8", "token"] | None,
        about("What a file's span offsets count; `crlf` counts a CRLF as one."),
    ] = None
    overlaps: Annotated[
        Literal["longest"] | None, about("Which of overlapping spans to keep; refused unless set.")
    ] = None
    annotator: Annotated[
        str | None, about("Whose work to read where annotators differ: an id, or `latest`.")
    ] = None

    @property
    def inputs(self) -> tuple[str, ...] | None:
        """The input columns that were asked for."""
        return () if self.input_columns == ("none",) else self.input_columns
