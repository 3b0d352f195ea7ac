"""CoNLL-U, and the CoNLL-X that it grew from."""

import re
from collections.abc import Sequence

from streaming_bls.corpora import grid
from streaming_bls.corpora.document import Document, Source, joined, quoted
from streaming_bls.corpora.grid import Layout, Row
from streaming_bls.events.decision import Output

_FORM, _UPOS, _XPOS, _HEAD, _RELATION, _ENHANCED = 1, 3, 4, 6, 7, 8
_WIDTH = 10
_WIDTHS = (8, _WIDTH)  # CoNLL-X may lack its two projective fields.
_RANGE = re.compile(r"\d+-\d+")
_EMPTY_NODE = re.compile(r"\d+\.\d+")
_SEPARATOR = re.compile(r"[ \t]+")


def looks_like_conllu(lines: list[str]) -> bool:
    first = next((line for line in map(str.strip, lines) if line and line[0] != "#"), "")
    fields = _fields_of(first)
    if len(fields) not in _WIDTHS or not re.fullmatch(r"1|1-\d+|0\.1", fields[0]):
        return False
    return fields[_HEAD] == "_" or grid.is_number(fields[_HEAD])


def read_conllu(source: Source) -> Document:
    layout = _layout(source)
    sentences, empty_nodes = _sentences(source)
    examples = [grid.example_of(source, rows, layout) for rows in sentences]
    if source.labelled and source.spec.task == "tag":
        _require_tags(source, sentences, _XPOS if layout.label == _XPOS else _UPOS)

    def render(outputs: Sequence[Output]) -> str:
        lines = [line.strip() for line in source.lines]
        for rows, output in zip(sentences, outputs, strict=True):
            for line, fields in grid.answered(rows, layout, output):
                fields += ["_"] * (_WIDTH - len(fields))
                if layout.head is not None:
                    fields[_ENHANCED] = "_"
                lines[line - 1] = "\t".join(fields)
        if layout.head is not None:  # The enhanced graph belonged to the tree that is replaced.
            for line in empty_nodes:
                lines[line - 1] = ""
        return _with_breaks(lines)

    return Document(examples, grid.lines_of(sentences), render)


def _layout(source: Source) -> Layout:
    if source.spec.task == "tag":
        return Layout(_FORM, (), _UPOS if source.spec.label_column == "upos" else _XPOS)
    if source.spec.task == "parse":
        return Layout(_FORM, () if source.model_columns == 0 else (_UPOS,), _RELATION, _HEAD)
    raise source.error("CoNLL-U holds tags and trees, not spans; use the task tag or parse")


def _sentences(source: Source) -> tuple[list[list[Row]], list[int]]:
    """The words of each sentence, and the lines of the empty nodes."""
    sentences: list[list[Row]] = []
    empty_nodes = []
    for number, line in enumerate(source.lines, 1):
        line = line.strip()
        if not line or line[0] == "#":
            continue
        fields = _fields_of(line)
        if len(fields) not in _WIDTHS:
            cause = f"CoNLL-U has 10 fields between tabs, and this line has {len(fields)}"
            raise source.error(cause, number)
        if fields[0] == "1":
            sentences.append([Row(number, fields)])
        elif sentences and fields[0] == str(len(sentences[-1]) + 1):
            sentences[-1].append(Row(number, fields))
        elif _EMPTY_NODE.fullmatch(fields[0]):
            empty_nodes.append(number)
        elif not _RANGE.fullmatch(fields[0]):
            raise source.error(f"the ID {quoted(fields[0])} is out of sequence", number)
    return sentences, empty_nodes


def _fields_of(line: str) -> list[str]:
    fields = line.split("\t")
    if len(fields) == _WIDTH and " " not in line and "" not in fields:
        return fields
    if len(fields) != _WIDTH:  # An editor may have turned some or all tabs into spaces.
        spaced = _SEPARATOR.split(line)
        if len(spaced) == _WIDTH or len(fields) == 1:
            return spaced
    return [field.strip(" ") or field or "_" for field in fields]


def _require_tags(source: Source, sentences: list[list[Row]], column: int) -> None:
    """Every word has a UPOS. Some treebanks leave a few without XPOS, and `_` is then a tag."""
    untagged = [row for rows in sentences for row in rows if row.fields[column] == "_"]
    if untagged and (column == _UPOS or len(untagged) == sum(map(len, sentences))):
        name, other = ("UPOS", "xpos") if column == _UPOS else ("XPOS", "upos")
        cause = f"this word has no {name}; `--label {other}` reads the other column of tags"
        raise source.error(cause, untagged[0].line)


def _with_breaks(lines: list[str]) -> str:
    """Exactly one empty line after each sentence, as the format demands."""
    written: list[str] = []
    in_sentence = False
    for line in filter(None, lines):
        if line[0] != "#":
            line = "\t".join(_fields_of(line))
        opens = line[0] == "#" or re.match(r"(1|1-\d+|0\.1)\t", line)
        if in_sentence and opens:
            written.append("")
            in_sentence = False
        in_sentence = in_sentence or grid.is_number(line.partition("\t")[0])
        written.append(line)
    return joined([*written, ""])
