"""From a FILE to its sentences: finding it, recognising its format, parsing it and checking it."""

import json
import logging
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from streaming_bls.corpora.character_spans import as_split
from streaming_bls.corpora.checks import check_sentences, clean_label
from streaming_bls.corpora.classes import read_classes
from streaming_bls.corpora.datasets import locate, locate_all, locate_folder
from streaming_bls.corpora.document import Document, Source, concatenated, quoted
from streaming_bls.corpora.formats import FORMATS, brat, json_lines, recognise
from streaming_bls.corpora.generated import generate
from streaming_bls.corpora.parallel import read_candidates, read_parallel
from streaming_bls.corpora.summary import notes_of
from streaming_bls.corpora.vocabulary import Domain
from streaming_bls.corpora.writing import as_classes, as_columns, as_conllu
from streaming_bls.errors import FileError, SettingsError
from streaming_bls.events.decoding import encode_plain
from streaming_bls.events.example import Example
from streaming_bls.files import read_bytes, read_lines
from streaming_bls.limits import MAX_LABEL_LENGTH, MAX_TRANSLATION_TOKENS
from streaming_bls.settings.reading import ReadingSettings
from streaming_bls.spec import Spec
from streaming_bls.tasks import task_named
from streaming_bls.text.tokeniser import Tokeniser

GENERATED: dict[str, tuple[Domain, int]] = {
    "generated/news": ("news", 1_000),
    "generated/chat": ("chat", 10_000),
}
AS_RECOGNISED = ReadingSettings()


class Objects:
    """Examples in memory. They are read as the lines of a JSON Lines file would be."""

    def __init__(self, objects: Iterable[object]) -> None:
        lines = bytearray()
        for number, each in enumerate(objects, 1):
            try:
                lines += encode_plain(each) + b"\n"
            except (TypeError, ValueError) as error:
                raise FileError(str(self), str(error), number) from error
        if not lines:
            raise FileError(str(self), "there are none")
        self.data = bytes(lines)

    def __str__(self) -> str:
        return "examples"


Corpus = str | Path | Objects


def read_examples(
    file: Corpus,
    spec: Spec,
    options: ReadingSettings = AS_RECOGNISED,
    tokeniser: Tokeniser | None = None,
) -> list[Example]:
    """The sentences of a path or a data set, with their gold answers.

    A `spec` with labels is a model's: the file must then have that model's input columns.
    Raw text is split by `tokeniser`, or else by the rules of the spec's version.
    """
    warn_of_notes(file, document := read_corpus(file, spec, options, tokeniser))
    return document.examples


def warn_of_notes(file: Corpus, document: Document) -> None:
    encodings = [f"not UTF-8, and read as {name}" for name in sorted(document.encodings)]
    for note in encodings + notes_of(document):
        logging.getLogger(__name__).warning("%s: %s", file, note)


def read_corpus(
    file: Corpus,
    spec: Spec,
    options: ReadingSettings = AS_RECOGNISED,
    tokeniser: Tokeniser | None = None,
    *,
    labelled: bool = True,
) -> Document:
    """Like `read_examples`, with an account of how the file was read."""
    folder = None if isinstance(file, Objects) else locate_folder(file)
    files: list[Corpus] = [*brat.files_in(folder)] if folder else []
    documents = [_read(it, spec, options, tokeniser, labelled=labelled) for it in files or [file]]
    return concatenated(documents) if files else documents[0]


def read_document(
    file: str | Path,
    spec: Spec,
    options: ReadingSettings = AS_RECOGNISED,
    tokeniser: Tokeniser | None = None,
) -> Document:
    """The inputs of a file for the model of `spec`. Any gold answers in it are left unread."""
    warn_of_notes(file, document := read_corpus(file, spec, options, tokeniser, labelled=False))
    return document


