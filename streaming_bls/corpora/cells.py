"""Finding how a table is delimited and quoted, and reading and writing its cells."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from streaming_bls.corpora import header
from streaming_bls.corpora.document import Source
from streaming_bls.corpora.grid import Layout, Row

_DELIMITERS = ",;\t|"
TITLE_LINES = 10  # How far down a header is looked for.
SPREADSHEET_ERROR = re.compile(r"#(NAME\?|REF!|VALUE!|DIV/0!|N/A)|Err:5\d\d")

# A spreadsheet runs a cell that begins so, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*[=+@-].")
_ESCAPED_CELL = re.compile(rf"(?:^|[\r\n{_DELIMITERS}]) *\"?'{_FORMULA.pattern}")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    header_line: int = 0  # 0 if there is no header.
    quoting: bool = True


def find_dialect(source: Source) -> Dialect | None:
    """How a file is a table, if it has a header that names its columns, or can only be CSV."""
    for number, line in enumerate(source.lines[:TITLE_LINES], 1):
        for delimiter in _DELIMITERS + " ":
            names = [header.plain(cell) for cell in line.split(delimiter) if cell.strip()]
            if (delimiter in line or line.strip('" ').isalpha()) and _is_header(
                source, names, number, delimiter
            ):
                return Dialect(delimiter, number, uses_quoting(source.lines, delimiter))
    lines = [line.strip() for line in source.lines[:100] if line.strip()]
    no_columns = source.labelled and not any(" " in line or "\t" in line for line in lines)
    if ".csv" not in source.path.name.lower() and not no_columns:
        return None
    for delimiter in _DELIMITERS.replace("\t", ""):  # With tabs it is a column file.
        if 2 * sum(delimiter in line for line in lines) > len(lines):
            return Dialect(delimiter)
    return None


def require_dialect(source: Source) -> Dialect:
    """The dialect of a file that is known to be a table, whatever its columns are called."""
    if dialect := find_dialect(source):
        return dialect
    number, line = next((at, line) for at, line in enumerate(source.lines, 1) if line.strip())
    delimiter = max(_DELIMITERS, key=line.count)
    return Dialect(delimiter, number, uses_quoting(source.lines, delimiter))


def _is_header(source: Source, names: list[str], number: int, delimiter: str) -> bool:
    options = source.options
    asked = {options.token_column, options.answer_column, *(options.inputs or ())}
    if {header.plain(name or "") for name in asked} & set(names) - {""}:
        return len(names) > 1 or not source.labelled
    known = {name for name in names if header.is_known(name)}
    if not known & {*header.TOKEN, *header.SENTENCE}:
        return False
    if ".csv" in source.path.name.lower() and delimiter != " ":
        return len(known) > 1 or (number == 1 and not source.labelled)
    # Elsewhere `word POS` may be a word and its tag, unless nothing like it stands above.
    above = [line.split(delimiter) for line in source.lines[: number - 1]]
    if any(sum(bool(cell.strip()) for cell in cells) == len(names) for cells in above):
        return False
    return len(known) > 1 and (delimiter != " " or (number == 1 and len(known) == len(names)))


def uses_quoting(lines: list[str], delimiter: str) -> bool:
    """Between tabs or spaces, a quotation mark is often just a token."""
    if delimiter not in "\t ":
        return True
    cells = (cell for line in lines if '"' in line for cell in line.split(delimiter))
    return all(re.fullmatch(r'"([^"]|"")*"', cell) for cell in cells if cell.startswith('"'))


def read_rows(source: Source, dialect: Dialect) -> Iterator[Row]:
    """The rows from the header on, without the empty cells at their ends."""
    skipped = max(dialect.header_line - 1, int(source.lines[0].lower().startswith("sep=")))
    reader = csv.reader(
        (f"{line.rstrip(' ')}\n" for line in source.lines[skipped:]),
        delimiter=dialect.delimiter,
        quoting=csv.QUOTE_MINIMAL if dialect.quoting else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    line = skipped + 1
    try:
        for cells in reader:
            fields = [_unescaped(cell.strip(" \t")) for cell in cells]
            while fields and not fields[-1]:
                fields.pop()
            yield Row(line, [] if "-DOCSTART-" in fields else fields)
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        cause = f'a quoted cell does not end properly ({error}); a lone " is written """"'
        raise source.error(cause, line) from error


def escaped(cell: str) -> str:
    """A cell that a spreadsheet shows as text, and that `read_rows` gives back as it was."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _unescaped(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def even_out(source: Source, rows: list[Row], named: int) -> None:
    """Fill each row to the width of the header, or else of the first."""
    width = named or next(len(row.fields) for row in rows if row.fields)
    for line, fields in rows:
        if len(fields) > width:
            cause = f"this row has {len(fields)} cells, not {width}; a delimiter needs quotes"
            raise source.error(cause, line)
        if broken := next(filter(SPREADSHEET_ERROR.fullmatch, fields), None):
            cause = f"a spreadsheet took a cell for a formula and left {broken}; format it as text"
            raise source.error(cause, line)
        if fields:
            fields += [""] * (width - len(fields))


def titled(titles: list[str], layout: Layout) -> list[str]:
    added = {layout.head: "head", layout.label: "label" if layout.head is None else "relation"}
    return titles + [name for at, name in added.items() if at is not None and at >= len(titles)]


def write_rows(source: Source, dialect: Dialect, rows: Iterable[Sequence[str]]) -> str:
    """A table like the one that was read. If that had its formulas escaped, so has this."""
    if _ESCAPED_CELL.search(source.text):
        rows = ([*map(escaped, row)] for row in rows)
    return table_text(dialect, rows)


def table_text(dialect: Dialect, rows: Iterable[Sequence[str]]) -> str:
    if not dialect.quoting:
        return "".join(f"{dialect.delimiter.join(fields)}\n" for fields in rows)
    text = io.StringIO()
    csv.writer(text, delimiter=dialect.delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()
