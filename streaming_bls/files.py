"""Reading a file as text, however it was packed and encoded, and writing one atomically."""

import codecs
import io
import logging
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from streaming_bls.errors import FileError

_PACKINGS = {
    rb"\x1f\x8b": "gzip",
    rb"BZh\d1AY&SY": "bz2",
    rb"\xfd7zXZ\0": "xz",
    rb"PK\x03\x04": "zip",
}
_NOT_TEXT = {
    b"PAR1\x15": "this is a Parquet file, not text",
    b"\xd0\xcf\x11\xe0": "this is an Excel file; export it as CSV",
    b"version https://git-lfs": "this is a Git LFS pointer; run `git lfs pull` to get the file",
}
_UTF_8 = ("ascii", "utf-8", "utf-8-sig")
_LINE_END = re.compile(r"\r\r?\n|\r")


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "streaming-bls"


def read_lines(path: Path, encoding: str | None = None) -> list[str]:
    text, other = decode(path, read_bytes(path), encoding)
    if other and not encoding:
        logging.getLogger(__name__).warning("%s: not UTF-8, and read as %s", path, other)
    return lines_of(text)


def lines_of(text: str) -> list[str]:
    """The lines of a file's text, without their ends. U+2028 and form feeds end no line."""
    if "\r" in text:
        text = _LINE_END.sub("\n", text)
    # Files joined by `cat` keep their byte order marks, and DOS ends a file with Ctrl-Z.
    text = text.replace("\n\ufeff", "\n").rstrip("\x1a")
    return text.removesuffix("\n").split("\n") if text else []


def decode(path: Path, data: bytes, encoding: str | None = None) -> tuple[str, str | None]:
    """The text of a file's content, and the name of its encoding unless that is UTF-8."""
    import chardet  # Slow to import, and a command may read no file.

    for start, cause in _NOT_TEXT.items():
        if data.startswith(start):
            raise FileError(path, cause)
    if encoding is None:
        era = chardet.EncodingEra.MODERN_WEB
        encoding = chardet.detect(data, encoding_era=era, max_bytes=len(data) + 1)["encoding"]
    if encoding is None:
        raise FileError(path, "this does not look like text; if it is, give --encoding")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        cause = f"this line is not {encoding}; mend it, or give the right --encoding"
        raise FileError(path, cause, data.count(b"\n", 0, error.start) + 1) from error
    except (LookupError, UnicodeError) as error:
        raise FileError(path, f"{encoding!r} is no encoding of text that Python knows") from error
    if (at := text.find("\0")) >= 0:
        raise FileError(path, "a NUL character: this is not text", text.count("\n", 0, at) + 1)
    name = codecs.lookup(encoding).name
    return text.lstrip("\ufeff"), None if name in _UTF_8 else name


def read_bytes(path: Path, member: str | None = None) -> bytes:
    """A file's content, unpacked. A zip archive must hold one file, unless `member` names it."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise FileError(path, f"cannot be read: {error.strerror}") from error
    packing = next((name for start, name in _PACKINGS.items() if re.match(start, data)), None)
    try:
        return _unpack(path, io.BytesIO(data), packing, member) if packing else data
    except FileError:
        raise
    except Exception as error:  # The codecs share no type of error.
        raise FileError(path, f"the compressed data is damaged or cut short ({error})") from error


def _unpack(path: Path, packed: IO[bytes], packing: str, member: str | None) -> bytes:
    import fsspec

    if packing != "zip":
        return fsspec.compression.compr[packing](packed, mode="rb").read()
    archive = fsspec.filesystem("zip", fo=packed)
    names = [name for name in archive.find("") if not name.startswith("__MACOSX/")]
    if {"[Content_Types].xml", "mimetype"} & set(names):
        raise FileError(path, "this is a workbook or a document; export it as CSV or text")
    if member is None and len(names) != 1:
        raise FileError(path, f"the archive holds {len(names)} files; unpack it and name one")
    return archive.cat_file(member or names[0])


def write_lines(path: Path, lines: Iterable[str]) -> int:
    """Write UTF-8, gzipped if the name ends in .gz, and count the lines."""
    count = 0
    with open_atomically(path, gzipped=path.suffix == ".gz") as file:
        for line in lines:
            file.write(f"{line}\n".encode())
            count += 1
    return count


@contextmanager
def open_atomically(path: Path, *, gzipped: bool = False) -> Iterator[IO[bytes]]:
    """After a crash at any moment, `path` holds all that was written or what it held before."""
    import fsspec

    def opened(target: Path) -> IO[bytes]:
        compression = "gzip" if gzipped else None
        return fsspec.filesystem("file").open(str(target), "wb", compression=compression)

    try:
        if path.is_char_device() or path.is_fifo():  # Such as /dev/stdout, which must stay.
            with opened(path) as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as scratch:
            partial = Path(scratch, "data")
            with opened(partial) as file:
                yield file
            _sync(partial)
            partial.replace(target)
        _sync(target.parent)
    except OSError as error:
        raise FileError(path, f"cannot write: {error.strerror}") from error


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
