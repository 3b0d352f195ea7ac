"""The files of the example store: a mark, a version byte, then MessagePack under zlib.

Each holds a run of the journal's offsets, and the next begins where it ends. So a part that is
missing shows as surely as one that is damaged.
"""

import re
import zlib
from typing import NamedTuple

import msgspec
from msgspec import Struct

from streaming_bls.errors import FileError, NewerFormatError
from streaming_bls.loop.examples.kept import KeptEntry
from streaming_bls.loop.log.journal import Cursor
from streaming_bls.storage.snapshots import SnapshotStore

EXAMPLES = "examples"
_MARK, _VERSION = b"bls-examples", 1
_NAME = re.compile(rf"{EXAMPLES}/(\d+)-(\d+)-(\d+)-(\d+)\.part")


class DamagedPartError(FileError):
    """The store gave the file, and it is not what was written."""


class PartName(NamedTuple):
    first: int
    end: int
    time_ms: int  # No example in it is older.
    forgotten: int  # So many names had been taken out of every part when this one was written.

    def __str__(self) -> str:
        return f"{EXAMPLES}/{self.first:012d}-{self.end:012d}-{self.time_ms}-{self.forgotten}.part"


class Part(Struct):
    entries: list[KeptEntry]
    cursor: Cursor  # Where the journal goes on.


def part_sizes(store: SnapshotStore) -> dict[PartName, int]:
    """Every part with its bytes, oldest first. One that grows gets a new name before it loses the
    old one, so not all are `current`."""
    found = {_NAME.fullmatch(name): size for name, size in store.files(EXAMPLES).items()}
    return dict(sorted((PartName(*map(int, it.groups())), found[it]) for it in found if it))


def current(names: list[PartName]) -> list[PartName]:
    """Those that no other has outgrown, oldest first. The last may be empty."""
    parts: list[PartName] = []
    for name in sorted(names, key=lambda it: (it.first, -it.end, -it.forgotten, -it.time_ms)):
        if not parts or name.end > parts[-1].end or name.first == parts[-1].end > parts[-1].first:
            parts.append(name)
    return parts


def list_parts(store: SnapshotStore) -> list[PartName]:
    return current([*part_sizes(store)])


def write_part(store: SnapshotStore, name: PartName, part: Part) -> None:
    packed = zlib.compress(msgspec.msgpack.encode(part), 3)
    store.write(str(name), _MARK + bytes([_VERSION]) + packed)


def read_part(store: SnapshotStore, name: PartName) -> Part:
    data, place = store.read(str(name)), store.describe(str(name))
    try:
        if not data.startswith(_MARK):
            raise ValueError("it does not begin as one")
        version, body = data[len(_MARK)], zlib.decompress(data[len(_MARK) + 1 :])
        if version > _VERSION:
            raise NewerFormatError(
                place, f"the examples have format {version}; upgrade streaming-bls"
            )
        return msgspec.msgpack.decode(body, type=Part)
    except (ValueError, IndexError, zlib.error) as error:
        raise DamagedPartError(place, f"this part of the examples is damaged ({error})") from error
