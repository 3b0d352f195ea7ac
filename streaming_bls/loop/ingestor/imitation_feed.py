"""Choosing the decisions that the model is to imitate, in the time that feedback leaves."""

from collections.abc import Callable
from contextlib import suppress

from streaming_bls.loop.ingestor.join import Join
from streaming_bls.loop.ingestor.join_cache import JoinCache
from streaming_bls.loop.log.decisions import decode_decision

MOST_WAITING = 20_000  # Decisions. Older ones are passed over.
_LOOKED_AT = 1_000  # In one round.
# A slice is some tens of milliseconds of the learner's time, unless one text is longer.
_SLICE_WORDS, _SLICE_WORDS_TO_ENCODE = 2_048, 256

HasApplied = Callable[[int], bool]  # Whether the learner has passed an offset. It must not block.


class ImitationFeed:
    """The journal gets a slice only once the learner has applied the one before, and with it all
    earlier feedback. So no event ever has more than one slice ahead of it.

    It begins at the newest decision, so a restart imitates nothing twice.
    """

    def __init__(self, join: Join, cache: JoinCache, has_applied: HasApplied) -> None:
        self._join, self._cache, self._has_applied = join, cache, has_applied
        self._reached = cache.last_number
        self._last_slice: int | None = None  # Its offset in the journal.
        self._looked_at = self._passed_over = 0  # Since nothing was waiting.

    @property
    def is_behind(self) -> bool:
        return self._reached < self._cache.last_number

    @property
    def share(self) -> float:
        """Of the recent decisions, those that there was time for."""
        passed_over = self._passed_over
        return self._looked_at / (self._looked_at + passed_over) if passed_over else 1.0

    def note_written(self, offset: int) -> None:
        """The join's batch is in the journal at `offset`."""
        if self._join.batch.imitated:
            self._last_slice = offset

    def fill(self, *, is_wanted: bool) -> None:
        """Add a slice to the join's batch, if one is due."""
        join, newest = self._join, self._cache.last_number
        if not (is_wanted and join.checker.imitates and join.gate.paused_ms is None):
            self._reached = newest
        if not self.is_behind:
            self._looked_at = self._passed_over = 0
            return
        passed_over = max(0, newest - self._reached - MOST_WAITING)
        self._reached += passed_over
        self._passed_over += passed_over
        if self._last_slice is None or self._has_applied(self._last_slice):
            join.batch.imitated = self._next_slice()

    def _next_slice(self) -> list[bytes]:
        room = _SLICE_WORDS_TO_ENCODE if self._join.checker.spec.encoder else _SLICE_WORDS
        chosen = []
        for number, data in self._cache.data_after(self._reached, _LOOKED_AT):
            self._reached, self._looked_at = number, self._looked_at + 1
            with suppress(ValueError):  # Only its feedback, if it gets any, has to be told.
                decision = decode_decision(data)
                if decision.input.base is not None and not self._join.gate.forgets(decision):
                    chosen.append(data)
                    # A text to classify is one token.
                    room -= sum(token.count(" ") + 1 for token in decision.input.tokens)
            if room <= 0:
                break
        return chosen
