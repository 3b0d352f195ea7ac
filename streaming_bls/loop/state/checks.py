"""How good the answers without a base have lately been, and at which doubt.

A *check* sets such an answer against a better one: what the same input got with its base, or what
a user made of it. Checks are no fair sample, since an application asks where there is doubt. So
they give the score at each doubt, and the traffic says how common that doubt is.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from streaming_bls.events.decision import Output
from streaming_bls.events.example import Example
from streaming_bls.events.judgement import UNJUDGED, WRONG, Judgement
from streaming_bls.events.replies import DoubtLevel
from streaming_bls.protocols import Imitated
from streaming_bls.scores import Metric
from streaming_bls.scores.doubt import doubts_of
from streaming_bls.tasks.base import Task

LEAST_CHECKS = 100
_MOST_CHECKS = 1_000
_RECENT_SHARE = 5  # A young model changes quickly, so "lately" is the last fifth of its life.
_STRATA, _LEAST_IN_STRATUM = 10, 5
_LEVELS = (10, 9, 8, 7, 5, 3)  # The strata at or under each.
_FAIR_RANK = 0.7  # The mean rank in the traffic's doubt that a fair sample stays under.


class Check(NamedTuple):
    doubt: float
    by_base: bool
    counts: tuple[int, ...]  # The metric's, and then those of a perfect answer.


class Checks(Struct, frozen=True):
    """Part of `LoopState`."""

    latest: tuple[Check, ...] = ()
    imitated: int = 0  # Over the loop's life.
    judged_doubts: tuple[float, ...] = ()  # Of the answers that were judged last, of any kind.

    def after_imitating(self, task: Task, imitated: Sequence[Imitated]) -> "Checks":
        latest = self._with(task, imitated, by_base=True)
        return Checks(latest, self.imitated + len(imitated), self.judged_doubts)

    def after_judging(self, task: Task, judgements: Sequence[Judgement]) -> "Checks":
        pairs = filter(None, (_against_user(task, each) for each in judgements))
        doubts = doubts_of([each.decision.answer for each in judgements])
        judged = (*self.judged_doubts, *doubts)[-2 * LEAST_CHECKS :]
        return Checks(self._with(task, pairs, by_base=False), self.imitated, judged)

    def agreement(self, metric: Metric) -> float | None:
        if len(recent := self._recently_imitated()) < LEAST_CHECKS:
            return None
        counts = np.sum([each.counts[: metric.width] for each in recent], axis=0)
        return round(float(metric.score(counts)), 2)

    def levels(self, metric: Metric, alone: Sequence[float], based: int) -> list[DoubtLevel]:
        """`alone` are the doubts of recent answers without a base, beside so many that had one.

        While nearly every request brings a base, those that were imitated are the traffic.
        """
        traffic = np.array(alone)
        if 2 * len(alone) < based:
            traffic = np.array([each.doubt for each in self._recently_imitated()])
        if len(traffic) < LEAST_CHECKS:
            return []
        edges = np.quantile(traffic, np.arange(1, _STRATA + 1) / _STRATA, method="inverted_cdf")
        shares = np.bincount(edges.searchsorted(traffic), minlength=_STRATA) / len(traffic)
        strata = edges[:-1].searchsorted([each.doubt for each in self.latest])
        sizes = np.bincount(strata, minlength=_STRATA)
        sums = np.zeros((_STRATA, 2 * metric.width))
        if self.latest:
            np.add.at(sums, strata, [each.counts for each in self.latest])
        as_given, put_right = np.hsplit(sums * (shares / sizes.clip(1))[:, None], 2)
        is_known = ((sizes >= _LEAST_IN_STRATUM) | (shares == 0)).all()
        levels = []
        for above in dict.fromkeys(float(edges[kept - 1]) for kept in _LEVELS):
            counts = np.where((edges <= above)[:, None], as_given, put_right).sum(axis=0)
            score = round(float(metric.score(counts)), 2) if is_known else None
            levels.append(DoubtLevel(above, round(float((traffic > above).mean()), 3), score))
        return levels

    def favours_doubt(self, traffic: Sequence[float]) -> bool:
        """Whether the answers that are being judged are much more doubtful than those served."""
        if min(len(traffic), len(self.judged_doubts)) < LEAST_CHECKS:
            return False
        ranks = np.sort(traffic).searchsorted(self.judged_doubts) / len(traffic)
        return bool(ranks.mean() > _FAIR_RANK)

    def _recently_imitated(self) -> list[Check]:
        count = max(LEAST_CHECKS, self.imitated // _RECENT_SHARE)
        return [each for each in self.latest if each.by_base][-count:]

    def _with(
        self, task: Task, pairs: Iterable[tuple[Example, Output]], *, by_base: bool
    ) -> tuple[Check, ...]:
        count, recent = task.metric.count, [*pairs][-_MOST_CHECKS:]
        doubts = doubts_of([output for _, output in recent])
        new = (
            Check(doubt, by_base, count(it, output) + count(it, Output(it.labels, it.heads)))
            for doubt, (it, output) in zip(doubts, recent, strict=True)
        )
        return (*self.latest, *new)[-_MOST_CHECKS:]


def _against_user(task: Task, judgement: Judgement) -> tuple[Example, Output] | None:
    """Only the live policy's own answer counts, and only if every token of it was judged."""
    decision, verdicts = judgement.decision, judgement.verdicts
    shown = decision.output
    if decision.input.base or decision.answer is not shown or decision.control or shown.explored:
        return None
    if not verdicts or UNJUDGED in verdicts:
        return None
    unknown = -1 if shown.heads else task.first_label(" ")  # No answer has it.
    wanted: list[Any] = [
        unknown if verdict == WRONG else judgement.named.get(token, answer)
        for token, (verdict, answer) in enumerate(zip(verdicts, task.answers(shown), strict=True))
    ]
    labels, heads = (None, wanted) if shown.heads else (wanted, None)
    return Example(decision.input, labels, heads), shown
