"""`Gate`: which feedback and which orders count, by the commands in the journal so far."""

from msgspec import Struct
from msgspec.structs import replace

from streaming_bls.events.decision import Decision
from streaming_bls.loop.log.event_log import NO_IDENTITY, Offsets, is_replaced
from streaming_bls.loop.log.journal import Entry
from streaming_bls.loop.log.names import digests
from streaming_bls.loop.log.records import Erased, Event, Forget, Pause, Restore, Resume
from streaming_bls.storage.snapshots import STARTS, place_of

FORGOTTEN = "its subject, tenant or reviewer has been forgotten"


class Erasure(Struct, frozen=True, array_like=True):
    """Of one name. `examples` is None until the model has been rebuilt without them."""

    time_ms: int
    examples: int | None = None
    reach_ms: int | None = None  # What was learned before this time could not be undone.
    is_imported: bool = False  # Whether that is the time of an import.


class Taint(Struct, frozen=True, array_like=True):
    """The models that learned from someone who is forgotten, by their places in the journal."""

    after: int
    until: int
    rebuilt: str  # The one among them that is clean.
    encoders: list[str]

    def covers(self, place: int) -> bool:
        return self.after < place <= self.until


class Gate(Struct, frozen=True):
    """The ingestor, the parameter server and a reader of examples each follow one."""

    paused_ms: int | None = None
    discarded: tuple[tuple[int, int], ...] = ()  # Spans of log time, from journals of version 2.
    discarded_ends: Offsets = {}
    feedback_topic: str = NO_IDENTITY  # The one that those are in.
    # During this pause. The batch that the ingestor had in hand may still be on its way.
    is_rolled_back: bool = False
    commanded: int = -1  # The offset of the operator's last change of model, or resumption.
    replaced: tuple[int, str] = (-1, "")  # The offset and the id of the last `Restore`.
    forgotten: dict[str, Erasure] = {}  # By the digest of a name. No rollback undoes it.
    owed: tuple[str, ...] = ()  # Those of them that the model may still have learned from.
    taints: tuple[Taint, ...] = ()

    def voids(self, entry: Entry) -> bool:
        match entry.body:
            case Restore(model=model, commanded=commanded) as restore:
                is_overtaken = commanded is not None and self.commanded > commanded
                is_stale = restore.catches_up and self.replaced[0] >= (place_of(model) or 0)
                return is_overtaken or is_stale or self.is_tainted(model)
            case Erased(restore=restore_id):
                return restore_id not in (None, self.replaced[1])
        return False

    def after(self, entry: Entry) -> "Gate":
        is_paused = self.paused_ms is not None
        match entry.body:
            case Pause() if not is_paused:
                return replace(self, paused_ms=entry.time_ms)
            case Restore(cause=cause) as restore:
                return replace(
                    self,
                    is_rolled_back=self.is_rolled_back or (is_paused and cause == "rollback"),
                    commanded=self.commanded if cause in ("guard", "divergence") else entry.offset,
                    replaced=(entry.offset, restore.id),
                )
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
                forgotten = self.forgotten | {name: Erasure(entry.time_ms)}
                return replace(self, forgotten=forgotten, owed=(*self.owed, name))
            case Erased() as erased:
                return self._settled(erased)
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

    def is_tainted(self, model: str) -> bool:
        """Whether a model in the store learned from someone who is forgotten. A rebuild makes the
        starts anew, so they have not."""
        place = None if model.startswith(STARTS) else place_of(model)
        return any(it.covers(place or 0) and model != it.rebuilt for it in self.taints)

    def _settled(self, erased: Erased) -> "Gate":
        reach = erased.reach_ms, erased.is_imported
        settled = {
            name: Erasure(self.forgotten[name].time_ms, erased.examples[name], *reach)
            for name in self.owed
            if name in erased.examples
        }
        taint = Taint(erased.first, self.replaced[0], erased.model, erased.encoders)
        return replace(
            self,
            forgotten=self.forgotten | settled,
            owed=tuple(name for name in self.owed if name not in settled),
            taints=self.taints if erased.restore is None else (*self.taints, taint),
        )
