"""brat's standoff format: spans in an `.ann` file, over the `.txt` file of the same name."""

import re
from itertools import pairwise
from pathlib import Path
from typing import Any

from streaming_bls.corpora.document import Document, Source, quoted
from streaming_bls.corpora.records import read_records
from streaming_bls.errors import FileError
from streaming_bls.files import decode, read_bytes, read_lines

_TEXT_BOUND = re.compile(r"T\S*\s+(\S+) +(\d{1,9} \d{1,9}(?: ?; ?\d{1,9} \d{1,9})*)(?:\s(.*))?")
# Relations, events, attributes, normalisations, notes and equivalences.
_OTHER = re.compile(r"[REAMN#*]\S*\s|\s*$")


def files_in(folder: str | Path) -> list[Path]:
    """The annotation files of a collection. Anything but such a folder has none."""
    try:
        path = Path(folder)
        return sorted(path.glob("*.ann")) if str(folder) and path.is_dir() else []
    except OSError:
        return []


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
    text = decode(text_path, read_bytes(text_path))
    spans = []
    for number, line in enumerate(read_lines(annotations) if source.labelled else (), 1):
        if match := _TEXT_BOUND.fullmatch(line.strip()):
            spans += _fragments(source, text, *match.groups())
        elif not _OTHER.match(line.lstrip()):
            raise FileError(annotations, f"{quoted(line)} is not an annotation of brat", number)
    return read_records(source, [(1, {"text": text, "spans": spans})], "the T lines")


def _fragments(
    source: Source, text: str, kind: str, places: str, quote: str | None
) -> list[dict[str, Any]]:
    """brat cuts a span at a line break. One that skips words is read as a span for each piece."""
    pieces = sorted(tuple(map(int, piece.split())) for piece in places.split(";"))
    whole = {"start": pieces[0][0], "end": pieces[-1][1], "label": kind, "text": quote}
    if all(
        start - end <= 1 or text[end:start].isspace() for (_, end), (start, _) in pairwise(pieces)
    ):
        return [whole if len(pieces) == 1 else whole | {"text": None}]
    source.notes["span(s) with a gap, read as one span for each piece"] += 1
    return [{"start": start, "end": end, "label": kind} for start, end in pieces]
