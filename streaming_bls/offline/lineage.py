"""`Lineage`: which examples the live model has learned, after all its rollbacks and imports."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from streaming_bls.loop.examples.kept import KeptEntry
from streaming_bls.loop.log.journal import Entry
from streaming_bls.loop.log.records import Recipe, Restore
from streaming_bls.storage.snapshots import place_of


class Change(NamedTuple):
    offset: int
    time_ms: int
    restore: Restore


class Lineage:
    """Traced back from the offset `end`. The examples are whole from `begin` on."""

    def __init__(self, entries: Sequence[Entry], begin: int, end: int) -> None:
        self.changes = [Change(*it[:2], it.body) for it in entries if isinstance(it.body, Restore)]
        self.root: Change | None = None  # The last model that cannot be made again.
        self.retrain: Change | None = None  # The last since then that was made in several passes.
        self._left_out: tuple[int, Recipe] | None = None  # By a replay, before that offset.
        spans, last = [], end
        firsts = {each.restore.model: each for each in reversed(self.changes)}
        for change in reversed(self.changes):
            if change.offset >= end:
                continue
            spans.append(range(change.offset, end))
            restore, place = change.restore, place_of(change.restore.model)
            recipe = restore.recipe
            if (first := firsts[restore.model]) is not change:
                end = first.offset + 1
                continue
            end = change.offset if place is None or restore.catches_up else place
            if place is None or (place < begin and not restore.catches_up):
                self.root = self.root or change
            elif recipe and recipe.is_retrained and not self.root:
                self.retrain = self.retrain or change
            elif recipe and not recipe.is_retrained:  # It took no notice of earlier changes.
                self._left_out = place, recipe
                break
        self._spans = [range(end), *reversed(spans)]
        # A restart by the guard undoes no teaching.
        others = [it for it in entries if getattr(it.body, "cause", None) != "guard"]
        self._of_taught = Lineage(others, begin, last) if len(others) < len(entries) else None

    def passes(self, place: int) -> bool:
        """Whether the model at this place in the journal is one that the live model came from."""
        since = self.root.offset if self.root else -1
        return place > since and (place == 0 or self._holds(place - 1))

    def learned(self, kept: KeptEntry) -> KeptEntry | None:
        """What of an entry no rollback has undone, and no replay left out."""
        if not self._holds(kept.offset):
            return self._of_taught.learned(kept) if self._of_taught and kept.taught else None
        if self._left_out is None or kept.offset >= self._left_out[0]:
            return kept
        return as_replayed(kept, self._left_out[1])

    def _holds(self, offset: int) -> bool:
        at = bisect_right(self._spans, offset, key=lambda span: span.start)
        return offset in self._spans[at - 1]


def as_replayed(kept: KeptEntry, recipe: Recipe) -> KeptEntry:
    """What a replay's choices leave of an entry."""
    kept = kept.without(recipe.without)

    def is_chosen(time_ms: int) -> bool:
        return not any(start <= time_ms < end for start, end in recipe.without_times)

    if not recipe.without_times:
        return kept
    rest = kept if is_chosen(kept.time_ms) else replace(kept, imitated=[], taught=[])
    return replace(rest, joined=[each for each in kept.joined if is_chosen(each.judged_ms)])
