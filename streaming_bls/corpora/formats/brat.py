"""brat's standoff format: spans in an `.ann` file, over the `.txt` file of the same name."""

import re
from codecs import BOM_UTF8
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from streaming_bls.corpora.document import Document, Source, quoted
from streaming_bls.corpora.records import read_records
from streaming_bls.errors import FileError
from streaming_bls.files import read_bytes

_TEXT_BOUND = re.compile(r"T\S*\s+(\S+) +(\d{1,9} \d{1,9}(?: ?; ?\d{1,9} \d{1,9})*)(?:\s(.*))?")
# Relations, events, attributes, normalisations, notes and equivalences.
_OTHER = re.compile(r"[REAMN#*]\S*\s|\s*$")


class _Marked(NamedTuple):
    kind: str
    pieces: list[tuple[int, ...]]
    quote: str | None

    def before(self, by: int) -> "_Marked":
        return self._replace(pieces=[(max(start - by, 0), end - by) for start, end in self.pieces])


def files_in(folder: Path) -> list[Path]:
    """The annotation files of a collection."""
    return sorted(folder.glob("*.ann"))


def recognises(source: Source) -> bool:
    if any(path.suffix == ".ann" for path in (source.path, *source.beside)):
        return True
    alone = source.labelled and not source.beside and source.path.suffix == ".txt"
    return alone and source.path.with_suffix(".ann").is_file()


def read(source: Source) -> Document:
    named = {path.suffix == ".ann": path for path in (*source.beside, source.path)}
    annotations = named.get(True, source.path.with_suffix(".ann"))
    text_path = named.get(False, source.path.with_suffix(".txt"))
    if not text_path.is_file():
        raise source.error(
            f"brat keeps the text in {text_path.name}, which is not beside this file"
        )
    data = read_bytes(text_path)
    text, marked = source.decoded(text_path, data), []
    for number, line in enumerate(source.lines_in(annotations) if source.labelled else (), 1):
        if match := _TEXT_BOUND.fullmatch(line.strip()):
            pieces = sorted(tuple(map(int, piece.split())) for piece in match[2].split(";"))
            marked.append(_Marked(match[1], pieces, match[3]))
        elif not _OTHER.match(line.lstrip()):
            raise FileError(annotations, f"{quoted(line)} is not an annotation of brat", number)
    if data.startswith(BOM_UTF8):
        # brat counts the mark, unless an editor added it after the text was annotated.
        counted = [each.before(1) for each in marked]
        marked = max(counted, marked, key=partial(_quoted_rightly, text))
    spans = [span for each in marked for span in _fragments(source, text, each)]
    return read_records(source, [(1, {"text": text, "spans": spans})], "the T lines")


def _quoted_rightly(text: str, marked: list[_Marked]) -> int:
    texts = text, text.replace("\r\n", "\n")
    return sum(it[slice(*each.pieces[0])] == each.quote for each in marked for it in texts)


def _fragments(source: Source, text: str, marked: _Marked) -> list[dict[str, Any]]:
    """brat cuts a span at a line break. One that skips words is read as a span for each piece."""
    kind, pieces, quote = marked
    whole = {"start": pieces[0][0], "end": pieces[-1][1], "label": kind, "text": quote}
    if all(
        start - end <= 1 or text[end:start].isspace() for (_, end), (start, _) in pairwise(pieces)
    ):
        return [whole if len(pieces) == 1 else whole | {"text": None}]
    source.notes["span(s) with a gap, read as one span for each piece"] += 1
    return [{"start": start, "end": end, "label": kind} for start, end in pieces]
