"""The rules of the join: what becomes of each feedback event. All times are the log's."""

import hashlib
import logging
from functools import lru_cache
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from streaming_bls.errors import EventError
from streaming_bls.events.decision import Decision
from streaming_bls.events.decoding import decode_feedback, id_in
from streaming_bls.events.feedback import Feedback
from streaming_bls.limits import MAX_PARTS
from streaming_bls.loop.ingestor.join_cache import HEARD, JUDGED, MOST_USES, OPEN, JoinCache, Use
from streaming_bls.loop.log.decisions import decode_decision
from streaming_bls.loop.log.event_log import CLOCK_MARGIN_MS
from streaming_bls.loop.log.records import Batch, Event, Joined, Pending, Reason, Rejected, Source
from streaming_bls.loop.state.gate import FORGOTTEN, Gate
from streaming_bls.protocols import Checking
from streaming_bls.settings.log import LogSettings

_BATCH_BYTES = 2 * 2**20
_BYTES_AN_EVENT = 100  # Beside its data.
_SWEEP_DECISIONS = 20_000
_END_OF_TIME_MS = 2**62
_CLOCK_STEPS = 16
_encode_json = msgspec.json.Encoder().encode
logger = logging.getLogger(__name__)


class _Match(NamedTuple):
    time_ms: int
    state: int
    data: bytes
    decision: Decision


class _RefusedError(Exception):
    def __init__(self, reason: Reason, message: str) -> None:
        self.reason, self.message = reason, message


