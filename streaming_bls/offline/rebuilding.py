"""Making the live model again from a start and the examples that it has learned since."""

import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import msgspec

from streaming_bls.carrying import carried
from streaming_bls.editing import with_edits_of, with_labels
from streaming_bls.encoders.encoder import Encoder
from streaming_bls.errors import SettingsError
from streaming_bls.events.decision import Input
from streaming_bls.events.example import Example
from streaming_bls.events.judgement import Judgement, confirmation_of
from streaming_bls.judging import Judge
from streaming_bls.learners import build_learner, with_settings
from streaming_bls.learners.base import BATCH, Learner
from streaming_bls.loop.examples.kept import KeptEntry
from streaming_bls.loop.examples.lessons import Lesson
from streaming_bls.loop.examples.starts import Start
from streaming_bls.offline.confirmed import Confirmed, sentences_judged
from streaming_bls.offline.kept_examples import KeptExamples
from streaming_bls.offline.lineage import Lineage
from streaming_bls.overrides.edges import known_labels
from streaming_bls.spec import Spec
from streaming_bls.text.documents import split_input

_HELD_SHARE, _MOST_HELD = 0.1, 2_000
_SAMPLE_WORDS = 30_000
_TRUSTED_FROM = 0.1  # An event with less weight is learned once, under its bound.


class Footing(NamedTuple):
    """What a model reads beside its hashed features. The spec gives the base."""

    spec: Spec
    encoder: Encoder | None


