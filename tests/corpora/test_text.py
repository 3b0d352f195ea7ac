import bz2
import gzip
import io
import lzma
import os
import re
import zipfile

import pytest

from streaming_bls.cli import main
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
    "cut utf-16": (TEXT.encode("utf-16")[:-1], ":6: this line is not UTF-16"),
    "cut gzip": (gzip.compress(TEXT.encode())[:-9], "damaged or cut short"),
    "binary": (b"a long line of text\n\0\0\1", "does not look like text"),
    "a NUL": (b"a long line of text\n" * 50 + b"\0", ":51: a NUL"),
    "two in a zip": (zipped(a="a", b="b"), "holds 2 files"),
    "workbook": (zipped(**{"[Content_Types].xml": ""}), "export it as CSV"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_what_cannot_be_decoded_is_refused(saved, form):
    content, message = REFUSED[form]
    with pytest.raises(FileError, match=message):
        read_lines(saved(content))


OTHERS = {
    "cp1250": "Antonín B-PER\nDvořák I-PER\nbyl O\nskladatel O\n",
    "cp1251": "Анна B-PER\nживёт O\nв O\nМоскве B-LOC\n",
    "cp932": "東京 B-LOC\nに O\n行きました O\n",
    "utf-16": "Ann B-PER\nran O\n",
}


@pytest.mark.parametrize("encoding", OTHERS)
def test_another_encoding_is_read_and_named(saved, capsys, caplog, encoding):
    path = saved(OTHERS[encoding].encode(encoding))
    assert read_lines(path) == OTHERS[encoding].splitlines()
    assert f"read as {encoding}" in caplog.text
    assert main(["convert", str(path), "--task", "chunk"]) == 0
    assert re.search(rf"^encoding +{encoding}$", capsys.readouterr().out, re.M)


def test_utf8_is_not_named(saved, capsys, caplog):
    for encoding in ("utf-8", "utf-8-sig"):
        assert main(["convert", str(saved(TEXT.encode(encoding))), "--task", "tag"]) == 0
    assert "encoding" not in capsys.readouterr().out + caplog.text


def test_a_stray_byte_does_not_pass_in_silence_and_the_option_finds_it(saved, capsys):
    path = saved("Bürger NN\n\n".encode() * 100 + b"caf\xe9 NN\n")
    command = ["convert", str(path), "--task", "tag"]
    assert main(command) == 0
    assert re.search("^encoding +cp1252$", capsys.readouterr().out, re.M)
    assert main([*command, "--encoding", "utf-8"]) == 2
    assert ":201: this line is not utf-8" in capsys.readouterr().err


def test_the_option_holds_for_every_file_of_a_corpus(saved, capsys):
    words, tags = saved("José\n".encode("mac-roman")), saved("Ü\n".encode("mac-roman"), "tags")
    command = ["convert", f"{words},{tags}", "--task", "tag", "--encoding"]
    assert main([*command, "mac-roman"]) == 0
    assert "José/Ü" in capsys.readouterr().out
    assert main([*command, "klingon"]) == 2
    assert "'klingon' is no encoding" in capsys.readouterr().err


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
