"""Prodigy's `db-out`: JSON Lines that keep every task, with the annotator's `answer`."""

from typing import Any

from streaming_bls.corpora.annotators import Work, choose_work
from streaming_bls.corpora.document import Document, Record, Source
from streaming_bls.corpora.records import checked, read_records

_ANSWERS = ("accept", "reject", "ignore")
_BINARY_VIEWS = ("ner", "pos", "spans", "dep")


def recognises(source: Source) -> bool:
    if "answer" not in source.json_keys:
        return False
    objects = (value for _, value in source.json_values if isinstance(value, dict))
    return any(each.get("answer") in _ANSWERS for each in objects)


def read(source: Source) -> Document:
    if not source.labelled:
        return read_records(source, source.json_values)
    texts: dict[object, list[Record]] = {}
    for line, value in source.json_values:
        task = checked(source, line, value, dict[str, Any], "a task")
        if task.get("answer", "accept") != "accept":
            source.notes["task(s) left out, which were rejected or ignored"] += 1
        elif task.get("_is_binary") is True or task.get("_view_id") in _BINARY_VIEWS:
            source.notes["binary task(s) left out, which judge one span and not the text"] += 1
        else:
            same_text = repr((task.get("_input_hash", line), task.get("text"), task.get("tokens")))
            texts.setdefault(same_text, []).append((line, task))
    records = []
    for tasks in texts.values():
        line, task = tasks[-1]
        if (spans := choose_work(source, _works(source, tasks), line)) is not None:
            records.append((line, _with_answers(source, task, spans)))
    return read_records(source, records, unmarked_is_empty=True)


def _works(source: Source, tasks: list[Record]) -> list[Work]:
    """Each annotator's spans. One who labels a type at a time answers the same text again."""
    works: dict[str, list[Any]] = {}
    for line, task in tasks:
        spans = checked(source, line, task.get("spans") or [], list[dict[str, Any]], "`spans`")
        name = str(task.get("_annotator_id") or task.get("_session_id") or "")
        works[name] = works.pop(name, []) + [
            _over_tokens(span) if task.get("tokens") else span
            for span in spans
            if span.get("answer", "accept") == "accept"
        ]
    return list(works.items())


def _over_tokens(span: dict[str, Any]) -> dict[str, Any]:
    """Tokens place a span whatever its offsets count. Prodigy's `token_end` is its last token."""
    if not isinstance(last := span.get("token_end"), int) or "token_start" not in span:
        return span
    return {"token_start": span["token_start"], "token_end": last + 1, "label": span.get("label")}


def _with_answers(
    source: Source, task: dict[str, Any], spans: list[dict[str, Any]]
) -> dict[str, Any]:
    """`pos.correct` writes each token's tag as a span."""
    if source.annotation != "tags" or not isinstance(task.get("tokens"), list):
        return task | {"spans": spans}
    tags = {repr(span.get("token_start")): span.get("label") for span in spans}
    return task | {"labels": [tags.get(repr(at), "") for at in range(len(task["tokens"]))]}
