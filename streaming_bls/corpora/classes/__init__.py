"""Files of whole texts, each with one class.

Every format becomes a `Sheet` of named fields. `fields` then says which is the text and which the
label, and this module checks them.
"""

from collections.abc import Sequence
from typing import Any

import msgspec

from streaming_bls.corpora.checks import answer_fault, clean_label, name_integer_tags
from streaming_bls.corpora.classes.fields import choose_fields
from streaming_bls.corpora.classes.sheets import read_sheet
from streaming_bls.corpora.document import Document, Source, quoted
from streaming_bls.errors import EventError, SettingsError
from streaming_bls.events.decision import Output
from streaming_bls.events.example import Example
from streaming_bls.events.prediction import Shown
from streaming_bls.tasks.classify import read_class, read_text


def read_classes(source: Source) -> Document:
    for name in ("input_columns", "offset_unit", "overlaps", "annotator"):
        if getattr(source.options, name) is not None:
            raise SettingsError(f"--{name.replace('_', '-')} is not for {source.spec.task}")
    name, sheet = read_sheet(source)
    if not sheet.rows:
        raise source.error("the file holds no texts")
    text, label = choose_fields(source, sheet)
    examples = [_example(source, line, row, text, label) for line, row in sheet.rows]

    def render(outputs: Sequence[Output]) -> str:
        pairs = zip(sheet.rows, outputs, strict=True)
        return sheet.write([row | {label: (it.labels or [""])[0]} for (_, row), it in pairs])

    lines, taken = [[line] for line, _ in sheet.rows], {"text": text, "answers": label}
    document = Document(examples, lines, render, taken, name, source.notes, source.encodings)
    document.objects = [row for _, row in sheet.rows]
    name_integer_tags(source, document)
    return document


def _example(source: Source, line: int, row: dict[str, Any], text: str, label: str) -> Example:
    try:
        example = Example(read_text(_as_text(source, line, row.get(text))))
        if isinstance(row.get("base"), dict):
            example.input.base = read_class(msgspec.convert(row["base"], Shown), "base")
    except (EventError, msgspec.ValidationError) as error:
        raise source.error(str(error), line) from error
    if source.labelled:
        example.labels = [
            clean_label(_as_text(source, line, _single(source, line, row.get(label))))
        ]
        if fault := answer_fault(example, is_tree=False):
            raise source.error(fault[0], line)
    return example


def _single(source: Source, line: int, label: Any) -> Any:
    """Annotation tools write a list of the labels chosen, and spaCy a score for each."""
    if isinstance(label, dict):
        label = [name for name, score in label.items() if score == 1]
    if not isinstance(label, list):
        return label
    if len(label) > 1:
        cause = f"this text has {len(label)} labels, {quoted(label)}, and classify gives one"
        raise source.error(cause, line)
    return label[0] if label else None


def _as_text(source: Source, line: int, value: Any) -> str:
    if isinstance(value, list | dict | bytes):
        raise source.error(f"expected a string, not {quoted(value)}", line)
    if value is None or value != value:  # A data frame's missing value is not a number.
        return ""
    return str(value).lower() if isinstance(value, bool) else str(value)
