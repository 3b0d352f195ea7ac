"""Moses n-best lists: `sentence ||| text ||| features ||| score`, a candidate a line."""

import math
import re
import unicodedata
from collections.abc import Sequence

from streaming_bls.corpora.document import Document, Source, joined, quoted
from streaming_bls.events.decision import Input, Output
from streaming_bls.events.example import Example
from streaming_bls.events.prediction import Candidate
from streaming_bls.limits import MAX_CANDIDATES

_LINE = re.compile(r"\s*(\d{1,9})\s*\|\|\|(.*?)\|\|\|(.*?)(?:\|\|\|.*)?", re.DOTALL)
_SEGMENT = re.compile(r"\|\d+-\d+\|")


def read_nbest(source: Source) -> tuple[Document, list[int]]:
    """The lists, and the 0-based number of each one's sentence. A candidate's id is its rank."""
    lists: dict[int, list[Candidate]] = {}
    lines: dict[int, list[int]] = {}
    for number, line in enumerate(source.lines, 1):
        if not line.strip():
            continue
        if not (match := _LINE.fullmatch(line)):
            cause = "expected an n-best line: `sentence number ||| text ||| features ||| score`"
            raise source.error(cause, number)
        candidates = lists.setdefault(int(match[1]), [])
        if len(candidates) == MAX_CANDIDATES:
            raise source.error(f"this sentence has over {MAX_CANDIDATES} candidates", number)
        text = " ".join(unicodedata.normalize("NFC", _SEGMENT.sub("", match[2])).split())
        candidates.append(
            Candidate(str(len(candidates)), _features(source, match[3], number), text)
        )
        lines.setdefault(int(match[1]), []).append(number)
    sentences = sorted(lists)

    def render(outputs: Sequence[Output]) -> str:
        return joined(
            source.lines[lines[sentence][rank] - 1]
            for sentence, output in zip(sentences, outputs, strict=True)
            for rank in output.ranking or ()
        )

    examples = [Example(Input(candidates=lists[sentence])) for sentence in sentences]
    return Document(examples, [lines[sentence] for sentence in sentences], render), sentences


def _features(source: Source, field: str, line: int) -> dict[str, float]:
    """Read `tm: 1 2`, `TM0= 1 2` or `tm=1`. A name's several values are `tm_0`, `tm_1`, ..."""
    groups: dict[str, list[float]] = {}
    name = "feature"  # Of values that stand before any name.
    for piece in field.split():
        if piece[-1] in ":=":
            name = piece[:-1]
            groups.setdefault(name, [])
            continue
        own, _, number = piece.rpartition("=")
        try:
            value = float(number)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise source.error(f"{quoted(piece)} is not a feature's name or a finite number", line)
        groups.setdefault(own or name, []).append(value)
    if not groups:
        raise source.error("this candidate has no features", line)
    if empty := [name for name, values in groups.items() if not values]:
        raise source.error(f"the feature {quoted(empty[0])} has no value", line)
    return {
        name if len(values) == 1 else f"{name}_{at}": value
        for name, values in groups.items()
        for at, value in enumerate(values)
    }
