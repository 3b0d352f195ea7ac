"""`Judge`: the one step between an event and all that learns from it or counts it."""

from collections.abc import Iterable
from itertools import starmap

from msgspec import Struct, field

from streaming_bls.events.decision import Judged
from streaming_bls.events.judgement import Judgement
from streaming_bls.judging.gaps import Gaps
from streaming_bls.judging.influence import bound_influence
from streaming_bls.judging.reviewers import Reviewers
from streaming_bls.tasks.base import Task


class Judge(Struct):
    """What is known of those who give feedback. It reads no weights and is no part of a model.

    A loop's snapshots store it, so its field names are a format.
    """

    reviewers: Reviewers = field(default_factory=Reviewers)
    gaps: Gaps = field(default_factory=Gaps)

    def judge(self, task: Task, events: Iterable[Judged]) -> list[Judgement]:
        """A judgement for each checked event, in order. How they are batched changes nothing."""
        events = starmap(task.renamed, events) if task.renaming else events
        if task.spec.settings.safeguards is False:
            return [task.judge(*event) for event in events]
        judgements = []
        for decision, feedback in events:
            judgement = task.judge(decision, feedback)
            self.reviewers.consider(task, judgement)
            if judgement.distrust is None:
                self.gaps.consider(task, judgement, feedback)
            judgements.append(judgement)
        bound_influence(task, judgements)
        return judgements

    def believed(self, task: Task, events: Iterable[Judged]) -> list[Judgement]:
        """Those of the judgements that may be learned from."""
        return [each for each in self.judge(task, events) if each.distrust is None]
