"""The decisions and feedback that a loop's journal holds. The loop may be running."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import msgspec

from streaming_bls.editing import with_edits_of
from streaming_bls.errors import EventError, FileError, SettingsError, StreamingBlsError
from streaming_bls.events.decision import Judged
from streaming_bls.events.judgement import Judgement
from streaming_bls.judging import Judge
from streaming_bls.learners.base import Learner
from streaming_bls.loop.log import open_log
from streaming_bls.loop.log.event_log import is_replaced
from streaming_bls.loop.log.journal import Cursor, cursor_at, read_journal
from streaming_bls.loop.log.records import Batch, Joined, Restore, Retune
from streaming_bls.loop.state.loop_state import require_newest
from streaming_bls.protocols import Learning
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.offline import Selection
from streaming_bls.storage.model_file import Stored, read_model
from streaming_bls.storage.snapshots import FIRST_SNAPSHOT, SnapshotStore

_CHANGES = {"import": "imported a model", "retune": "changed its settings"}
_MOST_CHANGES_NAMED = 5


class LoggedFeedback:
    """Read `batches` once. At their end, it tells `report` what the user should know of them."""

    def __init__(
        self, settings: LogSettings, selection: Selection, report: Callable[[str], object]
    ) -> None:
        self._report = report
        store = SnapshotStore(settings, selection.state)
        if not store.entries():
            raise FileError(
                store.location,
                "no loop has kept snapshots here; give the --state, --name, --snapshots and "
                "--kafka that `serve` had",
            )
        self._first = store.load(FIRST_SNAPSHOT)
        self._log = open_log(settings, selection.state)
        self._identity = self._log.identity()
        if is_replaced(self._first.extra["ledger"]["log"], self._identity):
            self._log.close()
            raise FileError(store.location, "these snapshots are of another --kafka or --name")
        self._spans = selection.spans_left_out()
        self._unwanted = {
            "subject": {*selection.without_subject},
            "reviewer": {*selection.without_reviewer},
        }
        self._seen: dict[str, set[str]] = {field: set() for field in self._unwanted}
        self._start = self._reached = Cursor()
        newest = require_newest(store)
        self.newest = newest.learner  # It has the labels that the loop gained on the way.
        self._judge, self._loops_judge = Judge(), newest.loop_state.judge
        self.refused = 0  # Events that do not fit the model.
        self.first_refusal: str | None = None
        self._oldest_ms: int | None = None  # Set if what came before has been pruned.
        self._changes: list[str] = []  # What operators and the guard did to the model.
        self.left_out: Counter[str] = Counter()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._log.close()

    def take_model(self, path: Path | None) -> Learner:
        """That model, or the loop's first. `batches` passes over what it is known to have learned.

        That is known of the loop's snapshots, exported or not, and of what `replay` writes.
        """
        stored = self._first if path is None else read_model(path)
        new, old = stored.learner.spec, self.newest.spec
        if (new.task, new.columns) != (old.task, old.columns):
            raise SettingsError(
                f"the loop does {old.task} with {old.columns} input columns, and the model does "
                f"{new.task} with {new.columns}"
            )
        self._start = self._reached = self._place_of(stored)
        return with_edits_of(self.newest, stored.learner, keeps_rules=True)

    def bookmark(self) -> dict[str, Any]:
        """For the file of a model that has learned the batches so far."""
        return {"replayed": {"log": self._identity, "cursor": msgspec.to_builtins(self._reached)}}

    def batches(self, learner: Learner | None = None) -> Iterator[list[Judgement]]:
        """The believed judgements of the chosen events, in the order that the loop met them.

        For a `learner`, they are those that it can learn. Only then do they include silence: a
        window that closed with no feedback, under `--accept-silence`.
        """
        oldest, found = cursor_at(self._log, 0), False
        pruned = oldest.offset > self._start.offset
        # From the oldest, since what is known of reviewers is in no model.
        with closing(read_journal(self._log, oldest)) as entries:
            for entry in entries:
                if pruned and self._oldest_ms is None:
                    self._oldest_ms = entry.time_ms
                is_new = entry.offset >= self._start.offset
                if is_new and isinstance(entry.body, Restore | Retune):
                    cause = entry.body.cause if isinstance(entry.body, Restore) else "retune"
                    change = _CHANGES.get(cause, "rolled back")
                    self._changes.append(f"{change} at {_written(entry.time_ms)}")
                elif isinstance(entry.body, Batch):
                    chosen = (self._choose(each, learner) for each in entry.body.joined)
                    judgements = self._believed([*filter(None, chosen)], learner or self.newest)
                    if not is_new:
                        self.left_out.clear()
                        self.refused, self.first_refusal = 0, None
                    elif judgements:
                        self._reached = Cursor(
                            entry.offset + 1, entry.offset, owner=entry.body.owner
                        )
                        found = True
                        yield judgements
        if self._start.offset and not (found or self.refused):
            raise StreamingBlsError(
                "the model has already learned all of the log's feedback, within the choices given"
            )
        if learner and not found:
            raise StreamingBlsError(
                f"none of the log's {self.refused:,} events can be learned: {self.first_refusal}"
                if self.refused
                else "the log holds no feedback to learn, within the choices given"
            )
        for remark in self._remarks():
            self._report(remark)

    def distrusts(self, judgement: Judgement) -> bool:
        """Whether its reviewer is not believed now, though they were when it came."""
        who = judgement.decision.input.tenant, judgement.reviewer
        return any(it.reviewers.distrusts(*who) for it in (self._judge, self._loops_judge))

    def _believed(self, events: list[Judged], learner: Learning) -> list[Judgement]:
        believed = self._judge.believed(learner.task, events)
        if distrusted := len(events) - len(believed):
            self.left_out["from reviewers who were not believed"] += distrusted
        return believed

    def _remarks(self) -> list[str]:
        remarks = [f"Left out {count:,} events {why}." for why, count in self.left_out.items()]
        if self.refused:
            remarks.append(
                f"Passed over {self.refused:,} events, the first because {self.first_refusal}."
            )
        if self._start.offset:
            remarks.append("Began after the feedback that the model has already learned.")
        if self._oldest_ms is not None:
            remarks.append(
                f"The log begins at {_written(self._oldest_ms)}: what came before is past the "
                "loop's --retention."
            )
        for field, names in self._unwanted.items():
            if unseen := sorted(names - self._seen[field]):
                remarks.append(f"No event that was read has the {field} {', '.join(unseen)}.")
        if self._changes:
            remarks.append(
                f"The loop {'; '.join(self._changes[-_MOST_CHANGES_NAMED:])}. The log still holds "
                "the feedback from before; if that was bad, use --without-time."
            )
        return remarks

    def _choose(self, joined: Joined, learner: Learner | None) -> Judged | None:
        event = joined.decode()
        if self._is_unwanted("subject", event[0].subject):
            why = "by subject"
        elif self._is_unwanted("reviewer", event[1].reviewer):
            why = "by reviewer"
        elif any(start <= joined.judged_ms / 1000 < end for start, end in self._spans):
            why = "by time"
        elif joined.silent and learner is None:
            why = "that nobody judged"
        else:
            return event if self._fits(event, learner) else None
        self.left_out[why] += 1
        return None

    def _fits(self, event: Judged, learner: Learner | None) -> bool:
        try:
            (learner or self.newest.task).check_feedback(*event)
        except EventError as error:
            self.refused, self.first_refusal = self.refused + 1, self.first_refusal or error.message
            return False
        return True

    def _is_unwanted(self, field: str, name: str | None) -> bool:
        if name is None or not (listed := self._unwanted[field]):
            return False
        # A list of settings is split at commas, and so is a name that has one.
        names = {name} & listed or {part.strip() for part in name.split(",")}
        if unwanted := names <= listed:
            self._seen[field] |= names
        return unwanted

    def _place_of(self, stored: Stored) -> Cursor:
        match stored.extra.get("ledger") or stored.extra.get("replayed"):
            case {"log": self._identity, "cursor": cursor}:
                return msgspec.convert(cursor, Cursor)
        return Cursor()


def _written(time_ms: int) -> str:
    return datetime.fromtimestamp(time_ms / 1000).astimezone().isoformat(timespec="seconds")
