"""A sentence a line: raw text to predict, or tagged text such as `He/PRP runs/VBZ`."""

import re
from collections import Counter
from collections.abc import Sequence
from operator import itemgetter

from streaming_bls.corpora.document import Document, Source, joined, quoted
from streaming_bls.corpora.writing import as_columns, as_conllu
from streaming_bls.events.decision import Input, Output
from streaming_bls.events.example import Example
from streaming_bls.features.tokeniser import tokenise

_PIECE = re.compile(r"[^ \t]+")
_LIKE_A_LABEL = re.compile(r"[A-Z\d_][^a-z]*|[A-Za-z][-_]\S+|o")
_SAMPLE_LINES = 200
_SURELY_COLUMNS = 10  # More lines than this do not have the same number of words by chance.


def find_tag_mark(source: Source) -> str | None:
    """The character that joins nearly every word to its tag, if there is one."""
    pieces = [piece for line in source.lines[:_SAMPLE_LINES] for piece in _PIECE.findall(line)]
    for mark in "/_|":
        if len(pieces) > 1 and sum(mark in piece[1:-1] for piece in pieces) > 0.9 * len(pieces):
            return mark
    return None


def read_tagged_text(source: Source, mark: str) -> Document:
    examples, lines = [], []
    for number, line in enumerate(source.lines, 1):
        parts = [piece.rpartition(mark) for piece in _PIECE.findall(line)]
        if bare := next((part for part in parts if not part[0]), None):
            raise source.error(f"{quoted(''.join(bare))} is not a word{mark}TAG", number)
        if parts:
            labels = [part[2] for part in parts] if source.labelled else None
            examples.append(Example(Input([part[0] for part in parts]), labels))
            lines.append([number])

    def render(outputs: Sequence[Output]) -> str:
        return joined(
            " ".join(map(mark.join, zip(example.input.tokens, output.labels or (), strict=True)))
            for example, output in zip(examples, outputs, strict=True)
        )

    return Document(examples, lines, render)


def looks_like_raw_text(source: Source) -> bool:
    """Whether most lines have more words than the model has inputs, and end in no label."""
    sample = source.lines[:_SAMPLE_LINES]
    lines = [line for line in sample if line.strip() and not line.startswith(("#", "-DOCSTART-"))]
    if source.labelled or any("\t" in line.strip() for line in lines):
        return False
    rows = [_PIECE.findall(line) for line in lines]
    usual, times = max(Counter(map(len, rows)).items(), key=itemgetter(1), default=(1, 0))
    if usual > 1 and times > max(_SURELY_COLUMNS, 0.9 * len(rows)):
        return False

    def is_prose(row: list[str]) -> bool:
        if len(row) == 1:  # Unspaced scripts make one word of a line, but many tokens.
            return len(tokenise(row[0])[0]) > 5
        labelled = row[-1] in source.spec.labels or _LIKE_A_LABEL.fullmatch(row[-1])
        return len(row) > 1 + source.spec.columns and not (labelled and len(row) == usual)

    return 2 * sum(map(is_prose, rows)) > len(rows)


def read_raw_text(source: Source) -> Document:
    """Raw text has no place for answers, so they are written as columns, or trees as CoNLL-U."""
    found = [(number, tokenise(line)) for number, line in enumerate(source.lines, 1)]
    found = [(number, split) for number, split in found if split[0]]
    examples = [Example(Input(tokens, offsets=offsets)) for _, (tokens, offsets) in found]

    def render(outputs: Sequence[Output]) -> str:
        answers = [
            Example(example.input, output.labels, output.heads)
            for example, output in zip(examples, outputs, strict=True)
        ]
        write = as_conllu if source.spec.task == "parse" else as_columns
        return write(answers, source.spec)

    return Document(examples, [[number] for number, _ in found], render)
