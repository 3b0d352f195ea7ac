"""`KeptEntry`: what the example store holds of one entry of the journal."""

from collections.abc import Container, Iterable
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from streaming_bls.events.example import Taught
from streaming_bls.loop.log.decisions import decode_decision
from streaming_bls.loop.log.journal import Entry
from streaming_bls.loop.log.names import digests
from streaming_bls.loop.log.records import (
    Batch,
    Erased,
    Joined,
    Pause,
    Restore,
    Resume,
    Retune,
    Teach,
)

Item = TypeVar("Item")


class KeptEntry(Struct, array_like=True, gc=False):
    """Events are kept as they came, and judged when they are read. A new field goes last."""

    offset: int
    time_ms: int
    joined: list[Joined] = []
    imitated: list[bytes] = []
    taught: list[Taught] = []
    # These tell which examples a later model has learned from.
    command: Pause | Resume | Restore | Retune | Erased | None = None
    erased: list[str] = []  # For each example that has been taken out, the name that it went for.

    @property
    def count(self) -> int:
        return len(self.joined) + len(self.imitated) + len(self.taught)

    def without(self, names: Container[str]) -> "KeptEntry":
        """Itself, if it has no example of a subject, tenant or reviewer with such a digest."""
        if not names:
            return self
        erased = [*self.erased]

        def others(items: list[Item], owners: Iterable[list[str]]) -> list[Item]:
            found = [[name for name in each if name in names] for each in owners]
            erased.extend(each[0] for each in found if each)
            return [item for item, each in zip(items, found, strict=True) if not each]

        left = replace(
            self,
            joined=others(self.joined, map(_owners_of_event, self.joined)),
            imitated=others(self.imitated, map(_owners_of_decision, self.imitated)),
            taught=others(self.taught, map(owners_of_taught, self.taught)),
            erased=erased,
        )
        return self if left.count == self.count else left


def kept_of(entry: Entry) -> KeptEntry | None:
    """None for an entry that has no bearing on what was learned."""
    kept = KeptEntry(entry.offset, entry.time_ms)
    match entry.body:
        case Batch(joined=joined, imitated=imitated) if joined or imitated:
            kept.joined, kept.imitated = [*map(_without_meta, joined)], imitated
        case Teach(taught=taught):
            kept.taught = taught
        case Restore() as restore:
            kept.taught, kept.command = restore.taught, replace(restore, taught=[])
        case Pause() | Resume() | Retune() | Erased() as command:
            kept.command = command
        case _:
            return None
    return kept


def owners_of_taught(taught: Taught) -> list[str]:
    return digests(taught.subject, taught.example.input.tenant, taught.reviewer)


def _owners_of_event(joined: Joined) -> list[str]:
    decision, feedback = joined.decode()
    return digests(decision.subject, decision.input.tenant, feedback.reviewer)


def _owners_of_decision(data: bytes) -> list[str]:
    decision = decode_decision(data)
    return digests(decision.subject, decision.input.tenant, None)


def _without_meta(joined: Joined) -> Joined:
    """Nothing learns from `meta`, and it may hold anything."""
    if b'"meta"' not in joined.feedback:
        return joined
    return replace(joined, feedback=msgspec.json.encode(replace(joined.decode()[1], meta=None)))
