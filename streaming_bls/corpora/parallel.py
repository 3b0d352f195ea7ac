"""Tokenised parallel text: a sentence a line, in a file for each side or in one with `|||`."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from streaming_bls.corpora.document import Document, Source, joined, without_last_blanks
from streaming_bls.corpora.nbest import read_nbest
from streaming_bls.errors import FileError
from streaming_bls.events.decision import Input, Output
from streaming_bls.events.example import Example

_LINKS = re.compile(r"\s*\d+-\d+(?:\s+\d+-\d+)*\s*")


def read_candidates(source: Source) -> Document:
    """An n-best list. Sentence n has its reference on line n + 1 of each reference file."""
    document, sentences = read_nbest(source)
    for path in source.beside if source.labelled else ():
        lines = without_last_blanks(source.lines_in(path))
        # Some tools number sentences from 1.
        first = int(sentences[0] == 1 and sentences[-1] == len(lines))
        if sentences[-1] - first + 1 != len(lines):
            cause = (
                f"it has {len(lines)} references, and {source.path} has {sentences[-1] + 1} lists"
            )
            raise FileError(path, cause)
        for example, sentence in zip(document.examples, sentences, strict=True):
            reference = _reference(path, lines[sentence - first], sentence - first + 1)
            example.references = [*(example.references or ()), reference]
    return document


def read_parallel(source: Source) -> Document:
    lines = without_last_blanks(source.lines)
    if re.match(r"\s*\d+ \|\|\|.*\|\|\|.*[:=]", lines[0]):
        raise source.error("this is an n-best list, which is for the task rerank", 1)
    if source.beside:
        rows = [(number, [*row]) for number, row in enumerate(source.side_by_side(), 1)]
    elif len(lines) % 3 == 0 and all(map(_LINKS.fullmatch, lines[2::3])):
        # As comtrans has it: the target, the source, and the links between their words.
        rows = [(at + 2, [lines[at + 1], lines[at]]) for at in range(0, len(lines), 3)]
    else:
        separator = "|||" if any("|||" in line for line in lines) else "\t"
        rows = [(number, line.strip().split(separator)) for number, line in enumerate(lines, 1)]
        rows = [(n, f[:-1] if len(f) > 2 and _LINKS.fullmatch(f[-1]) else f) for n, f in rows]
    rows = [(number, fields) for number, fields in rows if "".join(fields).strip()]
    examples = [Example(Input(_words(fields[0]))) for _, fields in rows]
    for example, (number, fields) in zip(examples, rows, strict=True):
        if source.labelled and len(fields) > 1:
            paths = source.beside or [source.path] * (len(fields) - 1)
            example.references = [
                _reference(path, text, number) for path, text in zip(paths, fields[1:], strict=True)
            ]

    def render(outputs: Sequence[Output]) -> str:
        """Blank lines stay, so that the translations line up with their references."""
        written = dict.fromkeys((n for n, line in enumerate(lines, 1) if not line.strip()), "")
        for (number, _), output in zip(rows, outputs, strict=True):
            written[number] = output.translation or ""
        return joined(written[number] for number in sorted(written))

    return Document(examples, [[number] for number, _ in rows], render)


def _reference(path: Path, text: str, line: int) -> str:
    if not text.strip():
        raise FileError(path, "the reference is empty", line)
    return " ".join(_words(text))


def _words(text: str) -> list[str]:
    return unicodedata.normalize("NFC", text).split()
