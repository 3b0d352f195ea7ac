"""The examples that an operator chose for `replay`, `export` or `estimate`."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from streaming_bls.editing import with_edits_of
from streaming_bls.errors import SettingsError, StreamingBlsError
from streaming_bls.events.judgement import Judgement
from streaming_bls.judging import Judge
from streaming_bls.learners.base import Learner
from streaming_bls.loop.bookmark import Bookmark
from streaming_bls.loop.examples.kept import KeptEntry
from streaming_bls.loop.examples.lessons import Lesson
from streaming_bls.loop.log.journal import Cursor
from streaming_bls.loop.log.names import Whose, digest
from streaming_bls.loop.log.records import Recipe, Restore
from streaming_bls.offline.kept_examples import KeptExamples
from streaming_bls.offline.lineage import as_replayed
from streaming_bls.progress import Note, Report, silently
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.offline import Selection
from streaming_bls.storage.model_file import read_model

_CHANGES = {"import": "imported a model", "retune": "changed its settings"}
_MOST_CHANGES_NAMED = 5
_MOST_COMMAS = 4  # In one name.
_END_OF_TIME_MS = 2**62


class LoggedFeedback:
    """Read `lessons` or `batches` once. At their end, `note` hears what the user should know."""

    def __init__(
        self, settings: LogSettings, selection: Selection, note: Note, report: Report = silently
    ) -> None:
        self._note, self._kept = note, KeptExamples(settings, selection.state, note, report)
        self.newest = self._kept.live  # It has the labels that the loop gained on the way.
        self._footing = self.newest.spec.encoder, self.newest.spec.base
        self._listed: dict[Whose, tuple[str, ...]] = {
            "subject": selection.without_subject,
            "reviewer": selection.without_reviewer,
        }
        self._names = _by_digest(self._listed)
        spans = [(_in_ms(start), _in_ms(end)) for start, end in selection.spans_left_out()]
        times = [(start, end) for start, end in spans if start < end]
        self._recipe = Recipe(without=dict.fromkeys(self._names), without_times=times)
        self._seen: set[tuple[Whose, str]] = set()
        self._judge, self._judged_from = Judge(), 0
        self._start = self._reached = 0
        self._began_ms: int | None = None  # Of the loop's own model, if the replay starts from it.
        self._oldest_ms: int | None = None
        self.refused = 0  # Events that do not fit the model.
        self.first_refusal: str | None = None
        self.left_out: Counter[str] = Counter()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._kept.__exit__()

    def take_model(self, path: Path | None) -> Learner:
        """That model, or the loop's own from where its examples begin.

        What it is known to have learned is passed over. That is known of the loop's snapshots,
        exported or not, and of what `replay` and `retrain` write.
        """
        kept = self._kept
        if path is None:
            start, learner, self._judge = kept.first_whole(kept.starts())
            self._start = self._judged_from = start.place
            self._began_ms = start.time_ms
        else:
            learner, extra = read_model(path)
            if bookmark := Bookmark.in_extra(extra, kept.identity):
                bookmark.require_clean(kept.gate)
                self._start = bookmark.cursor.offset
        new, old = learner.spec, self.newest.spec
        if (new.task, new.columns) != (old.task, old.columns):
            raise SettingsError(
                f"the loop does {old.task} with {old.columns} input columns, and the model does "
                f"{new.task} with {new.columns}"
            )
        self._reached = self._start
        return with_edits_of(self.newest, learner, keeps_rules=True)

    def bookmark(self) -> dict[str, Any]:
        """For the file of a model that has learned the lessons so far."""
        recipe = None if self._began_ms is None else self._recipe
        kept = self._kept
        return Bookmark(kept.identity, Cursor(self._reached), recipe, made_at=kept.end).as_extra()

    def batches(self) -> Iterator[list[Judgement]]:
        """The believed judgements alone."""
        return (lesson.judgements for lesson in self.lessons() if lesson.judgements)

    def lessons(self, learner: Learner | None = None) -> Iterator[Lesson]:
        """The chosen examples, in the order that the loop met them.

        For a `learner`, they are those that it can learn. Only then do they include silence: a
        window that closed with no feedback, under `--accept-silence`.
        """
        kept, found = self._kept, False

        def choose(entry: KeptEntry) -> KeptEntry:
            return self._chosen(entry, with_silence=learner is not None)

        # From the oldest, unless the model comes with what was known of reviewers.
        offsets, model = range(self._judged_from, kept.end), learner or self.newest
        for lesson in kept.lessons("Reading the examples", model, self._judge, offsets, choose):
            if lesson.offset < self._start:
                continue
            if lesson.distrusted:
                self.left_out["from reviewers who were not believed"] += lesson.distrusted
            self.refused += len(lesson.refusals)
            self.first_refusal = self.first_refusal or next(iter(lesson.refusals), None)
            if lesson.judgements or lesson.taught or lesson.imitated:
                self._reached, found = lesson.offset + 1, True
                yield lesson
        if not found:
            self._explain_none(learner)
        if learner and (learner.spec.encoder, learner.spec.base) != self._footing:
            self._note("The live model has another encoder or base, which a replay does not bring.")
        for remark in self._remarks():
            self._note(remark)

    def distrusts(self, judgement: Judgement) -> bool:
        """Whether its reviewer is not believed now, though they were when it came."""
        who = judgement.decision.input.tenant, judgement.reviewer
        return self._judge.reviewers.distrusts(*who) or self._kept.distrusts(judgement)

    def _chosen(self, entry: KeptEntry, *, with_silence: bool) -> KeptEntry:
        self._oldest_ms = self._oldest_ms or entry.time_ms
        timely = chosen = as_replayed(entry, self._recipe)
        if not with_silence:
            chosen = replace(timely, joined=[each for each in timely.joined if not each.silent])
        if entry.offset >= self._start:
            named = [self._names[name] for name in timely.erased[len(entry.erased) :]]
            self._seen.update((whose, part) for whose, parts in named for part in parts)
            self.left_out += Counter(f"by {whose}" for whose, _ in named) + Counter(
                {
                    "by time": entry.count - timely.count - len(named),
                    "that nobody judged": timely.count - chosen.count,
                }
            )
        return chosen

    def _explain_none(self, learner: Learner | None) -> None:
        if self._start and not self.refused and self._began_ms is None:
            raise StreamingBlsError(
                "the model has already learned all of the log's feedback, within the choices given"
            )
        if learner and self.refused:
            raise StreamingBlsError(
                f"none of the log's {self.refused:,} events can be learned: {self.first_refusal}"
            )
        if learner and not (self._start and self.left_out):
            raise StreamingBlsError("the log holds no feedback to learn, within the choices given")

    def _remarks(self) -> list[str]:
        remarks = [f"Left out {count:,} events {why}." for why, count in self.left_out.items()]
        if self.refused:
            remarks.append(
                f"Passed over {self.refused:,} events, the first because {self.first_refusal}."
            )
        if self._start and self._began_ms is not None:
            remarks.append(
                f"Began from the loop's model of {_iso_time(self._began_ms)}, which keeps all that "
                "it had learned by then."
            )
        elif self._start:
            remarks.append("Began after the feedback that the model has already learned.")
        if self._kept.begin > self._start and self._oldest_ms is not None:
            remarks.append(
                f"The examples begin at {_iso_time(self._oldest_ms)}: what came before is past the "
                "loop's --retention and --keep-examples."
            )
        for whose, names in self._listed.items():
            if unseen := sorted({name for name in names if (whose, name) not in self._seen}):
                remarks.append(f"No event that was read has the {whose} {', '.join(unseen)}.")
        changes = [
            f"{_CHANGES.get(cause, 'rolled back')} at {_iso_time(entry.time_ms)}"
            for entry in self._kept.changes
            for cause in [entry.body.cause if isinstance(entry.body, Restore) else "retune"]
            if entry.offset >= self._start and cause not in ("forget", "retrain")
        ]
        if changes:
            remarks.append(
                f"The loop {'; '.join(changes[-_MOST_CHANGES_NAMED:])}. The examples still hold "
                "the feedback from before; if that was bad, use --without-time."
            )
        return remarks


def _iso_time(time_ms: int) -> str:
    return datetime.fromtimestamp(time_ms / 1000).astimezone().isoformat(timespec="seconds")


def _by_digest(listed: dict[Whose, tuple[str, ...]]) -> dict[str, tuple[Whose, tuple[str, ...]]]:
    """A list of settings is split at commas, and so is a name that has one."""
    return {
        digest(whose, comma.join(parts)): (whose, parts)
        for whose, names in listed.items()
        for first in range(len(names))
        for parts in {names[first : first + 1 + more] for more in range(_MOST_COMMAS + 1)}
        for comma in (",", ", ")
    }


def _in_ms(time_s: float) -> int:
    return int(min(max(1000 * time_s, 0), _END_OF_TIME_MS))
