"""A sentence a line, with its labels after a tab or on the same line of a second file.

Files side by side may also have a token a line, as a column file that was cut into its columns.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise

from streaming_bls.corpora.document import Document, Source, joined
from streaming_bls.corpora.roles import asked_columns
from streaming_bls.corpora.schemes import are_span_labels
from streaming_bls.events.decision import Input, Output
from streaming_bls.events.example import Example

_SEPARATOR = re.compile(r"\t| \|\|\| ")
_ITEM = re.compile(r"[^ \t\x02]+")  # PaddleNLP parts items with U+0002.
_MARKS = (("BOS", "EOS"), ("<s>", "</s>"), ("[CLS]", "[SEP]"))
_SAMPLE_LINES = 200
_Fields = list[list[str]]  # The items of each field of a line.


def recognises(source: Source) -> bool:
    """Whether most lines have two fields of several items each."""
    rows = [_fields(line) for line in source.lines[:_SAMPLE_LINES] if line.strip()]
    return 2 * sum(sum(len(items) > 1 for items in row) > 1 for row in rows) > len(rows) and any(
        abs(len(first) - len(second)) <= 1 for row in rows for first, second in pairwise(row)
    )


def read(source: Source) -> Document:
    if source.annotation == "trees":
        raise source.error("lines of labels hold no trees; use CoNLL-U, columns or JSON Lines")
    if source.beside:
        numbered = _side_by_side(source)
    else:
        numbered = [([at], _fields(line)) for at, line in enumerate(source.lines, 1)]
    numbered = [(lines, row) for lines, row in numbered if any(row)]
    if not numbered:
        raise source.error("the file holds no sentences")
    width = len(numbered[0][1])
    for (number, *_), row in numbered:
        if len(row) != width:
            raise source.error(f"this line has {len(row)} field(s), and the first {width}", number)
    token, answer, inputs = _roles(source, [row for _, row in numbered])
    examples = [_example(row, token, answer, inputs, source.labelled) for _, row in numbered]

    def render(outputs: Sequence[Output]) -> str:
        return joined(
            "\t".join(map(" ".join, (given.tokens, *given.columns, output.labels or ())))
            for given, output in zip((each.input for each in examples), outputs, strict=True)
        )

    part = "file" if source.beside else "field"
    taken = {
        "tokens": f"{part} {token + 1}",
        "inputs": ", ".join(f"{part} {at + 1}" for at in inputs),
        "answers": f"{part} {answer + 1}",
    }
    return Document(examples, [lines for lines, _ in numbered], render, taken)


def _fields(line: str) -> _Fields:
    return [_ITEM.findall(field) for field in _SEPARATOR.split(line.strip(" \t"))]


def _side_by_side(source: Source) -> list[tuple[list[int], _Fields]]:
    """The lines and the fields of each sentence."""
    rows = [list(map(_ITEM.findall, lines)) for lines in source.side_by_side()]
    sizes = [[len(items) for items in side if items] for side in zip(*rows, strict=True)]
    # A token may hold a space, but a label cannot.
    if all(2 * it.count(1) > len(it) for it in sizes) and any(max(it) == 1 for it in sizes):
        return _a_token_a_line(source, rows)
    return [([number], row) for number, row in enumerate(rows, 1)]


def _a_token_a_line(source: Source, rows: list[_Fields]) -> list[tuple[list[int], _Fields]]:
    def is_token(number: int) -> bool:
        row = rows[number - 1]
        if ["-DOCSTART-"] in row or not any(row):
            return False
        if not all(row):
            raise source.error("this line is blank in one file, and not in the other", number)
        return True

    runs = [list(run) for filled, run in groupby(range(1, len(rows) + 1), is_token) if filled]
    return [
        (run, [[" ".join(rows[at - 1][side]) for at in run] for side in range(len(rows[0]))])
        for run in runs
    ]


def _roles(source: Source, rows: list[_Fields]) -> tuple[int, int, tuple[int, ...]]:
    """Fields of one item, such as an id or an intent, are passed over."""
    columns = [Counter(item for row in rows for item in row[at]) for at in range(len(rows[0]))]
    token, answer, inputs = asked_columns(source, (), len(columns))
    long = [at for at, items in enumerate(columns) if items.total() > len(rows)]
    long = long if len(long) > 1 else list(range(len(columns)))
    if answer is None:
        spans = [at for at in long if at != token and are_span_labels(columns[at])]
        answer = (spans or [at for at in long if at != token] or long)[-1]
    if token is None:
        token = next((at for at in long if at != answer), answer)
    if token == answer and source.labelled:
        raise source.error("expected words, a tab and their labels; or name the files WORDS,LABELS")
    if inputs is None:
        inputs = (
            () if source.model_columns == 0 else tuple(at for at in long if token < at < answer)
        )
    return token, answer, inputs


def _example(
    row: _Fields, token: int, answer: int, inputs: tuple[int, ...], labelled: bool
) -> Example:
    tokens, labels = row[token], row[answer]
    if len(tokens) > 2 and (tokens[0], tokens[-1]) in _MARKS:
        # ATIS has the sentence's intent in the place of the last mark's label.
        tokens, labels = tokens[1:-1], labels[1:-1] if len(labels) == len(tokens) else labels
    if len(labels) == len(tokens) + 1 and are_span_labels(Counter(labels[:-1])):
        labels = labels if are_span_labels({labels[-1]: 1}) else labels[:-1]
    return Example(Input(tokens, [row[at] for at in inputs]), labels if labelled else None)
