"""Writing examples as a corpus that reads back the same."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import msgspec

from streaming_bls.corpora.document import joined, quoted
from streaming_bls.corpora.grid import labels_or_relations
from streaming_bls.errors import FileError
from streaming_bls.events.example import Example
from streaming_bls.events.prediction import Shown
from streaming_bls.files import open_atomically
from streaming_bls.spec import Spec
from streaming_bls.tasks import task_named

_FITS_A_ROW = re.compile(r"(?![\s\ufeff]|-DOCSTART-|\".+\"$)[^\t\n\r\0]+(?<!\s)")


def write_examples(path: str | Path, examples: Iterable[Example], spec: Spec) -> None:
    """Write JSON Lines (`.jsonl`), CoNLL-U (`.conllu`) or else columns; `.gz` compresses."""
    path, task = Path(path), task_named(spec.task)
    examples, annotation = task.split_examples(examples), task.annotation
    suffix = Path(path.name.removesuffix(".gz")).suffix
    if suffix in (".jsonl", ".json"):
        text = (as_classes if annotation == "classes" else as_json_lines)(examples)
    elif annotation in ("classes", "candidates", "translations") or (suffix, annotation) == (
        ".conllu",
        "spans",
    ):
        raise FileError(path, f"this format cannot hold the task {spec.task}; use .jsonl")
    else:
        _require_plain_fields(path, examples)
        conllu = suffix == ".conllu" or (annotation == "trees" and spec.columns == 1)
        text = (as_conllu if conllu else as_columns)(examples, spec)
    with open_atomically(path, gzipped=path.suffix == ".gz") as file:
        file.write(text.encode())


def as_columns(examples: Sequence[Example], spec: Spec) -> str:
    lines, has_trees = [], task_named(spec.task).annotation == "trees"
    for example in examples:
        heads = [map(str, example.heads or ())] if has_trees else []
        fields = example.input.tokens, *example.input.columns, *heads, labels_or_relations(example)
        lines += [*map("\t".join, zip(*fields, strict=True)), ""]
    return joined(lines)


def as_conllu(examples: Sequence[Example], spec: Spec) -> str:
    lines, has_trees = [], task_named(spec.task).annotation == "trees"
    for example in examples:
        tokens, columns = example.input.tokens, example.input.columns
        fields = [["_"] * len(tokens)] * 10
        fields[:2] = [str(number + 1) for number in range(len(tokens))], tokens
        if has_trees:
            fields[3] = columns[0] if columns else fields[3]
            fields[6:8] = [str(head) for head in example.heads or ()], labels_or_relations(example)
        else:
            fields[3 if spec.label_column == "upos" else 4] = example.labels or []
        rows = list(map("\t".join, zip(*fields, strict=True)))
        if written := example.written:
            lines += ["# newpar"] * (written.continues is False)
            lines.append(f"# text = {' '.join(written.text.split())}")
            for first, end, form in reversed(written.contractions):
                rows.insert(first, "\t".join([f"{first + 1}-{end}", form, *"_" * 8]))
        lines += [*rows, ""]
    return joined(lines)


def as_json_lines(examples: Sequence[Example]) -> str:
    records = (
        {
            "tokens": example.input.tokens,
            "columns": example.input.columns,
            "context": example.input.context,
            "candidates": example.input.candidates,
            "labels": example.labels,
            "heads": example.heads,
            "base": example.input.base and Shown(**msgspec.structs.asdict(example.input.base)),
            "references": example.references,
        }
        for example in examples
    )
    return _json_lines(records)


def as_classes(examples: Sequence[Example]) -> str:
    records = (
        {
            "text": example.input.tokens[0],
            "label": example.labels and example.labels[0],
            "base": example.input.base and Shown(**msgspec.structs.asdict(example.input.base)),
        }
        for example in examples
    )
    return _json_lines(records)


def _json_lines(records: Iterable[Mapping[str, object]]) -> str:
    return joined(
        msgspec.json.encode({key: value for key, value in record.items() if value}).decode()
        for record in records
    )


def _require_plain_fields(path: Path, examples: Sequence[Example]) -> None:
    for example in examples:
        for column in (example.input.tokens, *example.input.columns, example.labels or ()):
            for field in column:
                if not _FITS_A_ROW.fullmatch(field):
                    raise FileError(path, f"{quoted(field)} cannot stand in a column; use .jsonl")
