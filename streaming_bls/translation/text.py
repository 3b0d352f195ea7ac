"""What the text formats of grammars, language models and weights have in common."""

import gzip
from collections.abc import Iterable
from pathlib import Path

from streaming_bls.errors import FileError
from streaming_bls.translation.arrays import LARGEST_NUMBER


def split_words(text: str) -> list[str]:
    """Only spaces and tabs divide: to the tools that write these files, others are letters."""
    return list(filter(None, text.replace("\t", " ").split(" ")))


def read_number(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        raise ValueError(f"`{text}` is not a number") from None
    if not abs(number) <= LARGEST_NUMBER:
        raise ValueError(f"`{text}` is out of range")
    return number


def write_lines(path: Path, lines: Iterable[str]) -> int:
    """Write UTF-8, gzipped if the name ends in .gz, and count the lines. A failure leaves none."""
    partial, count = path.with_name(f".{path.name}.partial"), 0
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with (
                gzip.open(partial, "wt", 3, "utf-8", newline="\n")
                if path.suffix == ".gz"
                else partial.open("w", encoding="utf-8", newline="\n")
            ) as file:
                for line in lines:
                    file.write(f"{line}\n")
                    count += 1
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(path, f"cannot write: {error.strerror}") from error
    return count