class Rebuilding:
    """`added` are examples that are not in the store.

    A sentence is held back by the hash of its words, so its repeats are too, at every retrain.
    """

    def __init__(self, kept: KeptExamples, added: Sequence[Example] = ()) -> None:
        self._kept, self._added = kept, Lesson(kept.end, [], [*added], [])
        self.lineage = lineage = Lineage(kept.changes, kept.begin, kept.end)
        starts = [each for each in kept.starts() if lineage.passes(each.place)]
        if root := lineage.root:
            starts.insert(0, Start(root.offset, root.time_ms, root.restore.model))
        self.start, self._learner, self._judge = kept.first_whole(starts)
        if lineage.retrain and lineage.retrain.offset < self.start.place:
            lineage.retrain = None  # The start has come from it.
        self._held_below = 2**32 * min(_HELD_SHARE, _MOST_HELD / (kept.count + len(added) or 1))

    @property
    def first(self) -> Learner:
        """The start as it is stored. It must not learn."""
        return self._learner

    def replayed(
        self, stops: Iterable[int], footing: Footing, *, blind: bool = False
    ) -> Iterator[tuple[Learner, Judge]]:
        """The model at each of some rising offsets. A `blind` one has met nothing held back."""
        at, retrain = self.start.place, self.lineage.retrain
        learner, judge = self._begun(), msgspec.convert(msgspec.to_builtins(self._judge), Judge)
        for stop in stops:
            if retrain and at <= retrain.offset < stop:
                at = retrain.offset + 1
                learner, judge = self.refitted(footing, at)
                if not blind:
                    self.finish(learner, self.held_back(at))
            stage = "Replaying the live model" if blind else "Learning the examples again"
            for lesson in self._kept.lessons(stage, learner, judge, range(at, stop), self._learned):
                self._kept.learn(learner, self._part(lesson, held=False) if blind else lesson)
            at = stop
            yield learner, judge

    def refitted(self, footing: Footing, end: int | None = None) -> tuple[Learner, Judge]:
        """The start, after several passes over the examples that are not held back."""
        learner, judge = self._begun(), Judge()
        labels = {*self._kept.live.task.labels, *footing.spec.classifier_labels}
        if lacking := labels - {*learner.spec.labels}:
            learner = with_labels(learner, map(learner.task.name_of, lacking))
        is_new = footing.encoder is not learner.encoder
        learner = carried(learner, *footing, self.sample(end) if is_new else [])
        lessons = self._lessons("Training", end, judge, learner)
        self._study(learner, (self._part(each, held=False) for each in lessons))
        return learner, judge

    def held_back(self, end: int | None = None) -> list[Lesson]:
        lessons = (self._part(it, held=True) for it in self._lessons("Holding examples back", end))
        return [it._replace(imitated=[]) for it in lessons if it.judgements or it.taught]

    def finish(self, learner: Learner, held: Sequence[Lesson]) -> None:
        """Learn what was held back. It is new to the model, so it also sets the confidences."""
        self._study_once(learner, [each for lesson in held for each in lesson.judgements], [])
        learner.teach([example for lesson in held for example in lesson.taught])

    def judged_sentences(self, end: int | None = None) -> Iterator[Judgement]:
        """All that is not held back, for fine-tuning."""
        for whole in self._lessons("Reading the examples", end):
            lesson = self._part(whole, held=False)
            trusted = [it for it in lesson.judgements if it.verdicts and _is_trusted(it, lesson)]
            taught = map(confirmation_of, lesson.taught)
            yield from sentences_judged(self._kept.live.task, [*trusted, *taught])

    def sample(self, end: int | None = None) -> list[Input]:
        """The newest sentences."""
        newest, words = deque[tuple[Input, int]](), 0
        for lesson in self._lessons("Reading the examples", end):
            for sentence in chain.from_iterable(map(split_input, _inputs(lesson))):
                newest.append((sentence, self._words(sentence)))
                words += newest[-1][1]
                while words > _SAMPLE_WORDS:
                    words -= newest.popleft()[1]
        return [sentence for sentence, _ in newest]

    def _begun(self) -> Learner:
        """A copy of the start, under the live model's settings, names, labels and rules."""
        live, learner = self._kept.live, self._learner
        learner = build_learner(learner.spec, learner.state.export())
        if learner.spec.settings != live.spec.settings:
            with suppress(SettingsError):  # It is of another family, and keeps its own.
                learner = with_settings(learner, live.spec.settings)
        return with_edits_of(live, learner)

    def _learned(self, kept: KeptEntry) -> KeptEntry | None:
        return None if kept.offset in self._kept.unlearned else self.lineage.learned(kept)

    def _lessons(
        self, stage: str, end: int | None, judge: Judge | None = None, model: Learner | None = None
    ) -> Iterator[Lesson]:
        """From the oldest on, without the reviewers who are distrusted now."""
        kept, offsets = self._kept, range(self._added.offset if end is None else end)
        for it in kept.lessons(stage, model or kept.live, judge or Judge(), offsets, self._learned):
            yield it._replace(
                judgements=[each for each in it.judgements if not kept.distrusts(each)]
            )
        if end is None:
            yield self._added

    def _part(self, lesson: Lesson, *, held: bool) -> Lesson:
        def is_wanted(given: Input) -> bool:
            text = msgspec.msgpack.encode((given.tokens, given.context, given.candidates))
            return (zlib.crc32(text) < self._held_below) == held

        return lesson._replace(
            judgements=[each for each in lesson.judgements if is_wanted(each.decision.input)],
            taught=[each for each in lesson.taught if is_wanted(each.input)],
            imitated=[*filter(is_wanted, lesson.imitated)],
        )

    def _study(self, learner: Learner, lessons: Iterable[Lesson]) -> None:
        """Whole answers get several passes. The rest needs the learner's safeguards, and gets one.

        So many are taken together as `teach` takes at once, which bounds the memory.
        """
        unread = iter(lessons)
        while True:
            confirmed, doubted, imitated, words = Confirmed(learner.task), [], [], 0
            for lesson in unread:
                trusted = [it for it in lesson.judgements if _is_trusted(it, lesson)]
                # Cuts are learned from whole texts, and `confirmed` keeps only their sentences.
                cut = [it for it in trusted if it.decision.input.overruled]
                learner.note_edges([Example(it.decision.input, known_labels(it)) for it in cut])
                confirmed.add(trusted, lesson.taught)
                doubted += [it for it in lesson.judgements if not _is_trusted(it, lesson)]
                imitated += lesson.imitated
                if (words := words + sum(map(self._words, _inputs(lesson)))) > _room(learner):
                    break
            if not words:
                return
            whole, partial = confirmed.sorted()
            self._study_once(learner, [], imitated)
            learner.teach(whole)
            self._study_once(learner, partial + doubted, [])

    def _study_once(self, learner: Learner, events: list[Judgement], imitated: list[Input]) -> None:
        for at in range(0, max(len(events), len(imitated)), BATCH):
            batch = slice(at, at + BATCH)
            self._kept.learn(learner, Lesson(0, events[batch], [], imitated[batch]))

    def _words(self, given: Input) -> int:
        return 1 + sum(map(len, self._kept.live.task.sentences_of(given)))


def _room(learner: Learner) -> int:
    """A little under a lesson, so that the batch that passes it seldom makes a second."""
    return learner.words_a_lesson * 9 // 10


def _is_trusted(judgement: Judgement, lesson: Lesson) -> bool:
    return judgement.weight >= _TRUSTED_FROM and judgement.decision.id not in lesson.silent


def _inputs(lesson: Lesson) -> list[Input]:
    judged = [each.decision.input for each in lesson.judgements]
    return [*judged, *lesson.imitated, *(each.input for each in lesson.taught)]
