"""Watching how often the live policy gives each label, against the trusted one on the same texts.

A policy that stops finding a type of span draws no complaints from users who can only remove, so no
loss shows it. Finding more is no cause for alarm, and nor is dropping what users had faulted: only
the trusted policy's outputs that users stood by are expected to stay.
"""

from collections.abc import Sequence

import numpy as np

from streaming_bls.events.judgement import CORRECTED, RIGHT, UNJUDGED
from streaming_bls.loop.state.signs import Answered
from streaming_bls.tasks.tag import TagTask

ALL_SPANS = "all spans"
_LIVE, _TRUSTED, _UPHELD, _FAULTED = range(4)
_MEMORY_EVENTS = 400
_FULL_WEIGHT_TOKENS = 100  # A longer text counts as one of this length.
_DOUBTING_PRIOR = 5.0
_ALARM_BELOW, _CLEAR_FROM, _DEVIATIONS = 0.6, 0.8, 2.5
_MISSES_REPORTED_FROM = 0.1  # Faulted gaps, for each faulted token of a span.


class OutputRates:
    def __init__(self, task: TagTask) -> None:
        self.task = task
        self._sums = np.zeros((4, len(task.index)))
        self._events = 0
        self._faults = np.zeros(2)  # In spans, and in gaps.
        # A span is counted at its first token.
        self._watched = task.system.masks[0, : len(task.index)] > 0
        self._watched[np.arange(len(task.index)) == task.outside] = False

    @property
    def is_informed(self) -> bool:
        return self._events >= _MEMORY_EVENTS

    def observe(self, events: Sequence[Answered]) -> None:
        sample = [each.judgement for each in events]
        verdicts, named, shown = self.task.marks(sample)
        ours = self.task.actions([each.live for each in events if each.live])
        theirs = self.task.actions([each.trusted for each in events if each.trusted])
        lengths = np.array([len(each.decision.input.tokens) for each in sample])
        weights = np.repeat(np.minimum(_FULL_WEIGHT_TOKENS / lengths, 1), lengths)
        known = (verdicts == RIGHT) | (verdicts == CORRECTED)
        faulted, in_gap = (verdicts != RIGHT) & (verdicts != UNJUDGED), shown == self.task.outside
        self._events += len(sample)
        kept = (1 - 1 / _MEMORY_EVENTS) ** len(sample)
        self._faults = kept * self._faults + np.bincount(in_gap, weights * faulted, 2)
        if self._faults[1] <= _MISSES_REPORTED_FROM * self._faults[0]:
            known &= ~in_gap | (verdicts == CORRECTED)
        wrong = (known & (named != theirs)) | (faulted & (shown == theirs))
        self._sums[[_LIVE, _TRUSTED]] *= kept
        self._sums[[_UPHELD, _FAULTED]] *= kept**0.5  # Users cannot uphold what is no longer shown.
        counted = (ours, True), (theirs, True), (theirs, known & ~wrong), (theirs, wrong)
        for sums, (labels, counts) in zip(self._sums, counted, strict=True):
            sums += np.bincount(labels + 1, weights * counts, len(sums) + 1)[1:]

    def fallen(self, *, is_standing: bool) -> list[str]:
        """The labels that have become too rare. A standing alarm takes more to lift."""
        live, trusted, upheld, faulted = self._sums[:, self._watched]
        expected = trusted * upheld / (upheld + faulted + _DOUBTING_PRIOR)
        names = [label for label, at in self.task.index.items() if self._watched[at]]
        live, expected = np.append(live, live.sum()), np.append(expected, expected.sum())
        share = _CLEAR_FROM if is_standing else _ALARM_BELOW
        short = live < share * expected - _DEVIATIONS * np.sqrt(expected)
        return [name for name, fell in zip([*names, ALL_SPANS], short, strict=True) if fell]
