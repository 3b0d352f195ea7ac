"""Raw text to predict, with a sentence or a paragraph on each line."""

import re
from collections import Counter
from collections.abc import Sequence
from operator import itemgetter

from msgspec.structs import replace

from streaming_bls.corpora.document import Document, Source
from streaming_bls.corpora.writing import as_columns, as_conllu
from streaming_bls.events.decision import Output
from streaming_bls.events.example import Example
from streaming_bls.features.tokeniser import tokenise
from streaming_bls.tasks import task_named

_PIECE = re.compile(r"[^ \t]+")
_LIKE_A_LABEL = re.compile(r"[A-Z\d_][^a-z]*|[A-Za-z][-_]\S+|o")
_SAMPLE_LINES = 200
_SURELY_COLUMNS = 10  # More lines than this do not have the same number of words by chance.


def recognises(source: Source) -> bool:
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
        return len(row) > 1 + source.spec.columns * (not source.spec.tags) and not (
            labelled and len(row) == usual
        )

    return 2 * sum(map(is_prose, rows)) > len(rows)


def read(source: Source) -> Document:
    """Raw text has no place for answers, so they are written as columns, or trees as CoNLL-U."""
    if source.labelled:
        raise source.error("raw text has no answers, so it is only for `predict`")
    found = [(number, source.tokeniser.split(line)) for number, line in enumerate(source.lines, 1)]
    found = [(number, given) for number, given in found if given.tokens]
    examples = [Example(given) for _, given in found]

    def render(outputs: Sequence[Output]) -> str:
        answers = [
            Example(
                replace(example.input, tokens=example.input.typed_tokens),
                output.labels,
                output.heads,
            )
            for example, output in zip(examples, outputs, strict=True)
        ]
        write = as_conllu if source.annotation == "trees" else as_columns
        return write(task_named(source.spec.task).split_examples(answers), source.spec)

    return Document(examples, [[number] for number, _ in found], render)
