"""All that a log can say of a model that has not been served."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from streaming_bls.errors import SettingsError
from streaming_bls.events.decision import Decision, Output
from streaming_bls.events.judgement import Judgement
from streaming_bls.learners.base import Learner
from streaming_bls.learners.loglinear.learner import LogLinearLearner
from streaming_bls.offline.bounds import AccuracyBounds
from streaming_bls.offline.estimators import LossEstimates, NoSupportError, Samples, estimate_loss
from streaming_bls.offline.sampling import is_sampled, weigh_best, weigh_sampled
from streaming_bls.weights.random import new_random

Answers = Literal["sampled", "best"]
_NOTHING_SAMPLED = (
    "no output in the log was both sampled whole, as by el, pr and ce, and given a loss"
)


class OfflineEvaluation(NamedTuple):
    events: int
    answers: Answers  # What `loss` is of. The bounds are always of the best output.
    loss: LossEstimates | None
    refusal: str | None  # Why there is no `loss`.
    bounds: AccuracyBounds | None


def evaluate(
    learner: Learner, batches: Iterable[list[Judgement]], answers: Answers | None = None
) -> OfflineEvaluation:
    """By default, a model that samples is judged as it would serve. Raises NoSupportError if the
    log gives neither estimates nor bounds."""
    sampler = learner if isinstance(learner, LogLinearLearner) and answers != "best" else None
    if answers == "sampled" and sampler is None:
        raise SettingsError("only el, pr and ce sample whole outputs; use --answers best")
    task, random = learner.task, new_random(0)
    events, bounds, parts = 0, AccuracyBounds(), []
    for batch in batches:
        events += len(batch)
        best = learner.exploit([each.decision.input for each in batch])
        rows: list[tuple[Decision, float, Output]] = []
        for judgement, output in zip(batch, best, strict=True):
            if judgement.verdicts:
                bounds.add(task, judgement, output)
            if judgement.loss is not None and is_sampled(judgement.decision):
                rows.append((judgement.decision, judgement.loss, output))
        if rows:
            decisions, losses, outputs = zip(*rows, strict=True)
            parts.append(
                weigh_best(decisions, losses, outputs)
                if sampler is None
                else weigh_sampled(sampler, decisions, losses, outputs, random)
            )
    if not events:
        raise NoSupportError("the log holds no feedback to judge by, within the choices given")
    kind: Answers = "best" if sampler is None else "sampled"
    marked = bounds if bounds.tokens else None
    try:
        if not parts:
            raise NoSupportError(_NOTHING_SAMPLED)
        samples = Samples(*map(np.concatenate, zip(*parts, strict=True)))
        return OfflineEvaluation(events, kind, estimate_loss(samples), None, marked)
    except NoSupportError as error:
        if marked is None:
            raise NoSupportError(f"no estimate: {error}; and no feedback marks tokens") from None
        return OfflineEvaluation(events, kind, None, str(error), marked)
