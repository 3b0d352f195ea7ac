"""JSON Lines, or one JSON array: an object for each sentence, text or list of candidates."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from streaming_bls.corpora import header
from streaming_bls.corpora.document import Document, Record, Source, joined
from streaming_bls.corpora.json_values import looks_like_json
from streaming_bls.corpora.records import Fields, read_records
from streaming_bls.corpora.span_shapes import is_span
from streaming_bls.events.decision import Input, Output
from streaming_bls.events.example import Example
from streaming_bls.events.prediction import Candidate

_REFERENCES = ("reference", "target")


def recognises(source: Source) -> bool:
    return looks_like_json(source.path, source.lines)


def read(source: Source) -> Document:
    if source.annotation not in ("candidates", "translations"):
        return read_records(source, _unwrapped(source))
    for line, value in source.json_values:
        if not isinstance(value, dict):
            raise source.error("expected a JSON object for each sentence", line)
    objects = [Fields(source, line, value) for line, value in source.json_values]
    if source.annotation == "candidates":
        inputs = list(map(_candidates, objects))
    else:
        inputs = read_records(replace(source, labelled=False), source.json_values).inputs
    examples = [
        Example(given, references=_references(each))
        for given, each in zip(inputs, objects, strict=True)
    ]

    def render(outputs: Sequence[Output]) -> str:
        return joined(
            json.dumps(each.values | _answer(given, output), ensure_ascii=False)
            for each, given, output in zip(objects, inputs, outputs, strict=True)
        )

    lines, values = [[each.line] for each in objects], [each.values for each in objects]
    return Document(examples, lines, render, objects=values)


def _unwrapped(source: Source) -> list[Record]:
    """A tool may save one object, with the sentences under a key beside its own settings."""
    (line, value), *others = source.json_values or [(1, None)]
    if others or not (found := dict(_lists_of_sentences(value))):
        return source.json_values
    if len(found) > 1:
        names = ", ".join(f"`{key}`" for key in found)
        raise source.error(f"there are sentences under {names}; save each list as a file", line)
    (items,) = found.values()
    if skipped := items.count(None):
        source.notes["text(s) left out, which have no annotation"] += skipped
    return [(line, item) for item in items if item is not None]


def _lists_of_sentences(value: Any, depth: int = 2) -> Iterator[tuple[str, list[Any]]]:
    if depth and isinstance(value, dict) and not {"text", "tokens"} & value.keys():
        for key, inner in value.items():
            if isinstance(inner, list) and any(map(_is_sentence, inner)):
                yield key, inner
            for name, items in _lists_of_sentences(inner, depth - 1):
                yield f"{key}.{name}", items


def _is_sentence(item: Any) -> bool:
    """A token or a span may be an object with a text too, but a sentence holds a list."""
    match item:
        case [str(), {"entities": list()}]:
            return True
        case {"text": str()} | {"tokens": list()}:
            return not is_span(item) and any(isinstance(it, list) for it in item.values())
    return False


def _named(fields: Fields, names: Sequence[str]) -> list[str]:
    return [key for name in names for key in fields.values if header.plain(key) == name]


def _candidates(fields: Fields) -> Input:
    if not (candidates := fields.get(_named(fields, ["candidate"]), list[Candidate])):
        raise fields.source.error("this object has no `candidates`", fields.line)
    return Input(candidates=candidates, context=fields.get(["context"], str | dict[str, float]))


def _references(fields: Fields) -> list[str] | None:
    found = fields.get(_named(fields, _REFERENCES), str | list[str])
    return [found] if isinstance(found, str) else found or None


def _answer(given: Input, output: Output) -> dict[str, Any]:
    if given.candidates is None:
        return {"translation": output.translation}
    ranking = [given.candidates[at].id for at in output.ranking or ()]
    return {"chosen": ranking[0], "ranking": ranking}
