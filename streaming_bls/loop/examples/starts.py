"""Starts: the models that stand where the examples begin, and at intervals among them.

What was learned from examples that have expired lives on in a start, so a model can be made again
from the oldest one and the examples that follow it.
"""

from typing import NamedTuple

from streaming_bls.loop.state.gate import Gate
from streaming_bls.storage.snapshots import STARTS, SnapshotStore, place_of


class Start(NamedTuple):
    place: int  # It has learned the journal up to this offset.
    time_ms: int
    name: str


def start_name(place: int, time_ms: int) -> str:
    return f"{STARTS}/{place:012d}-{time_ms}"


def kept_starts(store: SnapshotStore) -> list[Start]:
    """Those that are kept for the purpose, oldest first."""
    return sorted(
        Start(place, int(name.rpartition("-")[2]), name)
        for name in store.files(STARTS)
        if (place := place_of(name)) is not None
    )


def usable_starts(store: SnapshotStore, gate: Gate, begin: int) -> list[Start]:
    """Those and the snapshots, as far as the examples reach back to them."""
    snapshots = [
        Start(place_of(it.name) or 0, int(it.time_s * 1000), it.name)
        for it in store.entries()
        if not gate.is_tainted(it.name)
    ]
    return sorted(
        (it for it in [*kept_starts(store), *snapshots] if it.place >= begin),
        key=lambda it: it.place,
    )
