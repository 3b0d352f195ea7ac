"""Word-aligned parallel text, with links in the Pharaoh format: `0-0 1-2`, counted from 0."""

import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from streaming_bls.corpora.datasets import locate_all
from streaming_bls.errors import FileError
from streaming_bls.files import read_lines

_LINKS = re.compile(r"\s*(?:[0-9]{1,9}-[0-9]{1,9}(?:\s+|$))*")
_LAYOUTS = (
    "expected lines of `source ||| target ||| links`, three files as SOURCE,TARGET,LINKS, "
    "or a line each for target, source and links in turn"
)


class AlignedPair(NamedTuple):
    source: list[str]
    target: list[str]
    links: list[tuple[int, int]]

    def swapped(self) -> "AlignedPair":
        return AlignedPair(self.target, self.source, [(right, left) for left, right in self.links])


def read_aligned(file: str | Path, *, lowercase: bool = False) -> list[AlignedPair]:
    paths = locate_all(file)
    texts = [read_lines(path) for path in paths]
    lines, in_turn = texts[0], False
    if len(paths) == 3:
        rows = _from_files(paths, texts)
    elif len(paths) > 1:
        raise FileError(file, _LAYOUTS)
    elif in_turn := "|||" not in next(filter(str.strip, lines), ""):
        rows = [(at + 3, [*lines[at : at + 3], ""][:3]) for at in range(0, len(lines), 3)]
    else:
        rows = [(number, line.split("|||")) for number, line in enumerate(lines, 1)]

    pairs = []
    for number, fields in rows:
        if "".join(fields).strip():
            try:
                pair = _read_pair(fields, lowercase)
            except ValueError as error:
                raise FileError(paths[-1], str(error), min(number, len(texts[-1]))) from error
            pairs.append(pair.swapped() if in_turn else pair)
    if not any(pair.links for pair in pairs):
        raise FileError(paths[-1], f"there are no links between words; {_LAYOUTS}")
    return pairs


def words_of(line: str, lowercase: bool) -> list[str]:
    return unicodedata.normalize("NFC", line.lower() if lowercase else line).split()


def _from_files(paths: list[Path], texts: list[list[str]]) -> list[tuple[int, list[str]]]:
    for path, lines in zip(paths[1:], texts[1:], strict=True):
        shared = min(len(lines), len(texts[0]))
        if "".join(lines[shared:] + texts[0][shared:]).strip():
            raise FileError(path, f"it has {len(lines)} lines, and {paths[0]} {len(texts[0])}")
    return [(number, list(row)) for number, row in enumerate(zip(*texts, strict=False), 1)]


def _read_pair(fields: list[str], lowercase: bool) -> AlignedPair:
    if len(fields) != 3 or not _LINKS.fullmatch(fields[2]):
        raise ValueError(f"these are not links such as `0-0 1-2`; {_LAYOUTS}")
    first, second = words_of(fields[0], lowercase), words_of(fields[1], lowercase)
    positions = list(map(int, fields[2].replace("-", " ").split()))
    links = list(dict.fromkeys(zip(positions[::2], positions[1::2], strict=True)))
    for left, right in links:
        if left >= len(first) or right >= len(second):
            raise ValueError(
                f"the link {left}-{right} lies outside sentences of {len(first)} and "
                f"{len(second)} words; positions count from 0"
            )
    return AlignedPair(first, second, links)
