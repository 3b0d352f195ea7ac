"""spaCy's JSON: the training format of version 2, and what `Doc.to_json` writes."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from streaming_bls.corpora.document import Document, Source
from streaming_bls.corpora.records import checked, read_records


class Token(Struct):
    orth: str
    tag: str | None = None
    pos: str | None = None
    ner: str | None = None  # `-` if it is not known.
    head: int | None = None  # Counted from the token itself.
    dep: str | None = None


class _SpacySentence(Struct):
    tokens: list[Token]


class _SpacyParagraph(Struct):
    sentences: list[_SpacySentence]


class _Training(Struct):
    paragraphs: list[_SpacyParagraph]


class _PlacedToken(Struct):
    start: int
    end: int
    tag: str | None = None
    pos: str | None = None
    head: int | None = None  # Counted from the text's first token.
    dep: str | None = None


class _Doc(Struct):
    text: str
    tokens: list[_PlacedToken]


def recognises(source: Source) -> bool:
    if "paragraphs" in source.json_keys:
        return True
    match source.json_values[0][1] if "tokens" in source.json_keys else None:
        case {"text": str(), "tokens": [{"id": _, "start": _, "end": _} as token, *_]}:
            return "text" not in token
    return False


def read(source: Source) -> Document:
    records = [
        (line, record)
        for line, value in source.json_values
        for record in _records(source, line, value)
    ]
    return read_records(source, records, unmarked_is_empty="ents" in source.json_keys)


def _records(source: Source, line: int, value: Any) -> Iterator[dict[str, Any]]:
    if "paragraphs" in source.json_keys:
        for paragraph in checked(source, line, value, _Training, "a document").paragraphs:
            for sentence in paragraph.sentences:
                yield from record_of(source, sentence.tokens)
        return
    doc = checked(source, line, value, _Doc, "a document")
    tokens = [
        Token(
            doc.text[it.start : it.end],
            it.tag,
            it.pos,
            None,
            None if it.head is None else it.head - at,
            it.dep,
        )
        for at, it in enumerate(doc.tokens)
    ]
    for record in record_of(source, tokens):
        yield record | {"text": doc.text, "ents": value.get("ents")}


def record_of(source: Source, tokens: list[Token]) -> Iterator[dict[str, Any]]:
    """A sentence in the form of JSON Lines, unless its answers are marked as unknown."""
    if (
        source.labelled
        and source.annotation == "spans"
        and any(it.ner in ("-", "") for it in tokens)
    ):
        source.notes["sentence(s) left out, which have tokens whose entity is not known"] += 1
        return
    record: dict[str, Any] = {"tokens": [token.orth for token in tokens]}
    # `tag` is the fine tag, and in version 2 often the only one.
    names = {"ner": "ner", "pos": "upos", "tag": "xpos", "dep": "deprel"}
    for field, key in names.items():
        values = [getattr(token, field) or "" for token in tokens]
        if set(values) - {"", "-"}:
            record[key] = [value.lower() if value == "ROOT" else value for value in values]
    if "deprel" in record and all(token.head is not None for token in tokens):
        record["heads"] = [at + it.head if it.head else 0 for at, it in enumerate(tokens, 1)]
    if tokens:
        yield record
