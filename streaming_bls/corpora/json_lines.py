"""JSON Lines, or one JSON array: a sentence an object, as tokens or as text."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from streaming_bls.corpora import header
from streaming_bls.corpora.character_spans import SpanAligner
from streaming_bls.corpora.document import Document, Source, joined
from streaming_bls.events.decision import Input, Output
from streaming_bls.events.example import Example
from streaming_bls.events.prediction import Candidate
from streaming_bls.features.tokeniser import tokenise
from streaming_bls.scores.spans import spans_of

_OPENING = re.compile(r'\s*(\[\s*)*\{\s*("[^\n]*"\s*:|\})|\s*(\[\s*)+"[^\n]*"\s*,')
_BETWEEN = re.compile(r"[\s,]*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_TOKENS = ("token", "word", "form")
_TEXT = ("text", "sentence", "source", "content")
_SPANS = ("span", "entitie", "ent", "label", "annotation")
_REFERENCES = ("reference", "target")


def looks_like_json(source: Source) -> bool:
    start = "\n".join([line for line in source.lines[:100] if line.strip()][:5])
    return bool(_OPENING.match(start) or {".json", ".jsonl"} & set(source.path.suffixes))


class _Token(msgspec.Struct):
    text: str


class _Record:
    """An object whose keys are found by any of their usual names."""

    def __init__(self, source: Source, line: int, value: Any) -> None:
        match value:
            case [str(text), dict(annotations)]:  # As spaCy's examples are written.
                value = {"text": text, **annotations}
        if not isinstance(value, dict):
            raise source.error("expected a JSON object for each sentence", line)
        self.source, self.line, self.fields = source, line, value
        self._keys = {header.plain(key): key for key in value if value[key] is not None}

    def key(self, names: Sequence[str], kind: type = list) -> str | None:
        keys = (self._keys[name] for name in names if name in self._keys)
        return next((key for key in keys if isinstance(self.fields[key], kind)), None)

    def get(self, names: Sequence[str], kind: Any) -> Any:
        """The first of `names` that is there, checked to be of the type `kind`."""
        key = self.key(names, str if kind is str else list)
        try:
            return None if key is None else msgspec.convert(self.fields[key], kind, strict=False)
        except msgspec.ValidationError as error:
            raise self.source.error(f"`{key}` is not valid: {error}", self.line) from error


def read_json_lines(source: Source) -> Document:
    records = [_Record(source, line, value) for line, value in _values(source)]
    aligner = SpanAligner(source)
    examples = [_example(record, aligner) for record in records]
    aligner.finish()

    def render(outputs: Sequence[Output]) -> str:
        answered = map(_answered, records, examples, outputs)
        return joined(json.dumps(fields, ensure_ascii=False) for fields in answered)

    return Document(examples, [[record.line] for record in records], render)


def _values(source: Source) -> Iterator[tuple[int, Any]]:
    """Each value and its line. They may span lines, and stand in one array."""
    text = "\n".join(source.lines).rstrip()
    at, line, counted = 0, 1, 0
    if array := re.match(r"\s*\[(?=\s*[\[{\]])", text):
        if not text.endswith("]"):
            raise source.error("the JSON array does not end; is it cut short?", len(source.lines))
        at, text = array.end(), text[:-1]
    decoder = json.JSONDecoder(strict=False)
    while (at := _skip(text, at)) < len(text):
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, at = decoder.raw_decode(text, at)
            if _SURROGATE.search(text, counted, at):
                json.dumps(value, ensure_ascii=False).encode()
        except json.JSONDecodeError as error:
            # A line that is cut short shows only where the next one begins.
            place = line if text[text.rfind("\n", 0, error.pos) + 1 :][:1] == "{" else error.lineno
            raise source.error(f"this is not valid JSON: {error.msg}", place) from error
        except UnicodeEncodeError as error:
            raise source.error("a string holds half of a surrogate pair", line) from error
        except (RecursionError, ValueError) as error:
            raise source.error("a value is too long or too deeply nested", line) from error
        yield line, value


def _skip(text: str, at: int) -> int:
    between = _BETWEEN.match(text, at)
    return between.end() if between else at


def _example(record: _Record, aligner: SpanAligner) -> Example:
    source, task = record.source, record.source.spec.task
    if task == "rerank":
        candidates = record.get(("candidate",), list[Candidate])
        if not candidates:
            raise source.error("this object has no `candidates`", record.line)
        return Example(Input(candidates=candidates), references=_references(record))
    example = Example(_input(record))
    if not source.labelled:
        return example
    if task == "translate":
        example.references = _references(record)
    elif task == "chunk" and (spans := _spans(record)) is not None:
        text, offsets = record.get(_TEXT, str), example.input.offsets
        if offsets is None:
            example.labels = aligner.over_tokens(spans, len(example.input.tokens), record.line)
        else:
            unit = record.fields.get("offset_unit")
            example.labels = aligner.over_text(spans, text, offsets, unit, record.line)
    else:
        example.labels = _labels(record)
        example.heads = record.get(header.HEAD, list[int]) if task == "parse" else None
    return example


def _input(record: _Record) -> Input:
    text, key = record.get(_TEXT, str), record.key(_TOKENS)
    columns = record.get(("column",), list[list[str]]) or []
    if not columns and record.source.spec.task == "parse" and record.source.model_columns != 0:
        columns = [tags] if (tags := record.get(header.INPUT, list[str])) else []
    if key is None and text is None:
        raise record.source.error("this object has neither `tokens` nor `text`", record.line)
    if key is None:
        tokens, offsets = tokenise(text)
        return Input(tokens, columns, offsets)
    given = record.get(_TOKENS, list[str | _Token])
    tokens = [token if isinstance(token, str) else token.text for token in given]
    return Input(tokens, columns, None if text is None else _find_tokens(text, tokens))


def _find_tokens(text: str, tokens: list[str]) -> list[tuple[int, int]] | None:
    offsets, end = [], 0
    for token in tokens:
        if (start := text.find(token, end)) < 0:
            return None
        offsets.append((start, end := start + len(token)))
    return offsets


def _label_key(record: _Record) -> str | None:
    key = record.key(header.label_names(record.source.spec))
    values = record.fields[key] if key else []
    return key if values and not isinstance(values[0], dict | list) else None


def _labels(record: _Record) -> list[str] | None:
    if (key := _label_key(record)) is None:
        return None
    labels = record.get((header.plain(key),), list[str | int])
    if record.source.spec.task == "chunk" and isinstance(labels[0], int):
        cause = f"`{key}` holds numbers; write the names that they stand for, such as B-PER"
        raise record.source.error(cause, record.line)
    return [str(label) for label in labels]


def _spans(record: _Record) -> list[Any] | None:
    """The spans of an object that does not label each token."""
    return None if _label_key(record) else record.get(_SPANS, list)


def _references(record: _Record) -> list[str] | None:
    one = record.get(_REFERENCES, str)
    return record.get(_REFERENCES, list[str]) or (None if one is None else [one])


def _answered(record: _Record, example: Example, output: Output) -> dict[str, Any]:
    """The object with the output in place of any gold answer."""
    fields, given = dict(record.fields), example.input
    if given.candidates is not None:
        ranking = [given.candidates[at].id for at in output.ranking or ()]
        return fields | {"chosen": ranking[0], "ranking": ranking}
    if output.translation is not None:
        return fields | {"translation": output.translation}
    label_key, span_key = _label_key(record), record.key(_SPANS)
    if record.source.spec.task == "chunk" and given.offsets and not label_key:
        fields.pop("offset_unit", None)
        fields[span_key or "spans"] = [
            {"start": given.offsets[first][0], "end": given.offsets[last - 1][1], "label": kind}
            for kind, first, last in spans_of(output.labels or ())
        ]
        return fields
    if record.source.spec.task == "chunk" and span_key not in (None, label_key):
        del fields[span_key]
    fields.setdefault(record.key(_TOKENS) or "tokens", given.tokens)
    if output.heads is not None:
        fields[record.key(header.HEAD) or "heads"] = output.heads
    fields[label_key or "labels"] = output.labels
    return fields
