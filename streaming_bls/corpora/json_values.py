"""Parsing JSON Lines, or one JSON array, into values that know their line."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from streaming_bls.errors import FileError

_OPENING = re.compile(r'\s*(\[\s*)*\{\s*("[^\n]*"\s*:|\})|\s*(\[\s*)+"[^\n]*"\s*,')
_BETWEEN = re.compile(r"[\s,]*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def looks_like_json(path: Path, lines: list[str]) -> bool:
    start = "\n".join([line for line in lines[:100] if line.strip()][:5])
    return bool(_OPENING.match(start) or {".json", ".jsonl"} & set(path.suffixes))


def parse_values(path: Path, lines: list[str]) -> Iterator[tuple[int, Any]]:
    """Each value and its line. They may span lines, and stand in one array."""
    text = "\n".join(lines).rstrip()
    at, line, counted = 0, 1, 0
    if array := re.match(r"\s*\[(?=\s*[\[{\]])", text):
        if not text.endswith("]"):
            raise FileError(path, "the JSON array does not end; is it cut short?", len(lines))
        at, text = array.end(), text[:-1]
    decoder = json.JSONDecoder(strict=False)
    while (at := _skip(text, at)) < len(text):
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, at = decoder.raw_decode(text, at)
            if _SURROGATE.search(text, counted, at):
                json.dumps(value, ensure_ascii=False).encode()
        except json.JSONDecodeError as error:
            # A line that is cut short shows only where the next one begins.
            place = line if text[text.rfind("\n", 0, error.pos) + 1 :][:1] == "{" else error.lineno
            raise FileError(path, f"this is not valid JSON: {error.msg}", place) from error
        except UnicodeEncodeError as error:
            raise FileError(path, "a string holds half of a surrogate pair", line) from error
        except (RecursionError, ValueError) as error:
            raise FileError(path, "a value is too long or too deeply nested", line) from error
        yield line, value


def _skip(text: str, at: int) -> int:
    between = _BETWEEN.match(text, at)
    return between.end() if between else at
