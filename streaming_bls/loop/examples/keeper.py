"""Keeping the example store: adding to it, and taking out what is forgotten or has expired.

This follows each snapshot, and comes before the log is pruned. Every step can be repeated, so a
kill at any moment loses nothing.
"""

import logging
import time
from contextlib import closing, suppress

from streaming_bls.loop.examples.kept import kept_of
from streaming_bls.loop.examples.parts import (
    EXAMPLES,
    DamagedPartError,
    Part,
    PartName,
    current,
    list_parts,
    part_sizes,
    read_part,
    write_part,
)
from streaming_bls.loop.examples.reading import examples_begin
from streaming_bls.loop.examples.starts import kept_starts, start_name, usable_starts
from streaming_bls.loop.log.event_log import EventLog
from streaming_bls.loop.log.journal import Cursor, JournalReader, cursor_at
from streaming_bls.loop.state.gate import Gate
from streaming_bls.settings.log import LogSettings, seconds_in
from streaming_bls.storage.snapshots import SnapshotStore

_SETTING = f"{EXAMPLES}/keep.txt"
_GROWS_UNDER_BYTES = 2**18  # So that a quiet loop does not write a file a minute.
_PART_BYTES = 2**22  # Before compression.
_PARTS_A_PERIOD, _STARTS_A_PERIOD = 64, 8
_BYTES_A_TAUGHT = 400
logger = logging.getLogger(__name__)


class ExampleKeeper:
    """One thread uses it, and any may read `obeyed`."""

    def __init__(self, settings: LogSettings, log: EventLog, store: SnapshotStore) -> None:
        self._settings, self._log, self._store = settings, log, store
        self._keep_s: float | None = None
        self.obeyed = Gate()  # The store holds nothing that this one forgets.

    @property
    def keep_s(self) -> float:
        """The store remembers the setting, lest a restart without the flag delete a year's work."""
        if self._keep_s is None:
            if (given := self._settings.keep_examples) is not None:
                self._store.write(_SETTING, str(given).encode())
            elif _SETTING in self._store.files(EXAMPLES):
                given = self._store.read(_SETTING).decode(errors="replace")
            self._keep_s = self._settings.retention if given is None else seconds_in(given)
        return self._keep_s

    def keep(self, snapshot: str, cursor: Cursor, gate: Gate) -> None:
        """Bring the store up to a snapshot that has just been written."""
        parts = list_parts(self._store)
        if parts and parts[-1].end > cursor.offset:  # The snapshots are being made again.
            return
        self._remove_outgrown()
        if parts and parts[-1].forgotten < len(gate.forgotten):
            self._purge(parts, gate)
        last, now_ms = self._extend(cursor, gate)
        self._remove_outgrown()
        self._remove_tainted(gate)
        self.obeyed = gate
        self._expire(last, cursor, now_ms)
        self._renew_starts(snapshot, gate, now_ms)

    def _remove_outgrown(self) -> None:
        names = [*part_sizes(self._store)]
        self._store.remove(map(str, {*names} - {*current(names)}))

    def _purge(self, parts: list[PartName], gate: Gate) -> None:
        for name in parts:
            try:
                part = read_part(self._store, name)
            except DamagedPartError as error:
                logger.error("%s; it may hold what is to be forgotten, so it goes", error)
                self._store.remove([str(name)])
                continue
            entries = [kept.without(gate.forgotten) for kept in part.entries]
            if any(new is not old for new, old in zip(entries, part.entries, strict=True)):
                write_part(self._store, name, Part(entries, part.cursor))

    def _extend(self, cursor: Cursor, gate: Gate) -> tuple[PartName, int]:
        """Gives the last part, and the log's time."""
        name, part = self._open_part()
        now_ms, size, span_ms = name.time_ms, 0, 1000 * self.keep_s / _PARTS_A_PERIOD

        def write(until: Cursor) -> PartName:
            written = name._replace(end=until.offset, forgotten=len(gate.forgotten))
            write_part(self._store, written, Part(part.entries, until))
            return written

        with closing(JournalReader(self._log, before := part.cursor)) as reader:
            for entry in reader.read_to(cursor.offset):
                if entry.offset >= cursor.offset:
                    break
                now_ms, kept = entry.time_ms, kept_of(entry)
                if (
                    kept
                    and part.entries
                    and (size > _PART_BYTES or now_ms > name.time_ms + span_ms)
                ):
                    write(before)
                    name, part, size = name._replace(first=before.offset), Part([], before), 0
                if not part.entries:
                    name = name._replace(time_ms=now_ms)
                if kept:
                    part.entries.append(kept.without(gate.forgotten))
                    size += sum(len(it.decision) for it in kept.joined)
                    size += sum(map(len, kept.imitated)) + _BYTES_A_TAUGHT * len(kept.taught)
                before = reader.cursor
        return write(cursor), min(now_ms, int(time.time() * 1000))

    def _open_part(self) -> tuple[PartName, Part]:
        """The last part if it may still grow, or else an empty one to follow it."""
        sizes, cursor = part_sizes(self._store), cursor_at(self._log, 0)
        for name in reversed(current([*sizes])):
            with suppress(DamagedPartError):  # The journal may still hold what it had.
                part = read_part(self._store, name)
                if part.cursor.offset < cursor.offset:
                    logger.error("the journal was pruned before its examples were kept")
                elif sizes[name] < _GROWS_UNDER_BYTES:
                    return name, part
                else:
                    cursor = part.cursor
                break
        now_ms = int(time.time() * 1000)
        return PartName(cursor.offset, cursor.offset, now_ms, 0), Part([], cursor)

    def _remove_tainted(self, gate: Gate) -> None:
        if taints := gate.taints[len(self.obeyed.taints) :]:
            models = [*(it.name for it in self._store.entries()), *self._store.other_models()]
            self._store.remove(filter(gate.is_tainted, models))
            self._store.remove(encoder for taint in taints for encoder in taint.encoders)

    def _expire(self, last: PartName, cursor: Cursor, now_ms: int) -> None:
        parts, oldest_ms = list_parts(self._store), now_ms - 1000 * self.keep_s
        if old := [name for name in parts if name.time_ms <= oldest_ms and name.first < name.end]:
            if last in old:  # Some part must say where the journal goes on.
                empty = last._replace(first=last.end, time_ms=now_ms)
                write_part(self._store, empty, Part([], cursor))
            self._store.remove(map(str, parts[: parts.index(old[-1]) + 1]))

    def _renew_starts(self, snapshot: str, gate: Gate, now_ms: int) -> None:
        store, begin = self._store, examples_begin(self._store, self._log)
        kept = kept_starts(store)
        usable = usable_starts(store, gate, begin)
        oldest, newest = usable[0], next(it for it in usable if it.name == snapshot)
        period_s = max(self.keep_s, self._settings.retention, self._settings.window)
        latest_ms = kept[-1].time_ms if kept else list_parts(store)[0].time_ms
        wanted = []
        if oldest.place and {*kept}.isdisjoint(usable):
            wanted.append(oldest._replace(time_ms=min(oldest.time_ms, now_ms)))
        if now_ms - latest_ms >= 1000 * period_s / _STARTS_A_PERIOD:
            wanted.append(newest._replace(time_ms=now_ms))
        # Until a rebuild is done, a snapshot may have learned from someone who is forgotten.
        for start in {it.place: it for it in wanted}.values() if not gate.owed else ():
            store.write(start_name(start.place, start.time_ms), store.read(start.name))
        store.remove(it.name for it in kept if it.place < begin)
