"""Writing snapshots in the background, and pruning what they make needless."""

import logging
import tempfile
import time
from collections.abc import Iterable
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import IO, NamedTuple, NoReturn

from streaming_bls.errors import FileError
from streaming_bls.loop.examples.keeper import ExampleKeeper
from streaming_bls.loop.log.event_log import TOPICS, EventLog, LogUnavailableError
from streaming_bls.loop.log.journal import Cursor
from streaming_bls.loop.log.records import JournalError
from streaming_bls.loop.state.gate import Gate
from streaming_bls.loop.state.loop_state import LoadedSnapshot, LoopState
from streaming_bls.protocols import Learning
from streaming_bls.settings.log import IDLE_INTERVALS, LogSettings
from streaming_bls.storage.model_file import dump_model, without_encoder
from streaming_bls.storage.snapshots import SnapshotStore, snapshot_name

_RETRY_S = 5.0
logger = logging.getLogger(__name__)


class Saved(NamedTuple):
    """A snapshot that has been verified."""

    name: str
    time_s: float
    policy_version: int
    received: int
    horizon_ms: int
    cursor: Cursor
    gate: Gate


class SnapshotWriter:
    """Its fields may be read from any thread."""

    def __init__(
        self, settings: LogSettings, log: EventLog, store: SnapshotStore, loaded: LoadedSnapshot
    ) -> None:
        self._settings, self._log, self._store = settings, log, store
        self.newest = self._describe(loaded.loop_state)._replace(time_s=loaded.info.time_s)
        self.keeper = ExampleKeeper(settings, log, store)
        self._lasting = self._spare = self.newest
        self._passing: set[str] = set()
        self.error: str | None = None
        self.failures = 0
        self.is_outdated = False  # Another deployment has been writing and pruning since `newest`.
        self.pinned: list[str] = loaded.loop_state.pinned  # Kept current by its owner.
        # For each model that a replay of the journal would load, the newest snapshot at the time.
        self._needed = dict.fromkeys(loaded.loop_state.guard.needed, self.newest.name)
        self._saving = self.newest.name
        self._writing: Future[str] | None = None
        self._next_try_s = 0.0
        self._worker = ThreadPoolExecutor(1, "snapshot_writer")

    def need(self, models: Iterable[str]) -> None:
        """Spare these for as long as recovery may pass the present place in the journal."""
        self._needed = self._needed | dict.fromkeys(models, self._saving)

    def is_due(self, loop_state: LoopState) -> bool:
        if (self._writing and not self._writing.done()) or time.monotonic() < self._next_try_s:
            return False
        is_changed = loop_state.restored_version > self.newest.policy_version
        guard = loop_state.guard
        lacks_candidate = (
            self.newest.policy_version <= guard.trial.since < loop_state.policy_version
        )
        is_wanted = lacks_candidate and guard.wants_snapshot(
            self._settings, loop_state.counts.learned
        )
        # `forget` deletes the snapshot that recovery would fall back to.
        has_moved = loop_state.cursor.offset > self.newest.cursor.offset
        lacks_spare = has_moved and loop_state.gate.is_tainted(self._spare.name)
        is_erasing = lacks_spare or not self._has_obeyed(loop_state.gate)
        return is_changed or is_wanted or is_erasing or self.is_scheduled(loop_state)

    def wait(self) -> None:
        """Until the snapshot that is being written is in the store, or has failed."""
        futures.wait([self._writing] if self._writing else [])

    def is_scheduled(self, loop_state: LoopState) -> bool:
        """Whether time or traffic calls for a snapshot, and not just a change or the guard."""
        last, interval_s = self._lasting, self._settings.snapshot_interval
        events = loop_state.counts.received - last.received
        if self.is_outdated or events >= self._settings.snapshot_events:
            return True
        idle = not events and loop_state.policy_version == last.policy_version
        age_s = abs(time.time() - last.time_s)  # The clock may have been ahead.
        return age_s >= interval_s * (IDLE_INTERVALS if idle else 1)

    def save(
        self, learner: Learning, loop_state: LoopState, *, passing: bool = False
    ) -> Future[str] | None:
        """The future has the name, or a FileError. None if a weight is not finite.

        The learner may go on once this returns. A scratch file holds its state meanwhile, since a
        copy in memory would be the largest thing in the process.

        A `passing` snapshot only spares recovery some work. It takes no other's place in the store.
        """
        with ExitStack() as scratch:
            try:
                file = scratch.enter_context(tempfile.TemporaryFile())
                if not dump_model(
                    file, learner.spec, without_encoder(learner), loop_state.as_extra()
                ):
                    return None
                file.flush()
            except OSError as error:
                with suppress(OSError):  # Closing tries to flush again.
                    scratch.close()
                failure = FileError(tempfile.gettempdir(), f"cannot write: {error.strerror}")
                self._writing = self._worker.submit(self._fail, failure)
            else:
                scratch.pop_all()
                saved = self._describe(loop_state)
                self._needed = {
                    model: since
                    for model, since in self._needed.items()
                    if since >= self.newest.name
                }
                self._saving = saved.name
                self.need(loop_state.guard.needed)
                self._writing = self._worker.submit(self._write, saved, file, learner, passing)
        return self._writing

    def close(self) -> None:
        self._worker.shutdown()

    def _describe(self, loop_state: LoopState) -> Saved:
        return Saved(
            snapshot_name(loop_state.policy_version, loop_state.cursor.offset),
            time.time(),
            loop_state.policy_version,
            loop_state.counts.received,
            loop_state.horizon_ms(self._settings),
            loop_state.cursor,
            loop_state.gate,
        )

    def _fail(self, error: FileError) -> NoReturn:
        logger.error("SNAPSHOT FAILED; learning goes on, and the log is kept: %s", error)
        self.error, self.failures = str(error), self.failures + 1
        self._next_try_s = time.monotonic() + min(_RETRY_S, self._settings.snapshot_interval)
        raise error

    def _write(self, saved: Saved, file: IO[bytes], learner: Learning, passing: bool) -> str:
        older = self.newest
        with file:
            is_new = saved.name != older.name
            try:
                if is_new:
                    self._store.keep_encoder(learner)
                    self._store.write(saved.name, file)
            except FileError as error:
                self._fail(error)
            if not is_new and self._has_obeyed(saved.gate):
                self._note(saved, passing)
                return saved.name
        self._spare = older if is_new else self._spare
        self.newest, self.error, self.is_outdated = saved, None, False
        self._note(saved, passing)
        try:
            self._prune(older, saved)
        except (FileError, LogUnavailableError) as error:
            logger.warning("pruning must wait for the next snapshot: %s", error)
        if not self._has_obeyed(saved.gate):
            self._next_try_s = time.monotonic() + _RETRY_S
        return saved.name

    def _has_obeyed(self, gate: Gate) -> bool:
        obeyed = self.keeper.obeyed
        return (len(obeyed.forgotten), obeyed.owed) == (len(gate.forgotten), gate.owed)

    def _note(self, saved: Saved, passing: bool) -> None:
        if passing:
            self._passing.add(saved.name)
        else:
            self._passing.discard(saved.name)
            self._lasting = saved

    def _prune(self, older: Saved, newer: Saved) -> None:
        """Keep all that recovery from `older` needs, in case `newer` is found damaged."""
        if self._store.entries()[-1].name > newer.name:
            return  # Another parameter server is ahead, so this one may not know what is pinned.
        try:
            self.keeper.keep(newer.name, newer.cursor, newer.gate)
        except (
            FileError,
            JournalError,
        ) as error:  # The log then grows.
            self.error, self.failures = str(error), self.failures + 1
            raise FileError(self._store.location, f"the examples were not kept: {error}") from error
        if older.name == newer.name:
            return
        before_ms = min(older.horizon_ms, int((time.time() - self._settings.retention) * 1000))
        protected = {older.name, newer.name, *self.pinned, *self._needed}
        # A rebuild may begin from any model that the kept examples name.
        restores_before_s = min(before_ms / 1000, time.time() - self.keeper.keep_s)
        self._store.prune(protected, restores_before_s, self._passing)
        self._passing &= protected
        if before_ms > 0:
            # Decisions go before the journal that marks them as judged.
            for topic in TOPICS:
                self._log.prune(topic, before_ms)
