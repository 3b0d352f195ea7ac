"""Tables as spreadsheets save them: a token a row, or a sentence a row."""

import ast
import re
import warnings
from collections.abc import Sequence
from itertools import groupby, pairwise
from unicodedata import normalize

from streaming_bls.corpora import grid, header
from streaming_bls.corpora.cells import (
    Dialect,
    even_out,
    find_dialect,
    read_rows,
    require_dialect,
    titled,
    write_rows,
)
from streaming_bls.corpora.document import Document, Source, quoted
from streaming_bls.corpora.formats.columns import parted_by_numbers
from streaming_bls.corpora.grid import Layout, Row
from streaming_bls.corpora.roles import (
    Column,
    asked_columns,
    choose_inputs,
    layout_by_content,
    require_distinct,
)
from streaming_bls.corpora.schemes import typed_prefix
from streaming_bls.events.decision import Input, Output
from streaming_bls.events.example import Example
from streaming_bls.features.tokeniser import tokenise

_NO_NAME = ("", "nan", "NaN", "NA", "N/A", "n/a", "<NA>", "None", "null", "NULL")


def recognises(source: Source) -> bool:
    return find_dialect(source) is not None


def read(source: Source) -> Document:
    dialect = require_dialect(source)
    rows = list(read_rows(source, dialect))
    titles = rows.pop(0).fields if dialect.header_line else []
    names = [header.plain(title) for title in titles]
    rows = [row for row in rows if row.fields != titles or not titles]  # Joined files repeat it.
    if not any(row.fields for row in rows):
        raise source.error("the file holds no sentences")
    even_out(source, rows, len(names))
    filled = [row for row in rows if row.fields]
    if not names:
        sentences = parted_by_numbers(_sentences(rows))
        layout = layout_by_content(source, sentences)
        if _holds_sentences(filled, layout):
            return _sentence_rows(source, dialect, titles, filled, layout)
        return _token_rows(source, dialect, titles, rows, sentences, layout)
    layout, key = _layout_by_name(source, titles, filled, dialect.header_line)
    if key is None and (names[layout.token] in header.SENTENCE or _holds_sentences(filled, layout)):
        if all(grid.is_number(row.fields[layout.token] or "0") for row in filled):
            cause = "the header names no column of tokens; call it `token`, or give --token-column"
            raise source.error(cause, dialect.header_line)
        return _sentence_rows(source, dialect, titles, filled, layout)
    if key is None and len(filled) == len(rows) and len(rows) > 200:
        cause = "nothing parts the sentences; add a column called `sentence`, or empty rows"
        raise source.error(cause, dialect.header_line)
    if key is None:
        return _token_rows(source, dialect, titles, rows, _sentences(rows), layout)
    keys = [key, *(at for at, name in enumerate(names) if name in header.DOCUMENT)]
    return _token_rows(source, dialect, titles, rows, _named_sentences(source, rows, keys), layout)


def _layout_by_name(
    source: Source, titles: list[str], rows: list[Row], line: int
) -> tuple[Layout, int | None]:
    """The layout, and the column that says which sentence a row belongs to."""
    names, parsing = [header.plain(title) for title in titles], source.annotation == "trees"
    token, answer, inputs = asked_columns(source, titles, len(titles))
    key = header.find(names, header.SENTENCE)
    if token is None and (token := header.find(names, header.TOKEN)) is None:
        token = header.find(names, ("sentence", *header.SENTENCE)) or 0
    key = None if key == token else key
    label = header.find(names, header.label_names(source.spec))
    head = header.find(names, header.HEAD) if parsing else None
    if answer is not None:
        label, head = (label, answer) if parsing else (answer, None)
    if source.labelled and (head if parsing else label) is None:
        wanted = "head" if parsing else "label"
        cause = f"the header names no column of {wanted}s; call it `{wanted}`, or give "
        raise source.error(f"{cause}--answer-column", line)
    for at in (None if source.options.token_column else token, key, label, head):
        if at not in (None, answer) and names.count(name := names[at or 0]) > 1:
            cause = f"the header has two columns called {quoted(name)}; --token-column and "
            raise source.error(f"{cause}--answer-column choose by number", line)
    if inputs is None:
        columns = [Column([rows], at) for at in _named_inputs(names, label, parsing) if at != token]
        inputs = choose_inputs(source, columns)
    if not source.labelled:
        if parsing and head is None:
            head = len(names)
        label = max(len(names), (head or 0) + 1) if label is None else label
    return require_distinct(source, Layout(token, inputs, label, head)), key


def _named_inputs(names: list[str], label: int | None, parsing: bool) -> list[int]:
    if parsing and (tags := header.find(names, header.INPUT)) is not None:
        return [tags]
    if label is not None and names[label] in header.TAG:  # Other annotation would give it away.
        return []
    return [at for at, name in enumerate(names) if name in header.INPUT and at != label]


