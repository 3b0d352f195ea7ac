"""Column files: a token a line with its inputs and label, and a blank line after a sentence."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import dropwhile, groupby

from streaming_bls.corpora import grid
from streaming_bls.corpora.document import Document, Source, joined
from streaming_bls.corpora.grid import Row
from streaming_bls.corpora.roles import layout_by_content
from streaming_bls.corpora.schemes import typed_prefix
from streaming_bls.events.decision import Output

# Other white space, such as U+00A0 and U+2028, belongs to the token.
_BLANKS = " \t"
_FIELD = re.compile(r"[^ \t]+")
_BREAK = re.compile(r'\s*$|""(\t"")*$|\s*"?-DOCSTART-|</?(s|p|doc|text)( [^\t]*)?>\s*$')
_METADATA = re.compile(r"#+ ?[\w.-]+(?: \w+)? ?[=:] |# new(?:doc|par)\b")
_TABBED_METADATA = re.compile(r"(?:# ?\w+[ =:] ?|##+ )\S[^\t]*\t|#\t.*(?:://|\t\[)")
_COMMENT = re.compile(r"#+(?:\s|$)|#\w+=")
_IN_QUOTES = re.compile(r'"(?:[^"]|"")+"')
_Block = list[tuple[int, str]]  # Lines with their numbers.


def recognises(source: Source) -> bool:
    """Any text that no other format claims. Reading it shows whether it has columns."""
    return True


def read(source: Source) -> Document:
    sentences, tabbed = _split(source)
    sentences = parted_by_numbers(sentences)
    layout = layout_by_content(source, sentences)
    if not source.labelled:  # An empty token gets no answer, and its line stays as it is.
        sentences = [[row for row in rows if row.fields[layout.token]] for rows in sentences]
        sentences = [rows for rows in sentences if rows]

    def render(outputs: Sequence[Output]) -> str:
        lines = [line.rstrip(_BLANKS) for line in source.lines]
        spaced = any(" " in label for output in outputs for label in output.labels or ())
        separator = "\t" if tabbed or spaced else " "
        for rows, output in zip(sentences, outputs, strict=True):
            for line, fields in grid.answered(rows, layout, output):
                lines[line - 1] = separator.join(fields)
        return joined(lines)

    examples = [grid.example_of(source, rows, layout) for rows in sentences]
    return Document(examples, grid.lines_of(sentences), render, layout.taken())


def parted_by_numbers(sentences: list[list[Row]]) -> list[list[Row]]:
    """With no blank lines, a first column may number the sentences, or the tokens of each."""
    rows = sentences[0]
    numbered = all(grid.is_number(row.fields[0]) for row in rows)
    if len(sentences) > 1 or len(rows[0].fields) < 3 or not numbered:
        return sentences
    runs = [list(run) for _, run in groupby(rows, lambda row: row.fields[0])]
    if 3 * len(runs) <= 2 * len(rows):
        return runs
    parted: list[list[Row]] = []
    for row in rows:
        if row.fields[0] == rows[0].fields[0]:
            parted.append([])
        parted[-1].append(row)
    return parted


def _split(source: Source) -> tuple[list[list[Row]], bool]:
    """The rows of each sentence, all of one width, and whether tabs part their fields."""
    blocks = _blocks(source.lines)
    lines = [line for block in blocks for _, line in block]
    lines = [line for line in lines if not _COMMENT.match(line)] or lines
    if not lines:
        raise source.error("the file holds no sentences")
    tabbed = 2 * sum(map(_is_tabbed_row, lines)) > len(lines)
    width = Counter(len(_FIELD.findall(line)) for line in lines).most_common(1)[0][0]
    if tabbed:
        widths = Counter(len(_between_tabs(line)) + line.startswith(" \t") for line in lines)
        # Where all lines of a file hold a space, and so are uniform either way, spaces part too.
        if len(lines) < 3 or any(len(_FIELD.findall(line)) != width for line in lines):
            width = widths.most_common(1)[0][0]
    blocks = _without_comments(blocks, {line.split()[-1] for line in lines}, tabbed)
    sentences = [_rows(source, block, width, tabbed) for block in blocks]
    if not (sentences := [rows for rows in sentences if rows]):
        raise source.error("the file holds no sentences")
    if tabbed and any('"' in line for line in lines):
        _unquote(sentences)
    return sentences, tabbed or width == 1


def _blocks(lines: list[str]) -> list[_Block]:
    blocks: list[_Block] = [[]]
    for number, line in enumerate(lines, 1):
        if _BREAK.match(line):
            blocks.append([])
        elif blocks[-1] or not _METADATA.match(line) or _is_tabbed_row(line):
            blocks[-1].append((number, line))
    return [block for block in blocks if block]


def _without_comments(blocks: list[_Block], labels: set[str], tabbed: bool) -> list[_Block]:
    """`# Word` opens a sentence as a comment if it lacks the file's tabs or its labels' case."""
    in_capitals = all(label == label.upper() for label in labels)

    def is_comment(numbered: tuple[int, str]) -> bool:
        line = numbered[1]
        if not _COMMENT.match(line) or (last := line.split()[-1]) in labels:
            return False
        if "\t" in line:
            return bool(_TABBED_METADATA.match(line))
        return last != "#" and (tabbed or (in_capitals and last != last.upper()))

    return [list(dropwhile(is_comment, block)) for block in blocks]


def _is_tabbed_row(line: str) -> bool:
    return "\t" in line.rstrip(_BLANKS).lstrip("\t")


def _rows(source: Source, block: _Block, width: int, tabbed: bool) -> list[Row]:
    rows: list[Row] = []
    for number, line in block:
        fields = _FIELD.findall(line)
        if len(fields) != width:
            fields = _fields_with_spaces(line, width) or fields
        if len(fields) == width - 1 and line[0] in _BLANKS and _is_label(fields[-1]):
            fields = ["", *fields]
        if len(fields) == width:
            rows.append(Row(number, fields))
        elif rows or not _COMMENT.match(line) or _is_tabbed_row(line):
            cause = f"this line has {len(fields)} field(s), and the file's others have {width}"
            if len(fields) > width and not tabbed:
                cause += "; if a token holds a space, put tabs between the fields"
            raise source.error(cause, number)
    return rows


def _is_label(field: str) -> bool:
    """Whether an indented line that lacks a field lacks its token, and not its label."""
    return field.isupper() or bool(typed_prefix(field))


def _fields_with_spaces(line: str, width: int) -> list[str] | None:
    """The fields of a line whose token holds a space, or is one."""
    if width == 1 and _COMMENT.match(line):
        return None
    if len(fields := _between_tabs(line)) == width:
        return fields
    token = line.partition("\t")[0]
    if token and not token.strip(" ") and len(fields) == width - 1:
        return [token, *fields]
    return None


def _between_tabs(line: str) -> list[str]:
    return [stripped for field in line.split("\t") if (stripped := field.strip(" "))]


def _unquote(sentences: list[list[Row]]) -> None:
    """Undo a spreadsheet's quoting, if every quotation mark in the file is part of it."""
    places = [
        (row.fields, at)
        for rows in sentences
        for row in rows
        for at, field in enumerate(row.fields)
        if '"' in field
    ]
    found = [fields[at] for fields, at in places]
    everywhere = len(found) >= sum(map(len, sentences)) > 1
    needed = all(re.search('[", ]', field[1:-1]) for field in found)
    if (everywhere or needed) and all(map(_IN_QUOTES.fullmatch, found)):
        for fields, at in places:
            fields[at] = fields[at][1:-1].replace('""', '"')
