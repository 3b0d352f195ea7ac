"""Watching how often the live policy gives each label, against the trusted one on the same texts.

A policy that stops finding a type of span draws no complaints from users who can only remove, so no
loss shows it. Finding more is no cause for alarm, and nor is dropping what users had faulted: only
the trusted policy's outputs that users stood by are expected to stay.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, count, repeat

import numpy as np
from numpy.typing import NDArray

from streaming_bls.events.decision import Output
from streaming_bls.events.judgement import CORRECTED, RIGHT, UNJUDGED
from streaming_bls.loop.state.signs import Answered
from streaming_bls.tasks.base import Task

ALL_SPANS = "all spans"
_LIVE, _TRUSTED, _UPHELD, _FAULTED = range(4)
_MEMORY_EVENTS = 400
_FULL_WEIGHT_TOKENS = 100  # A longer text counts as one of this length.
_DOUBTING_PRIOR = 5.0
_ALARM_BELOW, _CLEAR_FROM, _DEVIATIONS = 0.6, 0.8, 2.5
_MISSES_REPORTED_FROM = 0.1  # Faulted gaps, for each faulted token of a span.


class OutputRates:
    def __init__(self, task: Task) -> None:
        self.task, labels = task, task.spec.labels
        self._numbers = {label: number for number, label in enumerate(labels)}
        self._sums = np.zeros((4, len(labels)))
        self._events = 0
        self._faults = np.zeros(2)  # In spans, and in gaps.
        # A span is counted at its first token.
        self._outside = task.gaps(Output([*labels]))
        self._watched = np.array([not task.continues(label) for label in labels])
        self._watched[self._outside] = False

    @property
    def is_informed(self) -> bool:
        return self._events >= _MEMORY_EVENTS

    def observe(self, events: Sequence[Answered]) -> None:
        sample = [each.judgement for each in events]
        labels = [self.task.answers(each.decision.output) for each in sample]
        pairs, lengths = [*zip(sample, labels, strict=True)], np.array([*map(len, labels)])
        said = (each.verdicts or bytes([UNJUDGED]) * len(own) for each, own in pairs)
        verdicts, shown = np.frombuffer(b"".join(said), np.uint8), self._encode(labels)
        named = self._encode(map(each.named.get, count(), own) for each, own in pairs)
        ours = self._encode(self.task.answers(each.live) for each in events if each.live)
        theirs = self._encode(self.task.answers(each.trusted) for each in events if each.trusted)
        weights = np.repeat(np.minimum(_FULL_WEIGHT_TOKENS / lengths, 1), lengths)
        known = (verdicts == RIGHT) | (verdicts == CORRECTED)
        faulted, in_gap = (
            (verdicts != RIGHT) & (verdicts != UNJUDGED),
            np.isin(shown, self._outside),
        )
        self._events += len(sample)
        kept = (1 - 1 / _MEMORY_EVENTS) ** len(sample)
        self._faults = kept * self._faults + np.bincount(in_gap, weights * faulted, 2)
        if self._faults[1] <= _MISSES_REPORTED_FROM * self._faults[0]:
            known &= ~in_gap | (verdicts == CORRECTED)
        wrong = (known & (named != theirs)) | (faulted & (shown == theirs))
        self._sums[[_LIVE, _TRUSTED]] *= kept
        self._sums[[_UPHELD, _FAULTED]] *= kept**0.5  # Users cannot uphold what is no longer shown.
        counted = (ours, True), (theirs, True), (theirs, known & ~wrong), (theirs, wrong)
        for sums, (numbers, counts) in zip(self._sums, counted, strict=True):
            sums += np.bincount(numbers + 1, weights * counts, len(sums) + 1)[1:]

    def fallen(self, *, is_standing: bool) -> list[str]:
        """The labels that have become too rare. A standing alarm takes more to lift."""
        live, trusted, upheld, faulted = self._sums[:, self._watched]
        expected = trusted * upheld / (upheld + faulted + _DOUBTING_PRIOR)
        names = [label for label, at in self._numbers.items() if self._watched[at]]
        live, expected = np.append(live, live.sum()), np.append(expected, expected.sum())
        share = _CLEAR_FROM if is_standing else _ALARM_BELOW
        short = live < share * expected - _DEVIATIONS * np.sqrt(expected)
        return [name for name, fell in zip([*names, ALL_SPANS], short, strict=True) if fell]

    def _encode(self, labels: Iterable[Iterable[str]]) -> NDArray[np.int64]:
        """Their numbers end to end, with -1 for a label that the model lacks."""
        return np.fromiter(map(self._numbers.get, chain(*labels), repeat(-1)), np.int64)
