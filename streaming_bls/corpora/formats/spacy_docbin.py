"""spaCy's `.spacy` files, read by spaCy itself."""

from collections.abc import Iterator
from typing import Any

from streaming_bls.corpora.document import Document, Source
from streaming_bls.corpora.formats.spacy_json import Token, record_of
from streaming_bls.corpora.layers import choose_layer
from streaming_bls.corpora.records import read_records

_ENTITIES = "ents"


def recognises(source: Source) -> bool:
    return ".spacy" in source.path.suffixes


def read(source: Source) -> Document:
    try:
        from spacy.tokens import DocBin
        from spacy.vocab import Vocab
    except ImportError as error:
        raise source.error("reading a .spacy file needs spaCy: pip install spacy") from error
    try:
        docs = list(DocBin().from_bytes(source.data).get_docs(Vocab()))
    except Exception as error:  # spaCy has no type of error for a damaged file.
        raise source.error("spaCy cannot read this as a DocBin") from error
    layer = _ENTITIES
    if source.labelled and source.annotation == "spans":
        labels = {_ENTITIES: [span.label_ for doc in docs for span in doc.ents]}
        for doc in docs:
            for name, group in doc.spans.items():
                labels.setdefault(name, []).extend(span.label_ for span in group)
        if source.options.answer_column or not labels[_ENTITIES]:
            layer = choose_layer(source, labels, [_ENTITIES])
        source = source.with_options(answer_column=None)
    records = [(at, it) for at, doc in enumerate(docs, 1) for it in _records(source, doc, layer)]
    return read_records(source, records)


def _records(source: Source, doc: Any, layer: str) -> Iterator[dict[str, Any]]:
    spans = doc.ents if layer == _ENTITIES else doc.spans.get(layer, ())
    # `set_ents` marks the rest as outside. A document with no mark at all is one with no entities.
    partial = layer == _ENTITIES and any(token.ent_iob_ for token in doc)
    parts = list(doc.sents) if doc.has_annotation("SENT_START") else [doc[:]]
    if any(token.is_sent_start for span in spans for token in span[1:]):
        parts = [doc[:]]
    for part in parts:
        tokens = [
            Token(
                token.text,
                token.tag_,
                token.pos_,
                "-" if partial and not token.ent_iob_ else None,
                token.head.i - token.i,
                token.dep_,
            )
            for token in part
        ]
        inside = [span for span in spans if part.start <= span.start < part.end]
        marked = [[it.start - part.start, it.end - part.start, it.label_] for it in inside]
        for record in record_of(source, tokens):
            yield record | {"spans": marked} if source.annotation == "spans" else record
