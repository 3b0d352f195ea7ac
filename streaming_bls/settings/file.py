"""Reading a TOML settings file, however an editor saved it."""

import codecs
import gzip
import re
import tomllib
import zlib
from pathlib import Path
from typing import Any, NamedTuple

from streaming_bls.errors import FileError

# UTF-32 goes first: its little-endian mark begins with that of UTF-16.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_HINTS = {
    r"[“”‘’„«»]": "write straight quotes, not typographic ones",
    r'"[^"]*\\': "put a path with backslashes in 'single quotes'",
    r"=\s*(True|False|TRUE|FALSE)\b": "write true and false in lower case",
    r"=\s*\d+,\d": "write numbers with a decimal point and no commas",
    r"=\s*[^\s\"'\[]": 'text needs "quotes"',
    r"^[^=]*$": "write one `key = value` a line",
}
_STRING_OR_ODD_SPACE = re.compile(r"""("(?:[^"\\\n]|\\.)*"|'[^'\n]*')|[^\S\n]|[\u200b\ufeff]""")


class Entry(NamedTuple):
    """A value, and where it stands."""

    value: Any
    path: Path
    line: int | None


def read_settings_file(path: Path) -> dict[str, Entry]:
    """The file's entries by setting name. `in-flight`, `in_flight` and `IN_FLIGHT` are one key."""
    text = _read_text(path)
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise _syntax_error(path, text, error) from error
    except (RecursionError, ValueError) as error:
        raise FileError(path, "not valid TOML: a value is too long or too deeply nested") from error
    entries: dict[str, Entry] = {}
    for key, value in document.items():
        name, line = key.lstrip("-").lower().replace("-", "_"), _line_of(key, text)
        if name in entries:
            raise FileError(path, f"`{key}` is set twice", line)
        entries[name] = Entry(value, path, line)
    return entries


def _read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
        text = _decode(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data)
    except OSError as error:
        raise FileError(path, f"cannot read the settings: {error.strerror or error}") from error
    except (UnicodeDecodeError, EOFError, zlib.error) as error:
        raise FileError(path, "not a text file; save the settings as UTF-8") from error
    text = re.sub(r"\r+\n|\r", "\n", text).rstrip("\x1a")
    # Text pasted from a web page brings spaces that TOML refuses. Inside a string they stay.
    return _STRING_OR_ODD_SPACE.sub(lambda found: found[1] or " ", text)


def _decode(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if data.startswith(mark):
            return data.decode(encoding)
    if 0 in data[:2]:
        return data.decode("utf-16-be" if data[0] == 0 else "utf-16-le")
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        return data.decode("cp1252")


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
