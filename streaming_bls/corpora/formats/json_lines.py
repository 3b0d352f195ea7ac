"""JSON Lines, or one JSON array: an object for each sentence, text or list of candidates."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from streaming_bls.corpora import header
from streaming_bls.corpora.document import Document, Source, joined
from streaming_bls.corpora.json_values import looks_like_json
from streaming_bls.corpora.records import Fields, read_records
from streaming_bls.events.decision import Input, Output
from streaming_bls.events.example import Example
from streaming_bls.events.prediction import Candidate

_REFERENCES = ("reference", "target")


def recognises(source: Source) -> bool:
    return looks_like_json(source.path, source.lines)


def read(source: Source) -> Document:
    if source.annotation not in ("candidates", "translations"):
        return read_records(source, source.json_values)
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

    return Document(examples, [[each.line] for each in objects], render)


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
