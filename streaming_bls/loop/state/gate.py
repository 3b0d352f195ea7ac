"""`Gate`: which feedback and which orders count, by the commands in the journal so far."""

from msgspec import Struct
from msgspec.structs import replace

from streaming_bls.events.decision import Decision
from streaming_bls.loop.log.event_log import NO_IDENTITY, Offsets, is_replaced
from streaming_bls.loop.log.journal import Entry
from streaming_bls.loop.log.names import digests
from streaming_bls.loop.log.records import Event, Forget, Pause, Restore, Resume

FORGOTTEN = "its subject, tenant or reviewer has been forgotten"


class Erasure(Struct, frozen=True, array_like=True):
    time_ms: int


class Gate(Struct, frozen=True):
    """The ingestor, the parameter server and a reader of examples each follow one."""

    paused_ms: int | None = None
    discarded: tuple[tuple[int, int], ...] = ()  # Spans of log time, from journals of version 2.
    discarded_ends: Offsets = {}
    feedback_topic: str = NO_IDENTITY  # The one that those are in.
    # During this pause. The batch that the ingestor had in hand may still be on its way.
    is_rolled_back: bool = False
    commanded: int = -1  # The offset of the operator's last rollback, import or resumption.
    forgotten: dict[str, Erasure] = {}  # By the digest of a name. No rollback undoes it.

    def voids(self, entry: Entry) -> bool:
        return isinstance(entry.body, Restore) and entry.body.commanded not in (
            None,
            self.commanded,
        )

    def after(self, entry: Entry) -> "Gate":
        is_paused = self.paused_ms is not None
        match entry.body:
            case Pause() if not is_paused:
                return replace(self, paused_ms=entry.time_ms)
            case Restore(cause="rollback" | "import", keeps_settings=is_rollback):
                is_rolled_back = self.is_rolled_back or (is_paused and is_rollback)
                return replace(self, is_rolled_back=is_rolled_back, commanded=entry.offset)
            case Resume(discard=discard, ends=ends, feedback_topic=topic):
                gate = replace(self, paused_ms=None, is_rolled_back=False, commanded=entry.offset)
                if discard and ends is not None:
                    return replace(gate, discarded_ends=ends, feedback_topic=topic)
                if discard and self.paused_ms is not None:
                    return replace(
                        gate, discarded=(*self.discarded, (self.paused_ms, entry.time_ms))
                    )
                return gate
            case Forget(name=name) if name not in self.forgotten:
                return replace(self, forgotten=self.forgotten | {name: Erasure(entry.time_ms)})
        return self

    def discards(self, event: Event, feedback_topic: str) -> bool:
        partition, offset, _ = event.source
        if offset < self.discarded_ends.get(partition, 0):
            return not is_replaced(self.feedback_topic, feedback_topic)
        return any(start <= event.time_ms <= end for start, end in self.discarded)

    def forgets(self, decision: Decision, reviewer: str | None = None) -> bool:
        """Whether nothing may be learned from a decision, or from this reviewer's word on it."""
        return bool(self.forgotten) and any(
            name in self.forgotten
            for name in digests(decision.subject, decision.input.tenant, reviewer)
        )
