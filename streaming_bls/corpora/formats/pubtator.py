"""PubTator, as NCBI's corpora come: a title, an abstract, and a line for each mention."""

import re
from dataclasses import dataclass, field

from streaming_bls.corpora.document import Document, Record, Source, quoted
from streaming_bls.corpora.records import read_records

_PASSAGE = re.compile(r"([^\s|]+)\|([ta])\|(.*)")
_MENTION = re.compile(r"(\S+)\t(\d{1,9})\t(\d{1,9})\t([^\t]*)\t([^\t]+)(\t.*)?")
_RELATION = re.compile(r"\S+\t[^\t\d][^\t]*\t[^\t]+\t.+")


def recognises(source: Source) -> bool:
    title = _PASSAGE.match(next(filter(None, map(str.strip, source.lines))))
    return title is not None and title[2] == "t"


@dataclass
class _Article:
    line: int
    passages: list[str]
    spans: list[tuple[str, int, int, str]] = field(default_factory=list)

    def record(self) -> Record:
        """Offsets count a space after the title. An editor may have added others, or not."""
        texts = " ".join(self.passages), " ".join(map(str.rstrip, self.passages))
        text = max(texts, key=lambda it: sum(it[a:b] == quote for quote, a, b, _ in self.spans))
        return self.line, {"text": text, "spans": [*map(list, self.spans)]}


def read(source: Source) -> Document:
    articles: list[_Article] = []
    by_id: dict[str, _Article] = {}
    for number, line in enumerate(source.lines, 1):
        line = line.lstrip()
        passage, mention = _PASSAGE.fullmatch(line), _MENTION.fullmatch(line)
        if passage and passage[2] == "t":
            articles.append(_Article(number, [passage[3]]))
            by_id[passage[1]] = articles[-1]
        elif passage and passage[1] in by_id:
            by_id[passage[1]].passages.append(passage[3])
        elif mention and mention[1] in by_id:
            span = mention[4], int(mention[2]), int(mention[3]), mention[5]
            by_id[mention[1]].spans.append(span)
        elif line and not _RELATION.fullmatch(line):
            cause = "is no title of PubTator, nor the abstract, a mention or a relation of one"
            raise source.error(f"{quoted(line)} {cause}", number)
    return read_records(source, map(_Article.record, articles), "the lines of mentions")
