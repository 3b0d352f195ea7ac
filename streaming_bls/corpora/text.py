"""A file's text, however it was compressed, encoded and broken into lines."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
import zlib
from pathlib import Path

from streaming_bls.errors import FileError

# UTF-32 goes first: its little-endian mark begins with that of UTF-16.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_DAMAGED = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError)
_LINE_END = re.compile(r"\r\r?\n|\r")
# What other legacy encodings look like in Windows-1252: whole words of accented letters (Cyrillic,
# Greek, Chinese), or signs and odd capitals inside words (Mac Roman, DOS, Central European).
_NOT_WESTERN = re.compile(
    r"(?![\x80-\xff]*[\x85\x91-\x94\xa0\xab\xbb])([\x80-\xff])(?!\1)[\x80-\xff]{3}"
    r"|[\x81\x8d\x8f\x90\x9d]|[a-z][\x83\x88\x8a\x8e\x9f]"
    r"|[\x83\x88\x8a\x8c\x9a\x9c\x9e\x9f][\x80-\x83\x86-\x8c]"
    r"|[a-z][\x82\x84\x87\x89\xa2-\xa5\xb1\xb3\xb6\xb9][a-z]"
)
_SAVE_AS_UTF8 = "save the file as UTF-8"


def read_lines(path: Path) -> list[str]:
    """The lines of a file, without their ends. U+2028 and form feeds end no line."""
    text = _decode(path, read_bytes(path))
    if "\r" in text:
        text = _LINE_END.sub("\n", text)
    # Files joined by `cat` keep their byte order marks, and DOS ends a file with Ctrl-Z.
    text = text.lstrip("\ufeff").replace("\n\ufeff", "\n").rstrip("\x1a")
    if (at := text.find("\0")) >= 0:
        raise FileError(path, "a NUL character: this is not text", text.count("\n", 0, at) + 1)
    return text.removesuffix("\n").split("\n") if text else []


def read_bytes(path: Path) -> bytes:
    """A file's content, unpacked if it is gzip, bzip2, xz, or a zip archive of one file."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise FileError(path, f"cannot be read: {error.strerror}") from error
    try:
        if data.startswith(b"\x1f\x8b"):
            return gzip.decompress(data)
        if re.match(rb"BZh\d1AY&SY", data):
            return bz2.decompress(data)
        if data.startswith(b"\xfd7zXZ\0"):
            return lzma.decompress(data)
        if data.startswith(b"PK\x03\x04"):
            return _only_member(path, data)
    except (*_DAMAGED, zipfile.BadZipFile) as error:
        raise FileError(path, f"the compressed data is damaged or cut short ({error})") from error
    if data.startswith((b"PAR1\x15", b"\xd0\xcf\x11\xe0")):
        raise FileError(path, "this is a Parquet or Excel file; export it as CSV or JSON Lines")
    if data.startswith(b"version https://git-lfs"):
        raise FileError(path, "this is a Git LFS pointer; run `git lfs pull` to get the file")
    return data


def _only_member(path: Path, data: bytes) -> bytes:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = [name for name in archive.namelist() if not re.search("/$|^__MACOSX/", name)]
        if {"[Content_Types].xml", "mimetype"} & set(names):
            raise FileError(path, "this is a workbook or a document; export it as CSV or text")
        if len(names) != 1:
            raise FileError(path, f"the archive holds {len(names)} files; unpack it and name one")
        return archive.read(names[0])


def _decode(path: Path, data: bytes) -> str:
    declared = _declared_encoding(data)
    encoding = declared or "utf-8"
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        if declared or _is_mostly_utf8(data):
            cause = f"this line is not {encoding.upper()}, as the rest is; {_SAVE_AS_UTF8}"
            raise FileError(path, cause, line) from error
    if odd := _NOT_WESTERN.search(data.decode("latin-1")):
        cause = f"the encoding is not UTF-8, UTF-16, Latin-1 or Windows-1252; {_SAVE_AS_UTF8}"
        raise FileError(path, cause, data.count(b"\n", 0, odd.start()) + 1)
    return data.decode("cp1252")  # It has all of Latin-1's printable characters.


def _declared_encoding(data: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if data.startswith(mark):
            return encoding
    # Without a mark, UTF-16 still shows in the zero byte of each space and line end.
    start = data[:4096]
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) > max(len(start) // 32, 1) and min(even, odd) * 4 < max(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _is_mostly_utf8(data: bytes) -> bool:
    """Whether some line with accents is UTF-8, which in another encoding is a rare accident."""
    lines = [line for line in data.split(b"\n") if not line.isascii()]
    valid = sum("\ufffd" not in line.decode("utf-8", "replace") for line in lines)
    return valid * 50 > len(lines)
