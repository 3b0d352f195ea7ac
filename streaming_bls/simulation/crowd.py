"""Simulated users who are not one careful person: reviewers, a vandal, slips and tenants."""

import random
from collections import Counter
from collections.abc import Sequence
from itertools import chain, cycle, islice

from msgspec.structs import replace

from streaming_bls.errors import SettingsError
from streaming_bls.events.decision import Input
from streaming_bls.events.example import Example
from streaming_bls.events.feedback import Feedback
from streaming_bls.settings.learning import TaskName
from streaming_bls.settings.simulation import UserSettings
from streaming_bls.simulation.span_edits import as_clicks
from streaming_bls.simulation.user import Seen, SimulatedUser
from streaming_bls.tasks import task_named, tasks_that

_FALSIFIED = 0.2  # The share of tokens that a false reviewer changes.


def staged(stream: list[Example], task: TaskName, settings: UserSettings) -> list[Example]:
    """The stream as the crowd meets it: shared among tenants, and after a vandal's text."""
    misleads = settings.vandal or settings.slips or settings.false_reviewers
    if (misleads or settings.tenants) and not task_named(task).labels_words:
        able = tasks_that(lambda other: other.labels_words)
        raise SettingsError(f"--vandal, --slips, --false-reviewers and --tenants are for {able}")
    if (settings.vandal or settings.slips) and task_named(task).labels_whole_texts:
        raise SettingsError(f"--vandal and --slips are about words, and {task} labels whole texts")
    if settings.tenants:
        swapped = _swapped_labels(stream, task)
        stream = [
            _for_tenant(each, at % settings.tenants, swapped) for at, each in enumerate(stream)
        ]
    return [joined(stream, settings.vandal), *stream] if settings.vandal else stream


def joined(sentences: Sequence[Example], length: int) -> Example:
    """One text of `length` tokens."""

    def run(lists: list[list[str]]) -> list[str]:
        return [*islice(cycle(chain.from_iterable(lists)), length)]

    inputs = [each.input for each in sentences]
    columns = [run([each.columns[at] for each in inputs]) for at in range(len(inputs[0].columns))]
    given = Input(run([each.tokens for each in inputs]), columns)
    return Example(given, run([each.labels or [] for each in sentences]))


class Crowd:
    """Passes on what one careful `user` says, but for those whom the settings add."""

    def __init__(
        self, user: SimulatedUser, stream: Sequence[Example], settings: UserSettings, seed: int
    ) -> None:
        self._user, self._stream, self._settings = user, stream, settings
        self._random = random.Random(seed + 1)
        self._slips_left = settings.slips
        if settings.vandal or settings.slips or settings.false_reviewers:
            labels = Counter(label for each in stream for label in each.labels or ())
            self._labels = [label for label, _ in labels.most_common()]
            words = Counter(word for each in stream for word in each.input.tokens if word.isalpha())
            self._commonest_word = max(words, key=words.__getitem__, default="")

    def judge(
        self,
        decision_id: str,
        example: Example,
        shown: Seen,
        second: Seen | None,
        confidence: Sequence[float] | None,
    ) -> list[Feedback]:
        settings = self._settings
        reviewer = self._random.randrange(settings.reviewers) if settings.reviewers else None
        if faked := self._faked_tokens(example, reviewer):
            wrong = {at: self._other_label((example.labels or [])[at]) for at in faked}
            feedback: Feedback | None = Feedback(decision_id, corrections={**wrong})
        else:
            feedback = self._user.judge(decision_id, example, shown, second, confidence)
        if feedback is None:
            return []
        if reviewer is not None:
            feedback.reviewer = f"reviewer-{reviewer}"
        return as_clicks(feedback) if settings.clicks and not faked else [feedback]

    def _faked_tokens(self, example: Example, reviewer: int | None) -> Sequence[int]:
        tokens = example.input.tokens
        if self._settings.vandal and example is self._stream[0]:
            return range(len(tokens))
        if self._slips_left and self._commonest_word in tokens:
            self._slips_left -= 1
            return [tokens.index(self._commonest_word)]
        if reviewer is not None and reviewer < self._settings.false_reviewers:
            return self._random.sample(range(len(tokens)), 1 + int(_FALSIFIED * len(tokens)))
        return ()

    def _other_label(self, label: str) -> str:
        """The same lie each time, which does more harm than a random one."""
        return next((other for other in self._labels if other != label), label)


def _swapped_labels(stream: Sequence[Example], task: TaskName) -> dict[str, str]:
    """The two commonest tags, or types of span, change places."""
    labels = Counter(label for each in stream for label in each.labels or ())
    if task_named(task).annotation != "spans":
        names, prefixes = [label for label, _ in labels.most_common(2)], [""]
    else:
        names = [label[2:] for label, _ in labels.most_common() if label.startswith("B-")][:2]
        prefixes = ["B-", "I-"]
    pairs = zip(names, reversed(names), strict=True)
    return {prefix + old: prefix + new for old, new in pairs for prefix in prefixes}


def _for_tenant(example: Example, tenant: int, swapped: dict[str, str]) -> Example:
    labels = [swapped.get(each, each) if tenant % 2 else each for each in example.labels or ()]
    return replace(example, input=replace(example.input, tenant=f"tenant-{tenant}"), labels=labels)
