"""Reading rules from a file: spaCy's EntityRuler patterns as JSON Lines, or CSV."""

import csv
from collections.abc import Collection, Iterator
from pathlib import Path

from streaming_bls.corpora.json_values import looks_like_json, parse_values
from streaming_bls.errors import FileError
from streaming_bls.files import read_lines

_PHRASE_NAMES = {"phrase", "pattern", "regex", "text", "term", "name"}
_LABEL_NAMES = {"label", "type", "tag", "entity"}


def read_rules(path: Path, labels: Collection[str], encoding: str | None = None) -> dict[str, str]:
    """Each phrase with its label. `labels` are the model's, which tell a table's columns apart.

    Any other is left for the loop to refuse, which knows whether it was renamed.
    """
    lines, rules = read_lines(path, encoding), dict[str, str]()
    found = _patterns(path, lines) if looks_like_json(path, lines) else _rows(path, lines, labels)
    spelled = {label.casefold(): label for label in labels}
    for line, phrase, given in found:
        label = given if given in labels else spelled.get(given.casefold(), given)
        if not (phrase := phrase.strip()):
            raise FileError(path, "the phrase is empty", line)
        if rules.setdefault(phrase, label) != label:
            raise FileError(path, f"{phrase!r} is both {rules[phrase]} and {label}", line)
    if not rules:
        raise FileError(path, "holds no rule; a row is a phrase and its label")
    return rules


def _patterns(path: Path, lines: list[str]) -> Iterator[tuple[int, str, str]]:
    for line, value in parse_values(path, lines):
        for record in value if isinstance(value, list) else [value]:
            fields = {key.lower(): it for key, it in record.items()} if type(record) is dict else {}
            pattern, label = fields.get("pattern"), fields.get("label")
            if isinstance(pattern, list):
                raise FileError(
                    path,
                    "a pattern of token attributes; a rule is a phrase or a regular expression",
                    line,
                )
            if not (isinstance(pattern, str) and isinstance(label, str)):
                raise FileError(path, 'a rule is {"label": "…", "pattern": "…"}', line)
            yield line, pattern, label


def _rows(path: Path, lines: list[str], labels: Collection[str]) -> Iterator[tuple[int, str, str]]:
    """Rows above the header, or above the first rule, that have one cell are a title."""
    tables = (_table(path, lines, separator) for separator in ",;\t|")
    rows = max(tables, key=lambda table: sum(len(cells) > 1 for _, cells in table))
    rows = rows[next((at for at, (_, cells) in enumerate(rows) if len(cells) > 1), 0) :]
    header = [cell.casefold() for cell in rows[0][1]] if rows else []
    places = [
        next((at for at, name in enumerate(header) if name in names), None)
        for names in (_PHRASE_NAMES, _LABEL_NAMES)
    ]
    if places[0] is not None and places[1] is not None:
        phrase, label, width, rows = places[0], places[1], len(header), rows[1:]
    else:
        known = {each.casefold() for each in labels}
        first, last = (sum(cells[at].casefold() in known for _, cells in rows) for at in (0, -1))
        phrase, label, width = int(first > last), int(first <= last), 2
    for line, cells in rows:
        if not max(phrase, label) < len(cells) <= width:
            cause = (
                f"{len(cells)} cell(s) where there are {width} columns; quote a phrase with a comma"
            )
            raise FileError(path, cause, line)
        yield line, cells[phrase], cells[label]


def _table(path: Path, lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """The rows that are not empty, without their empty last cells."""
    reader, rows = (
        csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True),
        [],
    )
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append((reader.line_num, cells))
    except csv.Error as error:
        raise FileError(path, str(error), reader.line_num) from error
    return rows
