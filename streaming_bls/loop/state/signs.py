"""What judged answers say of the policies that the guard compares, and of the feedback itself.

A new domain brings more faults, and so does a bug, so their number tells little. But true faults
lie where a policy had doubts, and a true correction is often what another policy would have said.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from streaming_bls.events.decision import Output
from streaming_bls.events.judgement import CORRECTED, RIGHT, UNJUDGED, Judgement
from streaming_bls.protocols import Predicting
from streaming_bls.tasks.base import Task

SAMPLED_EVENTS = 100  # Of each batch, so that the cost does not grow with traffic.
_LEAST_DOUBT = 0.001


class Answered(NamedTuple):
    """A judgement, and each policy's best output for its input, from before it was learned.

    There are no outputs where the task has no tokens to compare.
    """

    judgement: Judgement
    live: Output | None = None
    trusted: Output | None = None
    first: Output | None = None


class Signs(NamedTuple):
    """Of one answer. A token's sureness is minus the log of the trusted policy's doubt."""

    judged: int  # Tokens. Whoever sends only edits has looked at all of them.
    mean_sureness: float  # Over all tokens, which is what faults at random would have.
    faults: list[float]  # The sureness of each token on which the trusted policy is contradicted.
    # For each correction of a token on which another policy differs, whether it names that answer.
    seconded: list[bool]
    live_errors: float
    # The tokens that the trusted policy has right and the live one wrong, less the reverse. Each
    # counts by how far the trusted policy's confidence was above even odds.
    regressions: float
    has_base: bool = False


def answered(
    judgements: Sequence[Judgement],
    live: Predicting,
    trusted: Predicting,
    first: Predicting | None,
    at_least: int = 0,
) -> list[Answered]:
    sample = judgements[:: -(-len(judgements) // SAMPLED_EVENTS) or 1]
    if len(sample) < at_least:
        sample = judgements[:: len(judgements) // at_least or 1]
    if not sample or not live.task.answers(sample[0].decision.output):
        return [Answered(each) for each in sample]
    inputs = [each.decision.input for each in sample]
    firsts = [None] * len(inputs) if first is None else first.exploit(inputs)
    return [*map(Answered, sample, live.exploit(inputs), trusted.exploit(inputs), firsts)]


def rightness(task: Task, judgement: Judgement, output: Output) -> list[bool | None]:
    """For each token, whether an output has it right. None where the feedback does not say."""
    shown, named = task.answers(judgement.decision.output), judgement.named
    tokens = enumerate(zip(judgement.verdicts, shown, task.answers(output), strict=True))
    return [
        ours == named.get(token, seen)
        if verdict in (RIGHT, CORRECTED)
        else (None if verdict == UNJUDGED or ours != seen else False)
        for token, (verdict, seen, ours) in tokens
    ]


def read_signs(task: Task, event: Answered) -> Signs | None:
    judgement, live, trusted, first = event
    if live is None or trusted is None or (not judgement.verdicts and judgement.loss is None):
        return None
    shown, old, new = map(task.answers, (judgement.decision.output, trusted, live))
    confidence = trusted.confidence or [0.5] * len(shown)
    sureness = [-math.log(max(1 - each, _LEAST_DOUBT)) for each in confidence]
    changed = {at: max(2 * confidence[at] - 1, 0) for at, it in enumerate(old) if it != new[at]}
    mean = sum(sureness) / len(sureness)
    if judgement.is_rating:
        # It does not say where the errors are, so they may all be where the policies differ.
        errors = (judgement.loss or 0) * len(shown)
        regressions = max(0.0, sum(changed.values()) - 2 * errors) if shown == old else 0.0
        return Signs(0, mean, [], [], errors + len(changed), regressions)
    was, now = rightness(task, judgement, trusted), rightness(task, judgement, live)
    witnesses = [old] if first is None else [old, task.answers(first)]
    return Signs(
        judged=len(shown) - (0 if judgement.only_edits else judgement.verdicts.count(UNJUDGED)),
        mean_sureness=mean,
        faults=[sureness[token] for token, is_right in enumerate(was) if is_right is False],
        seconded=_seconded(judgement, shown, witnesses),
        live_errors=now.count(False),
        regressions=sum(
            it * ((now[at] is False) - (was[at] is False)) for at, it in changed.items()
        ),
        has_base=judgement.decision.input.base is not None,
    )


def _seconded(judgement: Judgement, shown: list[Any], witnesses: list[list[Any]]) -> list[bool]:
    found = []
    for token, named in judgement.named.items():
        others = [each[token] for each in witnesses if each[token] != shown[token]]
        if others and judgement.verdicts[token] == CORRECTED:
            found.append(others[0] == named)
    return found
