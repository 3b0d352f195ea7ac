"""The review queue: the most doubtful answers that still take feedback."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress

from streaming_bls.events.decision import Decision
from streaming_bls.loop.ingestor.join_cache import OPEN, JoinCache
from streaming_bls.loop.log.decisions import decode_decision
from streaming_bls.loop.protocol import Doubtful
from streaming_bls.loop.state.gate import Gate
from streaming_bls.scores.doubt import doubts_of

IN_HAND_S = 600.0
_NEWEST_DECISIONS, _NEWEST_BYTES = 10_000, 16 * 2**20
_FIRST_AGE = 10  # In policy versions.


class ReviewQueue:
    """It ranks the newest decisions anew at each call, so that serving pays nothing for it.

    What it has handed out it knows only in memory. After a restart two reviewers may get the same
    answer, and the second's feedback is then a `duplicate`.
    """

    def __init__(self, window_s: float) -> None:
        self._in_hand_s = min(IN_HAND_S, window_s / 2)
        self._oldest_s = window_s - self._in_hand_s  # An older one could close while it is in hand.
        self._in_hand: dict[int, float] = {}  # Until when, by input.

    def take(self, cache: JoinCache, gate: Gate, now_ms: int, limit: int) -> list[Doubtful]:
        now_s = time.monotonic()
        self._in_hand = {key: until for key, until in self._in_hand.items() if until > now_s}
        newest: dict[int, tuple[int, Decision]] = {}
        closed = set(self._in_hand)
        for time_ms, state, decision in self._newest(cache, now_ms):
            key = _input_key(decision)
            newest.setdefault(key, (time_ms, decision))
            if state != OPEN:
                closed.add(key)
        candidates = [it for key, it in newest.items() if key not in closed]
        doubts = doubts_of([decision.answer for _, decision in candidates])
        taken: list[Doubtful] = []
        ranks = [_rank(doubt, it) for doubt, (_, it) in zip(doubts, candidates, strict=True)]
        for at in sorted(range(len(ranks)), key=ranks.__getitem__, reverse=True):
            time_ms, decision = candidates[at]
            if len(taken) == limit:
                break
            if not (gate.forgets(decision) or cache.is_awaited(decision.id)):
                taken.append(Doubtful(decision, doubts[at], time_ms))
                self._in_hand[_input_key(decision)] = now_s + self._in_hand_s
        return taken

    def _newest(self, cache: JoinCache, now_ms: int) -> Iterator[tuple[int, int, Decision]]:
        size = 0
        for time_ms, state, data in cache.newest(_NEWEST_DECISIONS):
            if size > _NEWEST_BYTES or time_ms < now_ms - 1000 * self._oldest_s:
                return
            size += len(data)
            with suppress(ValueError):  # It could take no feedback.
                yield time_ms, state, decode_decision(data)


def _rank(doubt: float, decision: Decision) -> float:
    """Errors fall about as the root of what a model has learned. So an early policy's doubts count
    for less, or a young loop would have its reviewers mend what it has since learned."""
    return doubt * math.sqrt(_FIRST_AGE + decision.policy_version)


def _input_key(decision: Decision) -> int:
    """The same for a repeat, with whatever base."""
    given = decision.input
    candidates = [(each.id, each.text, *each.features.items()) for each in given.candidates or ()]
    return hash((given.tenant, str(given.context), *given.tokens, *candidates))
