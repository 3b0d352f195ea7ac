"""The one reader of a loop's examples, for `replay`, `export`, `estimate`, `retrain` and `forget`.

The loop may be running. No example of someone who is forgotten gets past it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Self

import msgspec

from streaming_bls.errors import FileError, NewerFormatError
from streaming_bls.events.judgement import Judgement
from streaming_bls.judging import Judge
from streaming_bls.learners.base import Learner
from streaming_bls.loop.control import changed
from streaming_bls.loop.examples.kept import KeptEntry
from streaming_bls.loop.examples.lessons import Lesson, learn_lesson, lesson_of
from streaming_bls.loop.examples.reading import examples_begin, read_kept
from streaming_bls.loop.examples.starts import Start, usable_starts
from streaming_bls.loop.log import open_log
from streaming_bls.loop.log.event_log import is_replaced
from streaming_bls.loop.log.journal import Entry, JournalReader, journal_end
from streaming_bls.loop.log.records import Restore, Retune
from streaming_bls.loop.state.gate import Gate
from streaming_bls.loop.state.loop_state import forget_reviewers, require_newest
from streaming_bls.progress import Note, Report, silently
from streaming_bls.settings.log import LogSettings
from streaming_bls.storage.snapshots import SnapshotStore

Choice = Callable[[KeptEntry], KeptEntry | None]


class KeptExamples:
    """The examples up to `end`, which is where the journal ended when this last caught up.

    `live` is the newest snapshot's learner, after the commands that have come since.
    """

    live: Learner

    def __init__(
        self, settings: LogSettings, state: Path, note: Note, report: Report = silently
    ) -> None:
        self.store, self.report = SnapshotStore(settings, state), report
        self._note, self._noted = note, set[str]()
        if not self.store.entries():
            raise FileError(
                self.store.location,
                "no loop has kept snapshots here; give the --state, --name, --snapshots and "
                "--kafka that `serve` had",
            )
        self._log = open_log(settings, state)
        self.identity = self._log.identity()
        self.count = 0
        self.singly = False  # Whether to `learn` event by event, after a `HalfLearnedError`.
        self.changes: list[Entry] = []  # What operators and the guard did to the model.
        self.unlearned: set[int] = set()  # Batches that a rollback overtook.
        self.erased: dict[str, list[int]] = defaultdict(list)  # Where a name's examples were.
        try:
            self.catch_up()
            self.begin = examples_begin(self.store, self._log)
            self._survey()
        except BaseException:
            self._log.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._log.close()

    def catch_up(self) -> None:
        newest = require_newest(self.store)
        loop_state, live = newest.loop_state, newest.learner
        if is_replaced(loop_state.log, self.identity):
            raise FileError(self.store.location, "these snapshots are of another --kafka or --name")
        self.gate, self._judge = loop_state.gate, loop_state.judge
        with closing(JournalReader(self._log, loop_state.cursor)) as reader:
            for entry in reader.read_to(journal_end(self._log)):
                if not self.gate.voids(entry):
                    self.gate = self.gate.after(entry)
                    live = changed(live, entry.body, self.store, loop_state.retuned)
            self.end = reader.cursor.offset
        assert isinstance(live, Learner)
        self.live = live

    def starts(self) -> list[Start]:
        """Oldest first."""
        starts = usable_starts(self.store, self.gate, self.begin)
        return [each for each in starts if each.place <= self.end]

    def first_whole(self, starts: list[Start]) -> tuple[Start, Learner, Judge]:
        """The first of these that loads, with what was then known of the reviewers."""
        for start in starts:
            try:
                learner, extra = self.store.load(start.name)
            except NewerFormatError:
                raise
            except FileError as error:
                if not isinstance(error.__cause__, ValueError | KeyError | FileNotFoundError):
                    raise  # The store is down, which is no reason to pass over anything.
                self.note(f"{error}; beginning from a later model")
                continue
            judge = msgspec.convert(extra.get("ledger", {}).get("judge", {}), Judge)
            forget_reviewers(judge, self.gate)
            return start, learner, judge
        raise FileError(self.store.location, "no model here is from where the examples begin")

    def lessons(
        self, stage: str, model: Learner, judge: Judge, offsets: range, choose: Choice
    ) -> Iterator[Lesson]:
        """What `choose` leaves of the examples, as far as they fit the model."""
        done = 0
        for kept in self._read(offsets):
            self.report(stage, done, self.count)
            done += kept.count
            if (chosen := choose(kept)) and chosen.count:
                yield lesson_of(chosen, model.task, model.check_feedback, judge)

    def learn(self, learner: Learner, lesson: Lesson) -> None:
        learn_lesson(learner, lesson, singly=self.singly)

    def distrusts(self, judgement: Judgement) -> bool:
        """Whether the loop does not believe its reviewer now, though it may have done then."""
        return self._judge.reviewers.distrusts(judgement.decision.input.tenant, judgement.reviewer)

    def note(self, message: str) -> None:
        """Each pass meets the same damage."""
        if message not in self._noted:
            self._noted.add(message)
            self._note(message)

    def _read(self, offsets: range) -> Iterator[KeptEntry]:
        for kept in read_kept(self.store, self._log, offsets, self.note):
            yield kept.without(self.gate.forgotten)

    def _survey(self) -> None:
        gate = Gate()
        for kept in self._read(range(self.end)):
            self.report("Finding the examples", self.count, 0)
            for name in kept.erased:
                self.erased[name].append(kept.offset)
            self.count += kept.count
            if kept.command is None:
                if gate.is_rolled_back and not kept.taught:
                    self.unlearned.add(kept.offset)
            elif gate.voids(entry := Entry(kept.offset, kept.time_ms, kept.command)):
                self.unlearned.add(kept.offset)
            else:
                gate = gate.after(entry)
                if isinstance(kept.command, Restore | Retune):
                    self.changes.append(entry)
