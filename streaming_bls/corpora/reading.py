"""From a FILE to its sentences: finding it, telling its format, and checking what it holds."""

from pathlib import Path

from streaming_bls.corpora import running_text
from streaming_bls.corpora.cells import find_dialect
from streaming_bls.corpora.checks import check_sentences, clean_label
from streaming_bls.corpora.columns import read_columns
from streaming_bls.corpora.conllu import looks_like_conllu, read_conllu
from streaming_bls.corpora.datasets import locate, locate_all
from streaming_bls.corpora.document import Document, Source, quoted
from streaming_bls.corpora.generated import generate
from streaming_bls.corpora.json_lines import looks_like_json, read_json_lines
from streaming_bls.corpora.parallel import read_candidates, read_parallel
from streaming_bls.corpora.schemes import convert_to_iob2
from streaming_bls.corpora.table import read_table
from streaming_bls.corpora.vocabulary import Domain
from streaming_bls.corpora.writing import as_columns, as_conllu
from streaming_bls.errors import FileError
from streaming_bls.events.example import Example
from streaming_bls.files import read_lines
from streaming_bls.limits import MAX_LABEL_LENGTH, MAX_TRANSLATION_TOKENS
from streaming_bls.spec import Spec

GENERATED: dict[str, tuple[Domain, int]] = {
    "generated/news": ("news", 1_000),
    "generated/chat": ("chat", 10_000),
}


def read_examples(file: str | Path, spec: Spec) -> list[Example]:
    """The sentences of a path or a data set, with their gold answers.

    A `spec` with labels is a model's: the file must then have that model's input columns.
    """
    return _read(file, spec, labelled=True).examples


def read_document(file: str | Path, spec: Spec) -> Document:
    """The inputs of a file for the model of `spec`. Any gold answers in it are left unread."""
    return _read(file, spec, labelled=False)


def read_labels(file: str | Path) -> list[str]:
    """The labels of a file that has one a line."""
    path = locate(file)
    labels = []
    for number, line in enumerate(read_lines(path), 1):
        label = clean_label(line)
        if "\t" in line.strip() or len(label) > MAX_LABEL_LENGTH:
            raise FileError(path, f"expected one label a line, not {quoted(line)}", number)
        if label and not label.startswith("# "):  # A lone `#` is a Penn tag.
            labels.append(label)
    if not labels:
        raise FileError(path, "the file holds no labels")
    return list(dict.fromkeys(labels))


def _read(file: str | Path, spec: Spec, *, labelled: bool) -> Document:
    references: list[Path] = []
    if str(file) in GENERATED:
        source = Source(Path(file), _generated_lines(str(file), spec), spec, labelled)
    else:
        path, *references = locate_all(file)
        source = Source(path, read_lines(path), spec, labelled)
    if not any(map(str.strip, source.lines)):
        raise source.error("the file is empty")
    if spec.task in ("rerank", "translate"):
        return _read_translations(source, references)
    if references:
        raise FileError(file, f"parallel files are for rerank and translate, not for {spec.task}")
    document = _read_sentences(source)
    if not document.examples:
        raise source.error("the file holds no sentences")
    check_sentences(source, document)
    if labelled and spec.task == "chunk":
        convert_to_iob2(source, document)
    return document


def _generated_lines(name: str, spec: Spec) -> list[str]:
    domain, sentences = GENERATED[name]
    write = as_conllu if spec.task == "parse" else as_columns
    return write(generate(domain, spec.task, sentences), spec).split("\n")


def _read_sentences(source: Source) -> Document:
    if looks_like_json(source):
        return read_json_lines(source)
    if looks_like_conllu(source.lines) or ".conllu" in source.path.suffixes:
        return read_conllu(source)
    if dialect := find_dialect(source):
        return read_table(source, dialect)
    if source.spec.task != "parse" and (mark := running_text.find_tag_mark(source)):
        return running_text.read_tagged_text(source, mark)
    if running_text.looks_like_raw_text(source):
        return running_text.read_raw_text(source)
    return read_columns(source)


def _read_translations(source: Source, references: list[Path]) -> Document:
    if looks_like_json(source) and not references:
        document = read_json_lines(source)
    elif source.spec.task == "rerank":
        document = read_candidates(source, references)
    else:
        document = read_parallel(source, references)
    if not document.examples:
        raise source.error("the file holds no sentences")
    for sentence, example in enumerate(document.examples):
        line, length = document.line_of(sentence), len(example.input.tokens)
        if source.labelled and not example.references:
            cause = "this sentence has no reference; name the files as SOURCE,REFERENCE"
            raise source.error(cause, line)
        if source.spec.task == "translate" and not 0 < length <= MAX_TRANSLATION_TOKENS:
            cause = f"this sentence has {length} tokens, not 1 to {MAX_TRANSLATION_TOKENS}"
            raise source.error(cause, line)
    return document
