"""Sentences from JSON objects. Most tools' formats are read by putting them in this form."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from streaming_bls.corpora.character_spans import label_texts, label_tokens
from streaming_bls.corpora.document import Document, Record, Source, joined
from streaming_bls.corpora.offset_units import MarkedText, Offsets
from streaming_bls.corpora.record_keys import Keys, find_keys, items_of
from streaming_bls.corpora.span_shapes import FileSpan, parse_span
from streaming_bls.errors import EventError
from streaming_bls.events.decision import Input, Output
from streaming_bls.events.example import Example, Written
from streaming_bls.events.prediction import Shown
from streaming_bls.features.tokeniser import tokenise
from streaming_bls.scores.spans import spans_of
from streaming_bls.tasks.given_output import fit_spans, read_given_output
from streaming_bls.text.alignment import find_tokens

_WORD_KEYS = ("text", "token", "word", "form", "orth")


class Fields:
    """One object of a file."""

    def __init__(self, source: Source, line: int, values: dict[str, Any]) -> None:
        self.source, self.line, self.values = source, line, values

    def key(self, keys: Iterable[str]) -> str | None:
        return next((key for key in keys if self.values.get(key) is not None), None)

    def get(self, keys: Iterable[str], kind: Any, *, split: bool = False) -> Any:
        """The value of the first of `keys` that is there, checked to be of the type `kind`."""
        if (key := self.key(keys)) is None:
            return None
        value = items_of(self.values[key]) if split else self.values[key]
        return checked(self.source, self.line, value, kind, f"`{key}`")


def checked(source: Source, line: int, value: Any, kind: Any, what: str) -> Any:
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise source.error(f"{what} is not valid: {error}", line) from error


def read_records(
    source: Source,
    records: Iterable[Record],
    answers: str | None = None,
    *,
    unmarked_is_empty: bool = False,
) -> Document:
    """`answers` says where a tool kept them. The options have then been applied already."""
    if answers is not None:
        source = source.with_options(token_column=None, answer_column=None)
    objects = [Fields(source, line, _flattened(source, line, value)) for line, value in records]
    if not objects:
        left_out = "".join(f"; {count} {note}" for note, count in source.notes.items())
        raise source.error(f"the file holds no sentences{left_out}")
    keys = find_keys(source, [(each.line, each.values) for each in objects])
    examples = [_example(each, keys) for each in objects]
    if source.labelled and source.annotation == "spans":
        named = source.options.answer_column is not None
        _label_by_spans(objects, examples, keys, unmarked_is_empty or named)

    def render(outputs: Sequence[Output]) -> str:
        return joined(
            json.dumps(
                _answered(each, keys, example.input, output), ensure_ascii=False, default=str
            )
            for each, example, output in zip(objects, examples, outputs, strict=True)
        )

    taken = keys.taken() if answers is None else {"answers": answers}
    lines, values = [[each.line] for each in objects], [each.values for each in objects]
    return Document(examples, lines, render, taken, objects=values)


def _flattened(source: Source, line: int, value: Any) -> dict[str, Any]:
    """An object whose lists stand at its top, each with one item for a token or a span."""
    match value:
        case [str(text), dict(annotations)]:  # As spaCy's examples are written.
            value = {"text": text, **annotations}
        case {"annotation": {"entities": _} as annotations}:
            value = value | annotations
    if not isinstance(value, dict):
        raise source.error("expected a JSON object for each sentence", line)
    value = dict(value)
    for key, inner in value.items():
        # Hugging Face datasets turns a list of objects into an object of lists.
        lists = list(inner.values()) if isinstance(inner, dict) and key != "base" else []
        if len(lists) > 2 and all(
            isinstance(it, list) and len(it) == len(lists[0]) for it in lists
        ):
            value[key] = [dict(zip(inner, row, strict=True)) for row in zip(*lists, strict=True)]
    return value


def _example(fields: Fields, keys: Keys) -> Example:
    source = fields.source
    labels = None
    if source.labelled and fields.values.get(fields.key(keys.labels) or "") != []:
        labels = fields.get(keys.labels, list[str | int], split=True)
    example = Example(_input(fields, keys, labels))
    if example.input.offsets is not None:
        example.written = Written(fields.get(keys.text, Any))
    if (base := fields.get(["base"], Shown)) is not None:
        try:
            example.input, outputs, left_out = fit_spans(example.input, {"base": base})
            example.input.base = read_given_output(example.input, outputs["base"], "base")
            source.notes.update(f"span(s) of a base left out as {it.reason}" for it in left_out)
        except EventError as error:
            raise source.error(str(error), fields.line) from error
    if labels is not None:
        example.labels = list(map(str, labels))
    if source.labelled:
        example.heads = fields.get(keys.heads, list[int])
    return example


def _input(fields: Fields, keys: Keys, labels: list[Any] | None) -> Input:
    if keys.inputs is None:
        columns = fields.get(["columns"], list[list[str]]) or []
    else:
        values = (fields.get([key], list[str | int], split=True) for key in keys.inputs)
        columns = [list(map(str, column)) for column in values if column]
    text = fields.get((key for key in keys.text if isinstance(fields.values.get(key), str)), str)
    lists = (key for key in keys.tokens if not isinstance(fields.values.get(key), str))
    if (given := fields.get(lists, list[str | dict[str, Any]])) is not None:
        tokens = [token if isinstance(token, str) else _word(fields, token) for token in given]
        offsets = None if text is None else _stated_offsets(text, given, tokens)
        offsets = offsets or (None if text is None else find_tokens(text, tokens))
        return Input(tokens, columns, offsets)
    if text is None:
        cause = "this object has neither `tokens` nor `text`; --token-column names another key"
        raise fields.source.error(cause, fields.line)
    found = fields.source.tokeniser.split(text)
    if labels is not None and len(found.tokens) != len(labels):
        # The labels show how the text is to be split: by the rules, by spaces or into characters.
        for split in (tokenise(text)[0], text.split(), list(text)):
            if len(split) == len(labels):
                return Input(split, columns, find_tokens(text, split))
    found.columns = columns
    if fields.source.labelled and fields.key(keys.heads):  # The tree says where sentences end.
        found.sentences = None
    return found


def _word(fields: Fields, token: dict[str, Any]) -> str:
    word = next((token[key] for key in _WORD_KEYS if key in token), None)
    return checked(fields.source, fields.line, word, str, "a token's `text`")


def _stated_offsets(text: str, given: list[Any], tokens: list[str]) -> Offsets | None:
    """The tokens' own `start` and `end`, if those are right."""
    offsets = [(each.get("start"), each.get("end")) for each in given if isinstance(each, dict)]
    if len(offsets) == len(tokens) and all(
        type(start) is type(end) is int and text[start:end] == token
        for (start, end), token in zip(offsets, tokens, strict=True)
    ):
        return offsets  # type: ignore[return-value]
    return None


