"""Mentions in the brackets of CorefUD and GUM: `(e1-person-new` opens one, and `e1)` closes it."""

import re
from collections.abc import Sequence

from streaming_bls.corpora.character_spans import label_tokens
from streaming_bls.corpora.document import Source, quoted
from streaming_bls.corpora.span_shapes import FileSpan

KEY = "Entity"  # In MISC.
_BRACKET = re.compile(r"\((?P<opened>[^()]+)(?P<alone>\))?|(?P<closed>[^()]+)\)")


def declared_fields(source: Source) -> list[str] | None:
    """The names of a mention's fields, if the file declares brackets."""
    found = (re.match(rf"\s*# global\.{KEY} *= *(\S+)", line) for line in source.lines)
    return next((match[1].split("-") for match in found if match), None)


def bracket_labels(source: Source, names: list[str], cells: Sequence[tuple[int, str]]) -> list[str]:
    """The labels of a sentence, from each word's line and brackets."""
    spans, unclosed = [], list[tuple[set[str], str, int]]()
    for at, (line, cell) in enumerate(cells):
        if _BRACKET.sub("", cell):
            raise source.error(f"{quoted(cell)} neither opens nor closes a mention", line)
        for match in _BRACKET.finditer(cell):
            if match["opened"]:
                fields = dict(zip(names, match["opened"].split("-"), strict=False))
                if not (kind := fields.get("etype") or fields.get("entity")):
                    raise source.error(f"the mention {quoted(match[0])} has no type", line)
                name = fields.get("eid") or fields.get("GRP") or ""
                unclosed.append(({name, f"{kind}-{name}", match["opened"]}, kind, at))
            if closed := match["closed"] or (match["alone"] and match["opened"]):
                if not (opened := [each for each in unclosed if closed in each[0]]):
                    raise source.error(f"{quoted(match[0])} closes no mention", line)
                unclosed.remove(opened[-1])
                spans.append(FileSpan(*opened[-1][1:], at + 1))
    if unclosed:
        raise source.error("this mention is not closed in its sentence", cells[unclosed[0][2]][0])
    return label_tokens(source, spans, len(cells), cells[0][0])
