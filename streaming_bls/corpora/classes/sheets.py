"""The formats of texts with classes, each read as rows of named fields."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from streaming_bls.corpora import header
from streaming_bls.corpora.cells import (
    TITLE_LINES,
    Dialect,
    even_out,
    read_rows,
    uses_quoting,
    write_rows,
)
from streaming_bls.corpora.document import Source, joined, quoted
from streaming_bls.corpora.formats import parquet
from streaming_bls.corpora.json_values import looks_like_json

# What the two fields may be called, the likeliest first, as `header.plain` spells them.
TEXT = (
    *("text", "sentence", "utterance", "query", "question", "message", "content", "body"),
    *("review", "tweet", "comment", "description", "document", "input", "title", "subject"),
)
CLASS = (
    *("labeltext", "labelname", "label", "category", "categorie", "clas", "classe", "intent"),
    *("topic", "sentiment", "target", "tag", "gold", "cat"),
)
_DELIMITERS = "\t,;|"
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")

Fields = dict[str, Any]


class Sheet(NamedTuple):
    rows: list[tuple[int, Fields]]  # Each with its line.
    write: Callable[[list[Fields]], str]  # Gives other rows in the file's format.
    is_titled: bool = True  # Or else a field is named by its place.


def read_sheet(source: Source) -> tuple[str, Sheet]:
    """The name of a file's format, and its rows."""
    name = source.options.format or _recognise(source)
    if name not in _READERS:
        raise source.error(f"the format {name} holds no classes; these do: {', '.join(_READERS)}")
    if bool(source.beside) != (name == "label-lines") or len(source.beside) > 1:
        raise source.error("only the format label-lines is two files, named as TEXTS,LABELS")
    return name, _READERS[name](source)


def _recognise(source: Source) -> str:
    if source.beside:
        return "label-lines"
    if parquet.recognises(source):
        return "parquet"
    if looks_like_json(source.path, source.lines):
        return "jsonl"
    if _FASTTEXT_LABEL.search(next(filter(str.strip, source.lines))):
        return "fasttext"
    is_table = {".csv", ".tsv"} & {suffix.lower() for suffix in source.path.suffixes}
    return "table" if source.labelled or is_table or _find_header(source) else "text"


def _objects(source: Source, records: list[tuple[int, Any]]) -> Sheet:
    for line, value in records:
        if not isinstance(value, dict):
            raise source.error("expected a JSON object for each text", line)
    return Sheet(
        records,
        lambda rows: joined(json.dumps(row, ensure_ascii=False, default=str) for row in rows),
    )


def _fasttext(source: Source) -> Sheet:
    rows: list[tuple[int, Fields]] = [
        (
            at,
            {"text": _FASTTEXT_LABEL.sub("", line).strip(), "label": _FASTTEXT_LABEL.findall(line)},
        )
        for at, line in enumerate(source.lines, 1)
        if line.strip()
    ]
    return Sheet(rows, lambda rows: joined("__label__{label} {text}".format(**it) for it in rows))


def _lines(source: Source) -> Sheet:
    """A text a line, with its label on the same line of a second file if there is one."""
    rows = [
        (at, dict(zip(("text", "label"), fields, strict=False)))
        for at, fields in enumerate(source.side_by_side(), 1)
        if "".join(fields).strip()
    ]
    return Sheet(rows, lambda rows: joined("{label}\t{text}".format(**row) for row in rows))


def _table(source: Source) -> Sheet:
    dialect = _find_header(source) or _without_header(source)
    cells = [row for row in read_rows(source, dialect) if row.fields]
    is_titled = bool(dialect.header_line) or _has_other_titles([row.fields for row in cells])
    titles = cells.pop(0).fields if is_titled else []
    cells = [row for row in cells if row.fields != titles]  # Joined files repeat it.
    if cells:
        even_out(source, cells, len(titles))
    names = [title or f"Unnamed: {at}" for at, title in enumerate(titles)]
    names = names or [f"column {at + 1}" for at in range(len(cells[0].fields) if cells else 0)]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise source.error(
            f"the header has two columns called {quoted(twice)}", dialect.header_line
        )

    def write(rows: list[Fields]) -> str:
        lines = [[*titles, *list(rows[0])[len(titles) :]]] * is_titled
        return write_rows(source, dialect, [*lines, *([*row.values()] for row in rows)])

    rows = [(line, dict(zip(names, fields, strict=True))) for line, fields in cells]
    return Sheet(rows, write, is_titled)


def _find_header(source: Source) -> Dialect | None:
    """The first line that names the text and the label, or else a first line that names one."""
    options = source.options
    texts = {*TEXT, header.plain(options.token_column or "")} - {""}
    classes = {*CLASS, header.plain(options.answer_column or "")} - {""}
    found: list[tuple[int, int, int, str]] = []
    for number, line in enumerate(source.lines[:TITLE_LINES], 1):
        for delimiter in sorted(_DELIMITERS, key=lambda each: -line.count(each)):
            names = set(map(header.plain, line.split(delimiter)))
            known = bool(names & texts) + bool(names & classes)
            if known == 2 or (known and number == 1 and (names & texts or len(names) > 1)):
                found.append((-known, number, len(found), delimiter))
    if not found:
        return None
    _, number, _, delimiter = min(found)
    return Dialect(delimiter, number, uses_quoting(source.lines, delimiter))


def _without_header(source: Source) -> Dialect:
    """A text may hold any delimiter, but only the true one is on every line."""
    lines = [line for line in source.lines if line.strip()]
    delimiter = max(_DELIMITERS, key=lambda each: sum(each in line for line in lines))
    if source.labelled and 2 * sum(delimiter in line for line in lines) <= len(lines):
        raise source.error(
            "expected a text and a label on each line: CSV, JSON Lines, or fastText's __label__"
        )
    return Dialect(delimiter, 0, uses_quoting(source.lines, delimiter))


def _has_other_titles(rows: list[list[str]]) -> bool:
    """Whether the first row is single words that stand nowhere below them, where labels repeat."""
    first, below = rows[0] if rows else [], {cell for row in rows[1:] for cell in row}
    repeats = len(below) < sum(map(len, rows[1:]))
    return repeats and all(len(cell.split()) <= 1 and cell not in below for cell in first)


_READERS: dict[str, Callable[[Source], Sheet]] = {
    "table": _table,
    "jsonl": lambda source: _objects(source, source.json_values),
    "parquet": lambda source: _objects(source, parquet.records_in(source)),
    "fasttext": _fasttext,
    "label-lines": _lines,
    "text": _lines,
}
