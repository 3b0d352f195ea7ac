import bz2
import gzip
import io
import lzma
import os
import zipfile

import pytest

from streaming_bls.errors import FileError
from streaming_bls.files import open_atomically, read_lines, write_lines

LINES = ["Zoë PROPN", "été NOUN", "", "«déjà» X", "ação NOUN", "größer ADJ"]
TEXT = "\n".join(LINES) + "\n"


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return buffer.getvalue()


ENCODINGS = ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "latin-1", "cp1252"]
SAME = {
    **{encoding: TEXT.encode(encoding) for encoding in ENCODINGS},
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "crlf twice converted": TEXT.replace("\n", "\r\r\n"),
    "no final newline": TEXT[:-1],
    "ctrl-z": TEXT + "\x1a",
    "joined with marks": "\ufeff" + TEXT.replace("\n\n", "\n\n\ufeff"),
    "gzip": gzip.compress(TEXT.encode("utf-16")),
    "bzip2": bz2.compress(TEXT.encode()),
    "xz": lzma.compress(TEXT.encode()),
    "zip": zipped(corpus=TEXT),
}


@pytest.mark.parametrize("form", SAME)
def test_every_way_to_save_gives_the_same_lines(saved, form):
    assert read_lines(saved(SAME[form])) == LINES


def test_windows_punctuation(saved):
    text = "“it’s” 5 € – œuvre…”"
    assert read_lines(saved(text.encode("cp1252"))) == [text]


def test_only_newlines_end_lines(saved):
    assert read_lines(saved("a\u2028b\x85c\x0cd\n")) == ["a\u2028b\x85c\x0cd"]


REFUSED = {
    "cyrillic": ("a X\nпривет X\n".encode("cp1251"), ":2: the encoding is not"),
    "japanese": ("a X\n東京 X\n".encode("shift-jis"), ":2: the encoding is not"),
    "polish": ("a X\nŁódź X\nróżne X\nśląskie X".encode("cp1250"), ":2: the encoding is not"),
    "mixed": ("é X\nb X\n".encode() + "é X\n".encode("latin-1"), ":3: the encoding is not"),
    "cut utf-16": (TEXT.encode("utf-16")[:-1], ":6: the encoding is not"),
    "cut gzip": (gzip.compress(TEXT.encode())[:-9], "damaged or cut short"),
    "binary": (b"a long line of text\n\0\0\1", ":2: a NUL"),
    "two in a zip": (zipped(a="a", b="b"), "holds 2 files"),
    "workbook": (zipped(**{"[Content_Types].xml": ""}), "export it as CSV"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_what_cannot_be_decoded_is_refused(saved, form):
    content, message = REFUSED[form]
    with pytest.raises(FileError, match=message):
        read_lines(saved(content))


def test_short_utf8_is_never_taken_for_windows_1252(saved):
    assert read_lines(saved("borrow\tO\n€\tO\n160m\tO\n")) == ["borrow\tO", "€\tO", "160m\tO"]


def test_an_accent_far_down_a_file_decides_its_encoding(saved):
    text = "word X\n" * 50_000 + "café X"
    for encoding in ("utf-8", "latin-1"):
        assert read_lines(saved(text.encode(encoding)))[-1] == "café X"


def test_a_failed_write_leaves_the_old_file_and_nothing_else(saved):
    path = saved("old\n")
    with pytest.raises(KeyError), open_atomically(path) as file:
        file.write(b"new")
        raise KeyError
    assert read_lines(path) == ["old"]
    assert list(path.parent.iterdir()) == [path]


def test_a_link_is_written_through_and_a_pipe_is_not_replaced(saved, tmp_path):
    (link := tmp_path / "link.gz").symlink_to(target := saved("old\n"))
    assert write_lines(link, ["é", "b"]) == 2
    assert gzip.decompress(target.read_bytes()) == "é\nb\n".encode()
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_lines(pipe, ["a"])
    assert os.read(reader, 9) == b"a\n"
    os.close(reader)
