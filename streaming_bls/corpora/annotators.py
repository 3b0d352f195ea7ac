"""Choosing one annotator's work where a tool exports that of several."""

import json
from collections.abc import Sequence
from typing import Any

from streaming_bls.corpora.document import Source, quoted
from streaming_bls.corpora.span_shapes import is_span, parse_span

Work = tuple[str, list[Any]]  # An annotator, and the spans that they marked in one text.


def choose_work(source: Source, works: Sequence[Work], line: int) -> list[Any] | None:
    """The spans to read, given the oldest work first. None if the text is to be left out."""
    wanted = source.options.annotator
    if wanted not in (None, "latest"):
        works = [work for work in works if work[0] == wanted]
    if not works:
        by_whom = "" if wanted in (None, "latest") else f" by {wanted}"
        source.notes[f"text(s) left out, which have no annotation{by_whom}"] += 1
        return None
    seen = {annotator: _summary(spans) for annotator, spans in works}
    if wanted is None and len(set(seen.values())) > 1:
        readings = {f"--annotator {name}": quoted(spans)[1:-1] for name, spans in seen.items()}
        readings["--annotator latest"] = "the newest work on each text"
        raise source.ambiguity("annotators differ on this text", readings, line)
    return works[-1][1]


def _summary(spans: list[Any]) -> str:
    parts = (
        "{} {}-{}".format(*parse_span(span)) if is_span(span) else json.dumps(span)
        for span in spans
    )
    return ", ".join(sorted(parts)) or "no span"