class Join:
    """Fills one batch at a time, and keeps the cache in step with it."""

    def __init__(
        self, settings: LogSettings, cache: JoinCache, checker: Checking, gate: Gate
    ) -> None:
        self.checker, self.gate = checker, gate
        self.batch = Batch()
        self.swept = 0
        self._cache, self._accepts_silence = cache, settings.accept_silence
        self._window_ms = int(settings.window * 1000)
        self._grace_ms = int(settings.grace * 1000)
        self._settle_ms = int(settings.settle * 1000)
        self._size = 0
        self._matched = 0  # No parked event waits for a decision up to this number.
        self._now_ms, self._filed_by_now = _END_OF_TIME_MS, 0
        self._clock_steps: dict[int, int] = {}  # The latest such readings that showed a step back.
        self._just_parked: set[Source] = set()
        # A large decision takes long to decode, and any number of events may name it.
        self._load_large = lru_cache(4)(self._load_large_anew)
        self._input_of = lru_cache(4096)(self._input_of_anew)

    def note_time(self, now_ms: int, filed: int) -> None:
        """The log's clock read `now_ms` after the decisions up to the number `filed` were read.

        Whatever of those is dated later shows that the clock has since gone back.
        """
        self._now_ms, self._filed_by_now = now_ms + CLOCK_MARGIN_MS, filed
        self._just_parked.clear()
        if self._cache.newest_ms() > self._now_ms:
            self._clock_steps.setdefault(filed, self._now_ms)
            self._clock_steps = dict([*self._clock_steps.items()][-_CLOCK_STEPS:])

    @property
    def is_full(self) -> bool:
        return self._size >= _BATCH_BYTES

    def begin(self) -> Batch:
        """Start the batch after the present one."""
        last, self._size = self.batch, 0
        self.batch = Batch(
            positions=last.positions,
            watermark_ms=last.watermark_ms,
            counts=replace(last.counts),
            lost_records=last.lost_records,
            feedback_topic=last.feedback_topic,
        )
        return self.batch

    def replay(self, batch: Batch) -> None:
        """Do to the cache what making this batch did."""
        for joined in batch.joined:
            self._note_learned(joined)
        for source, pending in batch.pending:
            if pending is None:
                self._cache.release(source)
            else:
                self._cache.hold(pending)
        for rejected in batch.rejected:
            self._note_heard(rejected)
        self._cache.forget_unmatched([joined.id for joined in batch.joined])
        self.batch = batch

    def receive(self, event: Event) -> None:
        self.batch.counts.received += 1
        self._offer(event, may_park=self._grace_ms > 0, may_settle=self._settle_ms > 0)

    def retry_parked(self) -> None:
        """Offer again the events whose decisions have come since."""
        latest_ms = self._now_ms + self._grace_ms + self._settle_ms
        while self.batch.counts.pending and (pending := self._cache.last_due(latest_ms)):
            self._conclude(pending)  # It came while the clock was ahead, and might wait for years.
            if self.is_full:
                return
        if self.batch.counts.pending:
            for source in self._cache.answered(self._matched, _BATCH_BYTES // _BYTES_AN_EVENT + 1):
                pending = self._cache.pending_at(source)
                assert pending is not None
                self._release(pending)
                self._offer(pending.event, may_park=False, may_settle=self._settle_ms > 0)
                if self.is_full:
                    return
        self._matched = self._cache.last_number

    def advance(self, watermark_ms: int) -> None:
        """Settle what was waiting for a time before `watermark_ms`."""
        if self.batch.watermark_ms <= self._now_ms:  # Or else it follows the clock back.
            watermark_ms = max(watermark_ms, self.batch.watermark_ms)
        self.batch.watermark_ms = watermark_ms
        while self.batch.counts.pending and (pending := self._cache.first_due(watermark_ms)):
            # An event expires only by a reading of the clock that was taken after it came.
            if self.is_full or pending.event.source in self._just_parked:
                # Time must not leave it behind, or its decision could be forgotten first.
                self.batch.watermark_ms = pending.due_ms
                return
            self._release(pending)
            may_settle = self._settle_ms > 0 and pending.decided_ms is None
            self._offer(pending.event, may_park=False, may_settle=may_settle)
        if self._accepts_silence:
            self._accept_silence(watermark_ms)

    def _offer(self, event: Event, *, may_park: bool, may_settle: bool) -> None:
        self._size += _BYTES_AN_EVENT + len(event.data or b"")
        try:
            feedback = self._read(event)
            if (match := self._find(feedback.id, event.time_ms)) is None:
                if not may_park:
                    raise _RefusedError("unknown", "no logged decision has this id")
                self._hold(Pending(event, feedback.id, event.time_ms + self._grace_ms))
                self._just_parked.add(event.source)
                return
            self._check(match, feedback)
            if may_settle:
                self._settle(event, feedback, match)
            else:
                self.batch.counts.learned += 1
                self._accept(match, feedback, event.time_ms, event.source)
        except _RefusedError as refusal:
            self._reject(event, refusal.reason, refusal.message)

    def _read(self, event: Event) -> Feedback:
        if event.data is None:
            raise _RefusedError("invalid", "the record is a tombstone: it has no value")
        if self.gate.discards(event, self.batch.feedback_topic):
            raise _RefusedError("invalid", "an operator discarded it before it was learned")
        try:
            return decode_feedback(event.data)
        except EventError as error:
            raise _RefusedError("invalid", error.message) from None

    def _find(self, decision_id: str, time_ms: int) -> _Match | None:
        """The decision that feedback at this time is for: the last before it, or one soon after."""
        uses = self._cache.uses(decision_id, time_ms)
        if not uses or uses[0][0] < time_ms - self._window_ms:
            uses = self._cache.uses(decision_id, time_ms + self._grace_ms)
        if not uses:
            uses = [
                use
                for use in self._cache.uses(decision_id, _END_OF_TIME_MS)
                if self._is_dated_ahead(use[2], use[0])
                or self._cache.has_earlier_successor(use[2], use[0] - CLOCK_MARGIN_MS)
            ]
        if not uses:
            return None
        decided_ms, state, _, _ = uses[0]
        if decided_ms < time_ms - self._window_ms:
            age_s = (time_ms - decided_ms) / 1000
            raise _RefusedError("late", f"it came {age_s:g} s after its decision, past the window")
        if len(uses) > 1:
            # A caller that retries with its own id saw the last answer, though the policy may
            # have moved on or explored since the first.
            rivals = [use for use in uses if use[0] >= decided_ms - self._window_ms]
            if len(rivals) == MOST_USES or len({self._input_of(use[2]) for use in rivals}) > 1:
                raise _RefusedError("invalid", "this id was used for differing inputs")
            state = max(use[1] for use in rivals)
        return _Match(decided_ms, state, *self._load(uses[0]))

    def _is_dated_ahead(self, number: int, time_ms: int) -> bool:
        readings = [(self._filed_by_now, self._now_ms), *self._clock_steps.items()]
        return any(number <= filed and time_ms > now_ms for filed, now_ms in readings)

    def _load(self, use: Use) -> tuple[bytes, Decision]:
        _, _, number, data = use
        return self._load_large(number) if data is None else (data, _decoded(data))

    def _load_large_anew(self, number: int) -> tuple[bytes, Decision]:
        data = self._cache.data(number)
        self._size += len(data)  # The work ends a batch, as data would.
        return data, _decoded(data)

    def _input_of_anew(self, number: int) -> bytes:
        given = _decoded(self._cache.data(number)).input
        return hashlib.sha256(msgspec.msgpack.encode(given, order="deterministic")).digest()

    def _check(self, match: _Match, feedback: Feedback) -> None:
        if self.gate.forgets(match.decision, feedback.reviewer):
            raise _RefusedError("invalid", FORGOTTEN)
        try:
            self.checker.check_feedback(match.decision, feedback)
        except EventError as error:
            raise _RefusedError("invalid", error.message) from None
        except (LookupError, TypeError, ValueError) as error:
            # It would be read again after every restart, and stop the loop for good.
            logger.exception("feedback for %r could not be checked", feedback.id)
            raise _RefusedError("invalid", f"it could not be checked: {error!r}") from None
        if feedback.part is not None:
            parts = self._cache.parts(feedback.id, match.time_ms - self._window_ms, match.time_ms)
            if feedback.part in parts:
                raise _RefusedError("duplicate", "this part has been learned already")
            _check_room(len(parts))
        elif match.state == JUDGED:
            raise _RefusedError("duplicate", "feedback for this decision has been learned already")

    def _settle(self, event: Event, feedback: Feedback, match: _Match) -> None:
        due_ms = event.time_ms + self._settle_ms
        revision = -1 if feedback.revision is None else feedback.revision
        settling = self._cache.settling(feedback.id, match.time_ms - self._window_ms)
        if rival := next((each for each in settling if each.part == feedback.part), None):
            if event.time_ms > rival.due_ms:
                raise _RefusedError("duplicate", "the feedback for this decision had settled")
            if revision <= rival.revision:
                raise _RefusedError("duplicate", "a revision at least as high came first")
            self._release(rival)
            self._reject(rival.event, "duplicate", f"revision {revision} replaced it")
            self._size += len(rival.event.data or b"")
            due_ms = min(due_ms, rival.due_ms)
        elif feedback.part is not None:
            _check_room(sum(each.part is not None for each in settling))
        self._hold(Pending(event, feedback.id, due_ms, match.time_ms, revision, feedback.part))

    def _accept_silence(self, watermark_ms: int) -> None:
        limit = 1  # Most rounds have nothing due, and should not read ahead.
        while limit < _SWEEP_DECISIONS:
            for filed in self._cache.filed_after(self.swept, limit):
                closed_ms = filed.time_ms + self._window_ms
                ahead = self._is_dated_ahead(filed.number, filed.time_ms - self._window_ms)
                if (closed_ms >= watermark_ms and not ahead) or self.is_full:
                    return
                self.swept = filed.number
                if filed.state == OPEN and not ahead and not self._cache.is_awaited(filed.id):
                    self._accept_unjudged(filed.id, closed_ms)
            limit *= 8

    def _accept_unjudged(self, decision_id: str, closed_ms: int) -> None:
        for feedback in (Feedback(decision_id, wrong=[]), Feedback(decision_id, loss=0.0)):
            try:
                # If the id was used again, silence is judged when that window closes.
                match = self._find(decision_id, closed_ms)
                if match is None or match.time_ms + self._window_ms != closed_ms:
                    return
                self._check(match, feedback)
            except _RefusedError:
                continue
            self._accept(match, feedback, closed_ms, None)
            return

    def _accept(
        self, match: _Match, feedback: Feedback, time_ms: int, source: Source | None
    ) -> None:
        """Silence has no `source`."""
        self._size += len(match.data)
        encoded, silent = _encode_json(feedback), source is None
        self.batch.joined.append(
            Joined(
                feedback.id,
                match.time_ms,
                time_ms,
                match.data,
                encoded,
                silent,
                source,
                feedback.part,
            )
        )
        self._note_learned(self.batch.joined[-1])

    def _note_learned(self, joined: Joined) -> None:
        self._mark(joined.id, joined.decided_ms, JUDGED if joined.part is None else HEARD)
        if joined.part is not None:
            self._cache.add_part(joined.id, joined.decided_ms, joined.part)

    def _reject(self, event: Event, reason: Reason, message: str) -> None:
        setattr(self.batch.counts, reason, getattr(self.batch.counts, reason) + 1)
        decision_id = id_in(event.data or b"")
        learned = None if decision_id is None else self._cache.count_learned(decision_id)
        self.batch.rejected.append(Rejected(event, decision_id, reason, message, learned))
        self._note_heard(self.batch.rejected[-1])

    def _note_heard(self, rejected: Rejected) -> None:
        if rejected.id is None:
            return
        self._cache.note_rejected(rejected)
        if rejected.reason == "invalid":  # A complaint that could not be read is still not silence.
            self._mark(rejected.id, rejected.event.time_ms, HEARD)

    def _mark(self, decision_id: str, time_ms: int, state: int) -> None:
        self._cache.mark(decision_id, time_ms - self._window_ms, time_ms, state)

    def _conclude(self, pending: Pending) -> None:
        self._release(pending)
        self._offer(pending.event, may_park=False, may_settle=False)

    def _hold(self, pending: Pending) -> None:
        if self.batch.counts.pending and (other := self._cache.pending_at(pending.event.source)):
            self._conclude(other)  # It had the same place in a topic that has been replaced.
        self._cache.hold(pending)
        self.batch.pending.append((pending.event.source, pending))
        self.batch.counts.pending += 1

    def _release(self, pending: Pending) -> None:
        self._cache.release(pending.event.source)
        self.batch.pending.append((pending.event.source, None))
        self.batch.counts.pending -= 1


def _check_room(parts: int) -> None:
    if parts >= MAX_PARTS:
        raise _RefusedError("invalid", f"a decision takes at most {MAX_PARTS} parts")


def _decoded(data: bytes) -> Decision:
    try:
        return decode_decision(data)
    except ValueError:
        raise _RefusedError("invalid", "the decision with this id cannot be read") from None
