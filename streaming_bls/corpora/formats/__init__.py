"""The formats of tags, spans and trees, by name.

A format is a module with `recognises(source)` and `read(source)`. The first that recognises a file
reads it, so a tool's own format stands before the general one that it is written in.
"""

from typing import Protocol

from streaming_bls.corpora.document import Document, Source
from streaming_bls.corpora.formats import (
    brat,
    columns,
    conllu,
    doccano,
    json_lines,
    label_lines,
    label_studio,
    parquet,
    prodigy,
    pubtator,
    raw_text,
    spacy_docbin,
    spacy_json,
    span_table,
    table,
    tagged_text,
    uima,
    webanno,
)
from streaming_bls.settings.reading import FormatName


class Format(Protocol):
    def recognises(self, source: Source) -> bool: ...

    def read(self, source: Source) -> Document: ...


FORMATS: dict[FormatName, Format] = {
    "parquet": parquet,
    "spacy": spacy_docbin,
    "brat": brat,
    "uima": uima,
    "webanno": webanno,
    "pubtator": pubtator,
    "label-studio": label_studio,
    "prodigy": prodigy,
    "spacy-json": spacy_json,
    "doccano": doccano,
    "jsonl": json_lines,
    "conllu": conllu,
    "span-table": span_table,
    "table": table,
    "label-lines": label_lines,
    "tagged-text": tagged_text,
    "text": raw_text,
    "columns": columns,
}


def recognise(source: Source) -> FormatName:
    if source.options.format is not None:
        return source.options.format
    if source.beside and not brat.recognises(source):
        return "label-lines"
    return next(name for name, each in FORMATS.items() if each.recognises(source))
