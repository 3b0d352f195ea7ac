"""The input and output types of the format readers."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec import structs

from streaming_bls.corpora.json_values import looks_like_json, parse_values
from streaming_bls.errors import FileError
from streaming_bls.events.decision import Input, Output
from streaming_bls.events.example import Example
from streaming_bls.files import decode, lines_of, read_bytes
from streaming_bls.settings.reading import ReadingSettings
from streaming_bls.spec import Spec
from streaming_bls.tasks import task_named
from streaming_bls.tasks.descriptor import Annotation
from streaming_bls.text.tokeniser import Tokeniser

Record = tuple[int, Any]  # A line's number, and the value that begins on it.


@dataclass(frozen=True)
class Source:
    """A file's content, and what is wanted of it. Gold answers are read only if `labelled`."""

    path: Path
    data: bytes
    spec: Spec
    labelled: bool
    options: ReadingSettings
    beside: Sequence[Path]  # The other files of `FIRST,SECOND`.
    tokeniser: Tokeniser
    tag_names: Sequence[str]  # What integer tags stand for.
    notes: Counter[str] = field(default_factory=Counter)  # What was left out or changed, how often.
    encodings: set[str] = field(default_factory=set)  # Those other than UTF-8 that were met.

    def decoded(self, path: Path, data: bytes) -> str:
        text, other = decode(path, data, self.options.encoding)
        self.encodings.update([other] if other else [])
        return text

    def lines_in(self, path: Path) -> list[str]:
        """The lines of another file that belongs to this one."""
        return lines_of(self.decoded(path, read_bytes(path)))

    @cached_property
    def text(self) -> str:
        return self.decoded(self.path, self.data)

    @cached_property
    def lines(self) -> list[str]:
        lines = lines_of(self.text)
        if not any(map(str.strip, lines)):
            raise self.error("the file is empty")
        return lines

    @cached_property
    def json_values(self) -> list[Record]:
        return list(parse_values(self.path, self.lines))

    @cached_property
    def json_keys(self) -> set[str]:
        """The keys of a JSON file's objects. Any other file has none."""
        if self.beside or not looks_like_json(self.path, self.lines):
            return set()
        return {key for _, value in self.json_values if isinstance(value, dict) for key in value}

    @property
    def annotation(self) -> Annotation:
        return task_named(self.spec.task).annotation

    @property
    def model_columns(self) -> int | None:
        """How many input columns there must be, if a model exists that fixes the number."""
        return self.spec.columns if self.spec.labels or not self.labelled else None

    def side_by_side(self) -> list[tuple[str, ...]]:
        """Each line of this file, with the same line of the files beside it."""
        sides = [*map(without_last_blanks, [self.lines, *map(self.lines_in, self.beside)])]
        for path, lines in zip(self.beside, sides[1:], strict=True):
            if len(lines) != len(sides[0]):
                raise FileError(path, f"it has {len(lines)} lines, and {self.path} {len(sides[0])}")
        return [*zip(*sides, strict=True)]

    def with_options(self, **changes: str | None) -> "Source":
        return replace(self, options=structs.replace(self.options, **changes))

    def error(self, cause: str, line: int | None = None) -> FileError:
        return FileError(self.path, cause, line)

    def ambiguity(
        self, what: str, readings: Mapping[str, str], line: int | None = None
    ) -> FileError:
        """The refusal of a file with several readings, each under the options that choose it."""
        shown = "; ".join(f"`{options}` reads {seen}" for options, seen in readings.items())
        return self.error(f"{what}: {shown}", line)


@dataclass
class Document:
    """A file's sentences, and a way to write outputs for them in the same format.

    `lines[s]` has the line of each token of sentence s, or one line for them all.
    """

    examples: list[Example]
    lines: list[list[int]]
    render: Callable[[Sequence[Output]], str]
    taken: dict[str, str] = field(default_factory=dict)  # Where tokens, inputs and answers were.
    format: str = ""
    notes: Counter[str] = field(default_factory=Counter)
    encodings: set[str] = field(default_factory=set)
    objects: list[dict[str, Any]] = field(default_factory=list)  # Each sentence's, if it had one.

    @property
    def inputs(self) -> list[Input]:
        return [example.input for example in self.examples]

    def line_of(self, sentence: int, token: int = 0) -> int:
        lines = self.lines[sentence]
        return lines[min(token, len(lines) - 1)]


def concatenated(documents: Sequence[Document]) -> Document:
    """The documents of a collection, which share a format, as one."""

    def render(outputs: Sequence[Output]) -> str:
        rest = iter(outputs)
        return "".join(each.render([*islice(rest, len(each.examples))]) for each in documents)

    whole = Document([], [], render, documents[0].taken, documents[0].format)
    for document in documents:
        whole.examples += document.examples
        whole.lines += document.lines
        whole.objects += document.objects
        whole.notes += document.notes
        whole.encodings |= document.encodings
    return whole


def without_last_blanks(lines: list[str]) -> list[str]:
    end = len(lines)
    while end and not lines[end - 1].strip():
        end -= 1
    return lines[:end]


def joined(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def quoted(text: object) -> str:
    """A piece of a file, fit for a one-line message."""
    shown = repr(text)
    return shown if len(shown) <= 60 else f"{shown[:57]}..."
