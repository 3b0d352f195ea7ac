"""Tagged text, a sentence a line: `He/PRP runs/VBZ`, or with inputs, `He|PRP|B-NP`."""

import re
from collections.abc import Sequence

from streaming_bls.corpora import grid
from streaming_bls.corpora.document import Document, Source, joined, quoted
from streaming_bls.corpora.grid import Row
from streaming_bls.corpora.roles import layout_by_content
from streaming_bls.events.decision import Output

_PIECE = re.compile(r"[^ \t]+")
_SAMPLE_LINES = 200


def recognises(source: Source) -> bool:
    return source.annotation != "trees" and _find_mark(source) is not None


def read(source: Source) -> Document:
    mark, width = _find_mark(source) or ("/", 2)
    sentences = []
    for number, line in enumerate(source.lines, 1):
        rows = [Row(number, piece.rsplit(mark, width - 1)) for piece in _PIECE.findall(line)]
        for _, fields in rows:
            if len(fields) < width or not fields[0]:
                shape = mark.join(["word", *["TAG"] * (width - 1)])
                raise source.error(f"{quoted(mark.join(fields))} is not a {shape}", number)
        if rows and rows[0].fields[0] != "-DOCSTART-":
            sentences.append(rows)
    if not sentences:
        raise source.error("the file holds no sentences")
    layout = layout_by_content(source, sentences)

    def render(outputs: Sequence[Output]) -> str:
        return joined(
            " ".join(mark.join(row.fields) for row in grid.answered(rows, layout, output))
            for rows, output in zip(sentences, outputs, strict=True)
        )

    examples = [grid.example_of(source, rows, layout) for rows in sentences]
    return Document(examples, grid.lines_of(sentences), render, layout.taken())


def _find_mark(source: Source) -> tuple[str, int] | None:
    """The character that joins nearly every word to its tags, and how many parts it joins."""
    pieces = [piece for line in source.lines[:_SAMPLE_LINES] for piece in _PIECE.findall(line)]
    for mark in "/_|":
        marks = sorted(piece[1:-1].count(mark) for piece in pieces)
        if len(pieces) > 1 and (usual := marks[len(marks) // 10]):
            return mark, usual + 1
    return None
