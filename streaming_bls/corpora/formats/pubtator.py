"""PubTator, as NCBI's corpora come: a title, an abstract, and a line for each mention."""

import re
from typing import Any

from streaming_bls.corpora.document import Document, Source, quoted
from streaming_bls.corpora.records import read_records

_PASSAGE = re.compile(r"([^\s|]+)\|([ta])\|(.*)")
_MENTION = re.compile(r"(\S+)\t(\d{1,9})\t(\d{1,9})\t([^\t]*)\t([^\t]+)(\t.*)?")
_RELATION = re.compile(r"\S+\t[^\t\d][^\t]*\t[^\t]+\t.+")


def recognises(source: Source) -> bool:
    title = _PASSAGE.match(next(filter(None, map(str.strip, source.lines))))
    return title is not None and title[2] == "t"


def read(source: Source) -> Document:
    articles: dict[str, dict[str, Any]] = {}
    records = []
    for number, line in enumerate(source.lines, 1):
        line = line.lstrip()
        passage, mention = _PASSAGE.fullmatch(line), _MENTION.fullmatch(line)
        if passage and passage[2] == "t":
            articles[passage[1]] = {"text": passage[3], "spans": []}
            records.append((number, articles[passage[1]]))
        elif passage and passage[1] in articles:  # Offsets count a space after the title.
            articles[passage[1]]["text"] += f" {passage[3]}"
        elif mention and mention[1] in articles:
            span = [mention[4], int(mention[2]), int(mention[3]), mention[5]]
            articles[mention[1]]["spans"].append(span)
        elif line and not _RELATION.fullmatch(line):
            cause = "is no title of PubTator, nor the abstract, a mention or a relation of one"
            raise source.error(f"{quoted(line)} {cause}", number)
    return read_records(source, records, "the lines of mentions")
