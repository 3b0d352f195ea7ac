"""Looking into a loop's examples and files."""

import time
import zlib
from contextlib import suppress

import pytest
from msgspec.structs import replace

from streaming_bls.loop.examples.reading import read_kept
from streaming_bls.loop.log.journal import journal_end, last_record
from streaming_bls.storage.snapshots import SnapshotStore


def store_of(loop):
    return SnapshotStore(loop.settings, loop.state)


def kept_ids(loop, notes=None):
    note = pytest.fail if notes is None else notes.append
    entries = read_kept(store_of(loop), loop.log, range(journal_end(loop.log)), note)
    return [joined.id for kept in entries for joined in kept.joined]


def snapshot(loop):
    loop.settle()
    return loop.parameter_server.snapshot()


def expire_log(loop):
    """Snapshots, and then a journal with no event left in it."""
    loop.settle()
    time.sleep(0.005)
    snapshot(loop)
    loop.log.prune("journal", last_record(loop.log).time_ms)


def marked(examples, word):
    """The examples with a word of their own in place of the first."""
    return [
        replace(each, input=replace(each.input, tokens=[word, *each.input.tokens[1:]]))
        for each in examples
    ]


def files_with(folder, text):
    """Every file whose bytes hold the text, be they in use or not, and compressed or not."""
    found = []
    for path in sorted(it for it in folder.rglob("*") if it.is_file()):
        with suppress(FileNotFoundError):
            data = path.read_bytes()
            if path.suffix == ".part":
                data = zlib.decompress(data[len(b"bls-examples") + 1 :])
            if text.encode() in data:
                found.append(path.relative_to(folder).as_posix())
    return found
