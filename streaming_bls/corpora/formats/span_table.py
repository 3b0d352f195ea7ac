"""A table with a text in one cell and its spans, as a JSON or Python list, in another."""

import ast
import csv
import io
import json
import re
import warnings
from contextlib import suppress
from typing import Any

from streaming_bls.corpora.cells import require_dialect
from streaming_bls.corpora.document import Document, Record, Source
from streaming_bls.corpora.formats.label_studio import read_flat
from streaming_bls.corpora.records import read_records
from streaming_bls.corpora.roles import find_column
from streaming_bls.corpora.span_shapes import is_span

_LIST_OF_SPANS = re.compile(r"""[,;\t|] ?"?(\{['"]+entities['"]+: ?)?\[\s*(\{\s*['"]|[\[(]\d+,)""")
_CELL_LIMIT = 2**31 - 1


def recognises(source: Source) -> bool:
    if source.annotation != "spans" or not any(map(_LIST_OF_SPANS.search, source.lines)):
        return False
    cells = (cell for _, row in _rows(source) for cell in row.values())
    return any(isinstance(cell, list) and cell and is_span(cell[0]) for cell in cells)


def read(source: Source) -> Document:
    rows = _rows(source)
    titles = list(rows[0][1]) if rows else []
    named = {
        option: titles[find_column(source, name, titles, len(titles))]
        for option in ("token_column", "answer_column")
        if (name := getattr(source.options, option)) is not None
    }
    source = source.with_options(**named)
    if "annotation_id" in titles:
        return read_flat(source, rows)
    return read_records(source, rows)


def _rows(source: Source) -> list[Record]:
    """Offsets count every character of a cell, so no space or line end in it may change."""
    dialect = require_dialect(source)
    lines = io.StringIO(source.text, newline="").readlines()
    skipped = max(dialect.header_line - 1, 0)
    csv.field_size_limit(_CELL_LIMIT)
    padded = f"{dialect.delimiter} " in source.lines[skipped]
    reader = csv.reader(lines[skipped:], delimiter=dialect.delimiter, skipinitialspace=padded)
    records, line = [], skipped + 2
    try:
        titles = [title.strip() for title in next(reader, [])]
        for cells in reader:
            if any(map(str.strip, cells[len(titles) :])):
                cause = f"this row has {len(cells)} cells, not {len(titles)}"
                raise source.error(f"{cause}; a delimiter needs quotes", line)
            if any(map(str.strip, cells)) and cells != titles:
                values = map(_value, cells + [""] * len(titles))
                records.append((line, dict(zip(titles, values, strict=False))))
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise source.error(f"a cell cannot be read ({error})", line) from error
    return records


def _value(cell: str) -> Any:
    if re.match(r"""\s*(\[\s*[\[({\]'"]|\{['"])""", cell):
        for parse in (json.loads, ast.literal_eval):
            with (
                suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError),
                warnings.catch_warnings(action="ignore"),
            ):
                value = json.loads(json.dumps(parse(cell)))  # Tuples become lists.
                return value.get("entities", cell) if isinstance(value, dict) else value
    return cell if cell.strip() else None
