"""Reading and writing corpora."""

import os
from pathlib import Path

from streaming_bls.corpora.generated import generate
from streaming_bls.errors import FileError
from streaming_bls.events.decision import Input
from streaming_bls.events.example import Example
from streaming_bls.spec import Spec

_NAMES = {
    "ritter/pos": "ritter/pos_fixed.txt",
    "wnut17/train": "wnut17/wnut17train.conll",
    "wnut17/dev": "wnut17/emerging.dev.conll",
    **{f"conll2000/{part}": f"conll2000/{part}.txt" for part in ("train", "test")},
    **{f"ewt/{part}": f"ewt/en_ewt-ud-{part}.conllu" for part in ("train", "dev", "test")},
    **{f"tweebank/{p}": f"tweebank/en-ud-tweet-{p}.conllu" for p in ("train", "dev", "test")},
}


def read_examples(file: str | Path, spec: Spec) -> list[Example]:
    """The labelled sentences of a path or a data set."""
    if file == "generated/news":
        return generate("news", spec.task, 1_000)
    if file == "generated/chat":
        return generate("chat", spec.task, 10_000)
    path = Path(file)
    if not path.exists():
        path = Path(os.environ.get("STREAMING_BLS_DATA", ""), _NAMES.get(str(file), file))
    if not path.is_file():
        raise FileError(file, "there is no such file or data set")
    text = "\n".join(line.strip() for line in path.read_text("utf-8").split("\n"))
    blocks = [block.strip().split("\n") for block in text.split("\n\n") if block.strip()]
    read = _conllu if path.suffix == ".conllu" else _columns
    return [read(block, spec) for block in blocks]


def read_labels(path: str | Path) -> list[str]:
    return Path(path).read_text("utf-8").split()


def _conllu(lines: list[str], spec: Spec) -> Example:
    rows = [row for line in lines if (row := line.split("\t"))[0].isdigit()]
    _, forms, _, upos, xpos, _, heads, relations, *_ = map(list, zip(*rows, strict=True))
    if spec.task == "parse":
        return Example(Input(forms, [upos]), relations, list(map(int, heads)))
    return Example(Input(forms), upos if spec.label_column == "upos" else xpos)


def _columns(lines: list[str], spec: Spec) -> Example:
    tokens, *columns, labels = map(list, zip(*map(str.split, lines), strict=True))
    if spec.task == "chunk" and spec.keep_types is not None:
        labels = [label if label[2:] in spec.keep_types else "O" for label in labels]
    return Example(Input(tokens, columns), labels)