def _holds_sentences(rows: list[Row], layout: Layout) -> bool:
    several = sum(len(_items(row.fields[layout.token])) > 1 for row in rows)
    return 2 * several > len(rows)


def _sentences(rows: list[Row]) -> list[list[Row]]:
    return [list(run) for filled, run in groupby(rows, lambda row: bool(row.fields)) if filled]


def _named_sentences(source: Source, rows: list[Row], keys: Sequence[int]) -> list[list[Row]]:
    """A sentence's name stands on every row, or on its first only, as merged cells are saved."""
    filled = [row for row in rows if row.fields]
    names = [
        {at: normalize("NFKC", row.fields[at]) for at in keys if row.fields[at] not in _NO_NAME}
        for row in filled
    ]
    on_every_row = any(keys[0] in first and first == second for first, second in pairwise(names))
    sentences: list[list[Row]] = [[]]
    current: dict[int, str] = {}
    unnamed: Row | None = None
    for row, named in zip(filled, names, strict=True):
        if not named.items() <= current.items():
            if on_every_row and unnamed and keys[0] in current:
                cause = "this row lacks its sentence's name, and could end one or begin the next"
                raise source.error(cause, unnamed.line)
            if keys[0] in current or not (on_every_row or _continues_a_span(row)):
                sentences.append([])
            current |= named
        unnamed = None if keys[0] in named else row
        sentences[-1].append(row)
    return [sentence for sentence in sentences if sentence]


def _continues_a_span(row: Row) -> bool:
    return any(parts[0] in "IEL" for parts in map(typed_prefix, row.fields) if parts)


def _token_rows(
    source: Source,
    dialect: Dialect,
    titles: list[str],
    rows: list[Row],
    sentences: list[list[Row]],
    layout: Layout,
) -> Document:
    def render(outputs: Sequence[Output]) -> str:
        written = {row.line: row.fields for row in rows}
        for sentence, output in zip(sentences, outputs, strict=True):
            written.update(grid.answered(sentence, layout, output))
        return write_rows(source, dialect, [*_header(titles, layout), *written.values()])

    examples = [grid.example_of(source, sentence, layout) for sentence in sentences]
    return Document(examples, grid.lines_of(sentences), render, layout.taken(titles))


def _sentence_rows(
    source: Source, dialect: Dialect, titles: list[str], rows: list[Row], layout: Layout
) -> Document:
    def render(outputs: Sequence[Output]) -> str:
        written = []
        for row, example, output in zip(rows, examples, outputs, strict=True):
            fields = row.fields + [""] * (max(layout.label or 0, layout.head or 0) + 1)
            fields[layout.token] = _cell(example.input.tokens)
            if layout.label is not None:
                fields[layout.label] = _cell(grid.labels_or_relations(output))
            if layout.head is not None:
                fields[layout.head] = _cell([str(head) for head in output.heads or ()])
            written.append(
                fields[: max(len(row.fields), len(titled(titles, layout)), (layout.label or 0) + 1)]
            )
        return write_rows(source, dialect, [*_header(titles, layout), *written])

    examples = [_sentence_of(source, row, layout) for row in rows]
    return Document(examples, [[row.line] for row in rows], render, layout.taken(titles))


def _header(titles: list[str], layout: Layout) -> list[list[str]]:
    return [titled(titles, layout)] if titles else []


def _sentence_of(source: Source, row: Row, layout: Layout) -> Example:
    """Tokens are parted by spaces. A sentence that its labels show to be raw text is tokenised."""
    text = row.fields[layout.token]
    example = Example(Input(_items(text), [_items(row.fields[at]) for at in layout.inputs]))
    known = [*example.input.columns]
    if layout.label is not None and any(row.fields[layout.label : layout.label + 1]):
        known.append(_items(row.fields[layout.label]))
        example.labels = known[-1] if source.labelled else None
    if source.labelled and layout.head is not None:
        heads = _items(row.fields[layout.head])
        example.heads = [grid.head_of(source, head, row.line) for head in heads]
        known.append(heads)
    if _as_list(text) is None and not (known and len(known[0]) == len(example.input.tokens)):
        split = source.tokeniser.split(text).typed_tokens
        fits = not known or len(known[0]) == len(split)
        example.input.tokens = split if fits else tokenise(text)[0]
    return example


def _items(cell: str) -> list[str]:
    return _as_list(cell) or re.findall(r"[^ \t\n]+", cell)


def _as_list(cell: str) -> list[str] | None:
    """The items of `['a', 'b']`, which is how a data frame saves a list."""
    if not re.fullmatch(r"""\[\s*['"\d].*\]""", cell, re.DOTALL):
        return None
    literals = re.findall(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,\[\]]+""", cell)
    try:
        with warnings.catch_warnings(action="ignore"):
            return [str(ast.literal_eval(literal)) for literal in literals]
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None


def _cell(items: list[str]) -> str:
    return " ".join(items) if _items(" ".join(items)) == items else repr(items)
