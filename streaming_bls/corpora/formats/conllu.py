"""CoNLL-U, and the CoNLL-X that it grew from."""

import re
from collections import Counter
from collections.abc import Sequence

from streaming_bls.corpora import brackets, grid
from streaming_bls.corpora.document import Document, Source, joined, quoted
from streaming_bls.corpora.grid import Layout, Row
from streaming_bls.corpora.roles import asked_columns, require_distinct
from streaming_bls.corpora.schemes import are_span_labels
from streaming_bls.events.decision import Output
from streaming_bls.events.example import Written

_TITLES = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")
_FORM, _UPOS, _XPOS, _HEAD, _RELATION, _ENHANCED, _MISC = 1, 3, 4, 6, 7, 8, 9
_WIDTH = 10
_WIDTHS = (8, _WIDTH)  # CoNLL-X may lack its two projective fields.
_RANGE = re.compile(r"(\d{1,9})-(\d{1,9})")
_WORD = re.compile(r"(\d{1,9})\s")
_TEXT = re.compile(r"# ?text ?= ?(.*)")
_EMPTY_NODE = re.compile(r"\d+\.\d+")
_SEPARATOR = re.compile(r"[ \t]+")


def recognises(source: Source) -> bool:
    lines = source.lines
    if lines[0].startswith("# global.columns") and lines[0].split()[3:] != list(_TITLES):
        return False  # CoNLL-U Plus has columns of its own.
    if ".conllu" in source.path.suffixes:
        return True
    first = next((line for line in map(str.strip, lines) if line and line[0] != "#"), "")
    fields = _fields_of(first)
    if len(fields) not in _WIDTHS or not re.fullmatch(r"1|1-\d+|0\.1", fields[0]):
        return False
    return fields[_HEAD] == "_" or grid.is_number(fields[_HEAD])


def read(source: Source) -> Document:
    sentences, empty_nodes = _sentences(source)
    key = _span_key(source, sentences) if source.annotation == "spans" else None
    layout = _layout(source, key)
    if key is not None:  # The label gets a field of its own, after the others.
        _add_labels(source, sentences, key)
    examples = [grid.example_of(source, rows, layout) for rows in sentences]
    if source.labelled and layout.token == _FORM:
        has_paragraphs = any(line.startswith("# newpar") for line in source.lines)
        for example, rows in zip(examples, sentences, strict=True):
            example.written = _written(source, rows, has_paragraphs)
    if source.labelled and source.annotation == "tags" and layout.label in (_UPOS, _XPOS):
        _require_tags(source, sentences, _XPOS if layout.label == _XPOS else _UPOS)

    def render(outputs: Sequence[Output]) -> str:
        lines = [line.strip() for line in source.lines]
        for rows, output in zip(sentences, outputs, strict=True):
            for line, fields in grid.answered(rows, layout, output):
                fields += ["_"] * (_WIDTH - len(fields))
                if layout.head is not None:
                    fields[_ENHANCED] = "_"
                if key is not None:
                    pairs = _miscellany(fields) | {key: fields.pop()}
                    fields[_MISC] = "|".join(map("=".join, pairs.items()))
                lines[line - 1] = "\t".join(fields)
        if layout.head is not None:  # The enhanced graph belonged to the tree that is replaced.
            for line in empty_nodes:
                lines[line - 1] = ""
        return _with_breaks(lines)

    taken = layout.taken((*_TITLES, f"{key} in MISC"))
    return Document(examples, grid.lines_of(sentences), render, taken)


def _add_labels(source: Source, sentences: list[list[Row]], key: str) -> None:
    cells = [[(line, _miscellany(it).get(key, "")) for line, it in rows] for rows in sentences]
    bracketed = source.labelled and any("(" in cell for words in cells for _, cell in words)
    names = brackets.declared_fields(source) if bracketed and key == brackets.KEY else None
    for rows, words in zip(sentences, cells, strict=True):
        plain = [cell or "O" for _, cell in words]
        labels = brackets.bracket_labels(source, names, words) if names else plain
        for (_, fields), label in zip(rows, labels, strict=True):
            fields += ["_"] * (_WIDTH - len(fields)) + [label]


def _layout(source: Source, key: str | None) -> Layout:
    if key is not None:
        source = source.with_options(answer_column=None)
    token, answer, inputs = asked_columns(source, _TITLES[:_ENHANCED], _ENHANCED)
    token = _FORM if token is None else token
    if source.annotation == "trees":
        usual = () if source.model_columns == 0 else (_UPOS,)
        layout = Layout(token, usual if inputs is None else inputs, _RELATION, answer or _HEAD)
    else:
        tags = _UPOS if source.spec.label_column == "upos" else _XPOS
        layout = Layout(token, inputs or (), _WIDTH if key else answer or tags)
    return require_distinct(source, layout)


def _span_key(source: Source, sentences: list[list[Row]]) -> str | None:
    """The key in MISC that holds span labels, as in `NER=B-PER`, unless a column is asked for."""
    wanted = source.options.answer_column
    if wanted is not None and (wanted.upper() in _TITLES[:_ENHANCED] or wanted.isdigit()):
        return None
    values: dict[str, Counter[str]] = {}
    for row in (row for rows in sentences for row in rows):
        for key, value in _miscellany(row.fields).items():
            values.setdefault(key, Counter())[value] += 1
    keys = [key for key, counts in values.items() if are_span_labels(counts) and len(counts) > 1]
    if not keys and brackets.KEY in values and source.labelled:
        keys = [brackets.KEY]
    if wanted in values or (wanted is None and len(keys) == 1):
        return wanted or keys[0]
    if keys:
        readings = {f"--answer-column {key}": quoted(" ".join(values[key])) for key in keys}
        raise source.ambiguity("choose the key of MISC that holds the spans", readings)
    if not source.labelled:
        return wanted or "NER"
    cause = "CoNLL-U holds tags and trees, and this file has no spans in MISC"
    raise source.error(f"{cause}; use the task tag or parse, or give --answer-column")


def _miscellany(fields: list[str]) -> dict[str, str]:
    pairs = (pair.partition("=") for pair in "".join(fields[_MISC:_WIDTH]).split("|"))
    return {key: value for key, equals, value in pairs if equals}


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


def _written(source: Source, rows: list[Row], has_paragraphs: bool) -> Written | None:
    """A sentence's `# text`, or else what `SpaceAfter=No` makes of its tokens."""
    first = rows[0].line - 1
    while first and not _WORD.match(source.lines[first - 1].lstrip()):
        first -= 1
    text, continues = None, has_paragraphs
    contractions, pieces, covered = [], [], 0
    for line in map(str.strip, source.lines[first : rows[-1].line]):
        if line.startswith("#"):
            text = match[1] if (match := _TEXT.match(line)) else text
            continues = continues and not line.startswith(("# newpar", "# newdoc"))
        elif match := _RANGE.match(line):
            contractions.append((int(match[1]) - 1, int(match[2]), _fields_of(line)[_FORM]))
            covered = int(match[2])
            pieces.append(_spaced(_fields_of(line)))
        elif text is None and (match := _WORD.match(line)) and int(match[1]) > covered:
            pieces.append(_spaced(_fields_of(line)))
    if text is None and all(piece.endswith(" ") for piece in pieces):
        return None
    within = [each for each in contractions if 0 <= each[0] < each[1] <= len(rows)]
    return Written(text or "".join(pieces), within, continues if has_paragraphs else None)


def _spaced(fields: list[str]) -> str:
    return fields[_FORM] + " " * ("SpaceAfter=No" not in fields[-1])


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
