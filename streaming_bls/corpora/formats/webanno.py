"""WebAnno TSV 3, which WebAnno and INCEpTION export: a token a row, and a column for a feature."""

import re
from typing import Any

from streaming_bls.corpora.document import Document, Source, quoted
from streaming_bls.corpora.grid import Row
from streaming_bls.corpora.layers import choose_layer, usual_layers
from streaming_bls.corpora.records import read_records

_LAYER = re.compile(r"#T_(SP|CH|RL)=([^|]*)\|?(.*)")
_ID = re.compile(r"(\d+)-(\d+)(\.\d+)?")
# One of a cell's stacked values, and the number that ties a span's tokens together.
_VALUE = re.compile(r"((?:\\.|[^\\|\[])+)(?:\[(\d+)\])?")
_ESCAPE = re.compile(r"\\(.)")
_TOKEN, _FIRST_FEATURE = 2, 3
_RELATION, _GOVERNOR = "Dependency.DependencyType", "Dependency.BT"


def recognises(source: Source) -> bool:
    return any(line.lstrip('" ').startswith("#FORMAT=WebAnno") for line in source.lines[:10])


def read(source: Source) -> Document:
    columns, of_spans = _columns(source)
    sentences = _sentences(source, _FIRST_FEATURE + len(columns))
    rows = [row for sentence in sentences for row in sentence]
    values = {
        name: [value for row in rows for value, _ in _values(row, columns[name]) if value != "*"]
        for name in of_spans
    }
    tags = next((name for name in usual_layers(source) if values.get(name)), None)
    layer = None
    if source.labelled and source.annotation != "trees":
        layer = choose_layer(source, values, usual_layers(source))
    records = []
    for sentence in sentences:
        words = [row for row in sentence if "." not in row.fields[0]]
        record: dict[str, Any] = {"tokens": [_unescaped(row.fields[_TOKEN]) for row in words]}
        if source.annotation == "trees":
            record |= _tree(source, words, columns, tags)
        elif layer is not None and source.annotation == "tags":
            record["labels"] = _first_values(words, columns[layer])
        elif layer is not None:
            record["spans"] = _spans(source, sentence, columns[layer])
        records.append((sentence[0].line, record))
    return read_records(source, records, f"the layer `{layer or 'Dependency'}`")


def _columns(source: Source) -> tuple[dict[str, int], list[str]]:
    """The column of each feature, and the names of those that label spans."""
    columns: dict[str, int] = {}
    of_spans = []
    for match in filter(None, (_LAYER.match(line.strip('" \t')) for line in source.lines)):
        kind, layer, features = match[1], match[2].rpartition(".")[2], match[3].split("|")
        for feature in features:
            name = f"{layer}.{'BT' if feature.startswith('BT_') else feature}".rstrip(".")
            if name not in columns:  # Joined files repeat the header.
                columns[name] = _FIRST_FEATURE + len(columns)
                # A slot takes two columns: its role, and the full name of its target's type.
                of_spans += [name] * (kind == "SP" and "." not in feature)
    return columns, of_spans


def _sentences(source: Source, width: int) -> list[list[Row]]:
    sentences: list[list[Row]] = []
    for number, line in enumerate(source.lines, 1):
        if not line.strip() or line.lstrip('" ').startswith("#"):
            continue
        fields = [field.strip(" ") for field in line.strip(" \t").split("\t")]
        if fields[0].startswith('"'):  # A spreadsheet has quoted every cell.
            fields = [field[1:-1].replace('""', '"') for field in fields]
        if not (match := _ID.fullmatch(fields[0])):
            raise source.error(f"{quoted(line)} is not a token's row of WebAnno TSV 3", number)
        if len(fields) < width:
            cause = f"this row has {len(fields)} fields, and the header's layers need {width}"
            raise source.error(cause, number)
        if not sentences or (match[2], match[3]) == ("1", None):
            sentences.append([])
        sentences[-1].append(Row(number, fields))
    return sentences


def _values(row: Row, column: int) -> list[tuple[str, str]]:
    cell = row.fields[column]
    return [] if cell == "_" else _VALUE.findall(cell)


def _first_values(words: list[Row], column: int) -> list[str]:
    cells = (_values(row, column) for row in words)
    return [_unescaped(cell[0][0]) if cell and cell[0][0] != "*" else "" for cell in cells]


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(
        lambda match: {"t": "\t", "n": "\n", "r": "\r"}.get(match[1], match[1]), text
    )


def _spans(source: Source, rows: list[Row], column: int) -> list[list[Any]]:
    """A span over part of a token, which has a row of its own, takes the whole token."""
    spans: dict[object, list[Any]] = {}
    token = -1
    for row in rows:
        token += "." not in row.fields[0]
        for place, (value, number) in enumerate(_values(row, column)):
            if value == "*":
                source.notes["token(s) in a span with no label, read as outside"] += 1
            else:
                span = spans.setdefault(number or (token, place), [token, 0, _unescaped(value)])
                span[1] = token + 1
    return list(spans.values())


def _tree(
    source: Source, words: list[Row], columns: dict[str, int], tags: str | None
) -> dict[str, Any]:
    tree: dict[str, Any] = {"pos": _first_values(words, columns[tags])} if tags else {}
    if source.labelled and {_RELATION, _GOVERNOR} <= columns.keys():
        tree["labels"], tree["heads"] = _first_values(words, columns[_RELATION]), []
        for number, row in enumerate(words, 1):
            if not (match := _ID.match(row.fields[columns[_GOVERNOR]])):
                raise source.error("this token has no head", row.line)
            tree["heads"].append(0 if int(match[2]) == number else int(match[2]))
    return tree