def read_labels(file: str | Path, encoding: str | None = None) -> list[str]:
    """The labels of a file that has one a line, in order."""
    path = locate(file)
    lines, labels = read_lines(path, encoding), []
    for number, line in enumerate(_json_labels("\n".join(lines)) or lines, 1):
        label = clean_label(line)
        if "\t" in line.strip() or len(label) > MAX_LABEL_LENGTH:
            raise FileError(path, f"expected one label a line, not {quoted(line)}", number)
        if label and not label.startswith("# "):  # A lone `#` is a Penn tag.
            labels.append(label)
    if not labels:
        raise FileError(path, "the file holds no labels")
    return labels


def _json_labels(text: str) -> list[str] | None:
    """The labels of a JSON list, or of a `label2id` or `id2label` that counts from 0."""
    with suppress(ValueError, RecursionError):
        found = msgspec.convert(json.loads(text), list[str] | dict[str, str | int])
        if isinstance(found, list):
            return found
        names = dict(
            (name, key) if isinstance(name, int) else (int(key), name)
            for key, name in found.items()
        )
        if sorted(names) == list(range(len(names))):
            return [names[number] for number in sorted(names)]
    return None


def _read(
    file: Corpus,
    spec: Spec,
    options: ReadingSettings,
    tokeniser: Tokeniser | None,
    *,
    labelled: bool,
) -> Document:
    if isinstance(file, Objects) or str(file) in GENERATED:
        data = file.data if isinstance(file, Objects) else _generated(str(file), spec)
        path, beside = Path(str(file)), list[Path]()
    else:
        path, *beside = locate_all(file)
        data = read_bytes(path)
    names = read_labels(options.labels, options.encoding) if options.labels else ()
    is_new, tokeniser = tokeniser is None, tokeniser or Tokeniser(spec.tokeniser_version)
    source = Source(path, data, spec, labelled, options, beside, tokeniser, names)
    if source.annotation in ("candidates", "translations"):
        return _read_translations(source)
    if source.annotation == "classes":
        return read_classes(source)
    if (name := recognise(source)) not in FORMATS:
        raise source.error(f"the format {name} is for classify")
    if beside and name not in ("brat", "label-lines"):
        raise FileError(
            str(file), f"the format {name} is one file, and this names {1 + len(beside)}"
        )
    document = FORMATS[name].read(source)
    document.format, document.notes, document.encodings = name, source.notes, source.encodings
    check_sentences(source, document)
    for given in document.inputs:
        tokeniser.respell(given)
    if not is_new:
        document.examples = [*map(as_split, document.examples)]
    return document


def _generated(name: str, spec: Spec) -> bytes:
    domain, sentences = GENERATED[name]
    examples, annotation = generate(domain, spec.task, sentences), task_named(spec.task).annotation
    if annotation == "classes":
        return as_classes(examples).encode()
    return (as_conllu if annotation == "trees" else as_columns)(examples, spec).encode()


def _read_translations(source: Source) -> Document:
    for name in ReadingSettings.__struct_fields__:
        if name != "encoding" and getattr(source.options, name) is not None:
            raise SettingsError(f"--{name.replace('_', '-')} is not for {source.spec.task}")
    if not source.beside and json_lines.recognises(source):
        document, name = json_lines.read(source), "jsonl"
    elif source.annotation == "candidates":
        document, name = read_candidates(source), "n-best lists"
    else:
        document, name = read_parallel(source), "parallel text"
    document.format, document.encodings = name, source.encodings
    if not document.examples:
        raise source.error("the file holds no sentences")
    for sentence, example in enumerate(document.examples):
        line, length = document.line_of(sentence), len(example.input.tokens)
        if source.labelled and not example.references:
            cause = "this sentence has no reference; name the files as SOURCE,REFERENCE"
            raise source.error(cause, line)
        if source.annotation == "translations" and not 0 < length <= MAX_TRANSLATION_TOKENS:
            cause = f"this sentence has {length} tokens, not 1 to {MAX_TRANSLATION_TOKENS}"
            raise source.error(cause, line)
    return document
