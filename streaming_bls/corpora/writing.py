"""Writing examples as a corpus that reads back the same."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from streaming_bls.corpora.cells import SPREADSHEET_ERROR, Dialect, escaped, table_text
from streaming_bls.corpora.document import joined, quoted
from streaming_bls.corpora.grid import labels_or_relations
from streaming_bls.errors import FileError
from streaming_bls.events.example import Example
from streaming_bls.events.prediction import Shown
from streaming_bls.files import open_atomically
from streaming_bls.spec import Spec
from streaming_bls.tasks import task_named

_FITS_A_ROW = re.compile(r"(?![\s\ufeff]|-DOCSTART-|\".+\"$)[^\t\n\r\0]+(?<!\s)")
# The reader takes a table with such a cell for one that a spreadsheet has damaged.
_NO_ERROR = rf"(?!({SPREADSHEET_ERROR.pattern})$)"
_FITS_A_TABLE = re.compile(_NO_ERROR + _FITS_A_ROW.pattern)
_FITS_A_CELL = re.compile(_NO_ERROR + r"(?![\s\ufeff]|-DOCSTART-$)[^\r\0]+(?<!\s)")
_INPUT_TITLES = ("pos", "lemma", "feat", "xpos")  # Those that a table's reader takes for inputs.


def write_examples(
    path: str | Path,
    examples: Iterable[Example],
    spec: Spec,
    leave_out: Callable[[str], object] | None = None,
) -> int:
    """Write JSON Lines (`.jsonl`), CoNLL-U (`.conllu`), CSV or else columns; `.gz` compresses.

    An example that the format cannot hold is an error, unless `leave_out` takes its cause. Gives
    the number written.
    """
    path, task = Path(path), task_named(spec.task)
    suffix, annotation = Path(path.name.removesuffix(".gz")).suffix.lower(), task.annotation
    sentences = (part for each in examples for part in task.split_examples([each]))
    header: list[str] = []
    if suffix in (".jsonl", ".json"):
        as_json = as_classes if annotation == "classes" else as_json_lines
        texts = (as_json([each]) for each in sentences)
    elif (suffix, annotation) == (".csv", "classes"):
        header = ["text", "label"]
        fitting = _fitting(path, map(_trimmed, sentences), _FITS_A_CELL, leave_out)
        texts = (_csv([[*each.input.tokens, *(each.labels or ())]]) for each in fitting)
    elif annotation in ("classes", "candidates", "translations") or not _holds(suffix, spec):
        raise FileError(path, f"this format cannot hold the task {spec.task}; use .jsonl")
    elif suffix == ".csv":
        answers = ["head", "relation"] if annotation == "trees" else ["label"]
        header = ["sentence", "token", *_INPUT_TITLES[: spec.columns], *answers]
        texts = (
            _csv((str(number), *row) for row in _token_rows(each, annotation == "trees"))
            for number, each in enumerate(_fitting(path, sentences, _FITS_A_TABLE, leave_out), 1)
        )
    else:
        conllu = suffix == ".conllu" or (annotation == "trees" and spec.columns == 1)
        fitting = _fitting(path, sentences, _FITS_A_ROW, leave_out)
        texts = ((as_conllu if conllu else as_columns)([each], spec) for each in fitting)
    written = 0
    with open_atomically(path, gzipped=path.suffix == ".gz") as file:
        file.write(_csv([header]).encode() if header else b"")
        for text in texts:
            file.write(text.encode())
            written += 1
    return written


def as_columns(examples: Sequence[Example], spec: Spec) -> str:
    lines, has_trees = [], task_named(spec.task).annotation == "trees"
    for example in examples:
        lines += [*map("\t".join, _token_rows(example, has_trees)), ""]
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


def _token_rows(example: Example, has_trees: bool) -> Iterable[tuple[str, ...]]:
    heads = [map(str, example.heads or ())] if has_trees else []
    fields = example.input.tokens, *example.input.columns, *heads, labels_or_relations(example)
    return zip(*fields, strict=True)


def _json_lines(records: Iterable[Mapping[str, object]]) -> str:
    return joined(
        msgspec.json.encode({key: value for key, value in record.items() if value}).decode()
        for record in records
    )


def _csv(rows: Iterable[Sequence[str]]) -> str:
    return table_text(Dialect(","), ([*map(escaped, row)] for row in rows))


def _trimmed(example: Example) -> Example:
    """A text as a table's reader gives it. Its words are the same, and no model reads more."""
    text = re.sub(r"\r\n?", "\n", example.input.tokens[0]).strip()
    return replace(example, input=replace(example.input, tokens=[text]))


def _holds(suffix: str, spec: Spec) -> bool:
    annotation = task_named(spec.task).annotation
    if suffix == ".csv":
        return spec.columns <= (1 if annotation == "trees" else len(_INPUT_TITLES))
    return (suffix, annotation) != (".conllu", "spans")


def _fitting(
    path: Path,
    examples: Iterable[Example],
    fits: re.Pattern[str],
    leave_out: Callable[[str], object] | None,
) -> Iterator[Example]:
    for example in examples:
        columns = example.input.tokens, *example.input.columns, example.labels or ()
        unfit = [field for column in columns for field in column if not fits.fullmatch(field)]
        if not unfit:
            yield example
            continue
        cause = f"{quoted(unfit[0])} cannot stand in a column; use .jsonl"
        if leave_out is None:
            raise FileError(path, cause)
        leave_out(cause)
