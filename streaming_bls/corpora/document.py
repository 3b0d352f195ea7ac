"""The input and output types of the format readers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from streaming_bls.errors import FileError
from streaming_bls.events.decision import Input, Output
from streaming_bls.events.example import Example
from streaming_bls.spec import Spec


@dataclass(frozen=True)
class Source:
    """A file's lines, and what is wanted of them. Gold answers are read only if `labelled`."""

    path: Path
    lines: list[str]
    spec: Spec
    labelled: bool

    @property
    def model_columns(self) -> int | None:
        """How many input columns there must be, if a model exists that fixes the number."""
        return self.spec.columns if self.spec.labels or not self.labelled else None

    def error(self, cause: str, line: int | None = None) -> FileError:
        return FileError(self.path, cause, line)


@dataclass(frozen=True)
class Document:
    """A file's sentences, and a way to write outputs for them in the same format.

    `lines[s]` has the line of each token of sentence s, or one line for them all.
    """

    examples: list[Example]
    lines: list[list[int]]
    render: Callable[[Sequence[Output]], str]

    @property
    def inputs(self) -> list[Input]:
        return [example.input for example in self.examples]

    def line_of(self, sentence: int, token: int = 0) -> int:
        lines = self.lines[sentence]
        return lines[min(token, len(lines) - 1)]


def joined(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def quoted(text: object) -> str:
    """A piece of a file, fit for a one-line message."""
    shown = repr(text)
    return shown if len(shown) <= 60 else f"{shown[:57]}..."