def _label_by_spans(
    objects: list[Fields], examples: list[Example], keys: Keys, unmarked_is_empty: bool
) -> None:
    source = objects[0].source
    texts, over_text, over_tokens = [], [], []
    for fields, example in zip(objects, examples, strict=True):
        if example.labels is not None or not (keys.spans or unmarked_is_empty):
            continue
        filled = [key for key in keys.spans if fields.values.get(key)]
        if (items := fields.get(filled or keys.spans, list)) is None and not unmarked_is_empty:
            cause = (
                f"this object has no `{keys.spans[0]}`; if it was annotated and holds no span, "
                f"`--answer-column {keys.spans[0]}` reads it so"
            )
            raise source.error(cause, fields.line)
        given, text = example.input, fields.get(keys.text, Any)
        spans = _spans(fields, items or [], prefer_tokens=given.offsets is None)
        if given.offsets is not None:
            unit = fields.get(["offset_unit"], str)
            has_tokens = fields.key(keys.tokens) is not None
            texts.append(MarkedText(fields.line, text, given.offsets, spans, unit, has_tokens))
            over_text.append(example)
        elif (
            isinstance(text, str)
            and source.options.offset_unit != "token"
            and not all(span.in_tokens for span in spans)
        ):
            cause = "the tokens are not those of the text; if the spans count tokens, give "
            raise source.error(f"{cause}`--offset-unit token`", fields.line)
        else:
            over_tokens.append((fields, example, spans))
    label_texts(source, texts, over_text)
    # GLiNER's spans end on their last token, and so do those of any file with a span from n to n.
    inclusive = "tokenized_text" in keys.tokens or any(
        span.start == span.end for _, _, spans in over_tokens for span in spans
    )
    for fields, example, spans in over_tokens:
        spans = [span._replace(end=span.end + inclusive, quote=None) for span in spans]
        example.labels = label_tokens(source, spans, len(example.input.tokens), fields.line)


def _spans(fields: Fields, items: list[Any], *, prefer_tokens: bool) -> list[FileSpan]:
    try:
        spans = [parse_span(item, prefer_tokens=prefer_tokens) for item in items]
    except ValueError as error:
        raise fields.source.error(str(error), fields.line) from error
    names = fields.source.tag_names
    return [
        span._replace(kind=names[int(span.kind)])
        if span.kind in map(str, range(len(names))) and span.kind not in names
        else span
        for span in spans
    ]


def _answered(fields: Fields, keys: Keys, given: Input, output: Output) -> dict[str, Any]:
    """The object with the output in place of any gold answer."""
    values, chunking = dict(fields.values), fields.source.annotation == "spans"
    label_key, span_key = fields.key(keys.labels), fields.key(keys.spans)
    if chunking and given.offsets and not label_key:
        text = fields.get(keys.text, Any)
        if "offset_unit" in values or "\r" in text or max(text) > "\uffff":
            values["offset_unit"] = "codepoint"
        values[span_key or "spans"] = [
            {"start": given.offsets[first][0], "end": given.offsets[last - 1][1], "label": kind}
            for kind, first, last in spans_of(output.labels or ())
        ]
        return values
    if chunking and span_key not in (None, label_key):
        del values[span_key]
    values.setdefault(fields.key(keys.tokens) or "tokens", given.typed_tokens)
    if output.heads is not None:
        values[fields.key(keys.heads) or "heads"] = output.heads
    values[label_key or "labels"] = output.labels
    return values
