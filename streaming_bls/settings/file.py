"""Reading a TOML settings file, however an editor saved it."""

import re
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from streaming_bls.errors import FileError
from streaming_bls.files import read_lines

_HINTS = {
    r"[“”‘’„«»]": "write straight quotes, not typographic ones",
    r'"[^"]*\\': "put a path with backslashes in 'single quotes'",
    r"=\s*(True|False|TRUE|FALSE)\b": "write true and false in lower case",
    r"=\s*\d+,\d": "write numbers with a decimal point and no commas",
    r"=\s*[^\s\"'\[]": 'text needs "quotes"',
    r"^[^=]*$": "write one `key = value` a line",
}
_STRING_OR_ODD_SPACE = re.compile(r"""("(?:[^"\\\n]|\\.)*"|'[^'\n]*')|[^\S\n]|[\u200b\ufeff]""")


class FileValue(NamedTuple):
    """A value, and where it stands."""

    value: Any
    path: Path
    line: int | None


def read_settings_file(path: Path) -> dict[str, FileValue]:
    """The file's entries by setting name. `in-flight`, `in_flight` and `IN_FLIGHT` are one key."""
    text = _read_text(path)
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise _syntax_error(path, text, error) from error
    except (RecursionError, ValueError) as error:
        raise FileError(path, "not valid TOML: a value is too long or too deeply nested") from error
    entries: dict[str, FileValue] = {}
    for key, value in document.items():
        name, line = key.lstrip("-").lower().replace("-", "_"), _line_of(key, text)
        if name in entries:
            raise FileError(path, f"`{key}` is set twice", line)
        entries[name] = FileValue(value, path, line)
    return entries


def _read_text(path: Path) -> str:
    text = "\n".join(read_lines(path))
    # Text pasted from a web page brings spaces that TOML refuses. Inside a string they stay.
    return _STRING_OR_ODD_SPACE.sub(lambda found: found[1] or " ", text)


def _syntax_error(path: Path, text: str, error: tomllib.TOMLDecodeError) -> FileError:
    lines = text.rstrip("\n").split("\n")
    cause, _, place = str(error).rpartition(" (at ")
    found = re.match(r"line (\d+)", place)
    line = min(int(found[1]), len(lines)) if found else len(lines)
    if cause.startswith("Cannot overwrite"):
        return FileError(path, "this key is set twice", line)
    hints = [hint for pattern, hint in _HINTS.items() if re.search(pattern, lines[line - 1])]
    return FileError(path, "; ".join([f"not valid TOML: {cause}", *hints[:1]]), line)


def _line_of(key: str, text: str) -> int | None:
    found = re.search(rf"""^[ \["']*{re.escape(key)}["' ]*[=.\]]""", text, re.MULTILINE)
    return text.count("\n", 0, found.start()) + 1 if found else None
