"""Shared code of the formats that have one token a row."""

import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from streaming_bls.corpora.document import Source, quoted
from streaming_bls.events.decision import Input, Output
from streaming_bls.events.example import Example


class Row(NamedTuple):
    line: int
    fields: list[str]


class Layout(NamedTuple):
    """Which field is which. In an unlabelled file the answers' fields may lie past a row's end."""

    token: int
    inputs: tuple[int, ...]
    label: int | None
    head: int | None = None

    def taken(self, titles: Sequence[str] = ()) -> dict[str, str]:
        """The columns in words, for the summary of what was read."""

        def named(*places: int | None) -> str:
            return ", ".join(
                f"column {at + 1}" + (f" ({titles[at]})" if at < len(titles) else "")
                for at in places
                if at is not None
            )

        answers = named(self.head, self.label)
        return {"tokens": named(self.token), "inputs": named(*self.inputs), "answers": answers}


def example_of(source: Source, rows: list[Row], layout: Layout) -> Example:
    columns = list(zip(*(row.fields for row in rows), strict=False))

    def column(at: int) -> list[str]:
        # With one copy of each string, a corpus takes a fraction of the memory.
        return list(map(sys.intern, columns[at]))

    example = Example(Input(column(layout.token), [column(at) for at in layout.inputs]))
    if source.labelled and layout.label is not None:
        example.labels = column(layout.label)
    if source.labelled and layout.head is not None:
        example.heads = [head_of(source, row.fields[layout.head], row.line) for row in rows]
    return example


def head_of(source: Source, field: str, line: int) -> int:
    number = field.removesuffix(".0")  # As a data frame writes whole numbers.
    if not is_number(number):
        raise source.error(f"the head {quoted(field)} is not a token's number, or 0", line)
    return int(number)


def is_number(field: str) -> bool:
    return field.isascii() and field.isdigit() and len(field) < 10


def lines_of(sentences: Iterable[list[Row]]) -> list[list[int]]:
    return [[row.line for row in rows] for rows in sentences]


def answered(rows: list[Row], layout: Layout, output: Output) -> list[Row]:
    """The rows with the output in place of any gold answers."""
    width = max(layout.label or 0, layout.head or 0) + 1
    filled = [Row(line, fields + [""] * (width - len(fields))) for line, fields in rows]
    if layout.head is not None:
        for row, head in zip(filled, output.heads or (), strict=True):
            row.fields[layout.head] = str(head)
    if layout.label is not None:
        for row, label in zip(filled, labels_or_relations(output), strict=True):
            row.fields[layout.label] = label
    return filled


def labels_or_relations(output: Output | Example) -> list[str]:
    """A tree without relations gets the two that say no more than its heads do."""
    return output.labels or ["dep" if head else "root" for head in output.heads or ()]
