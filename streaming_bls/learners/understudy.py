"""The understudy: a second policy, which answers the requests that bring no base.

Under `--base request` a model has two policies of one kind. The lead starts from the base and
learns only from feedback, so imitation never moves it off the base. The understudy learns from that
feedback too, and from the lead's answers, which are the base's as users have corrected them.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from streaming_bls.events.decision import GivenOutput, Input
from streaming_bls.events.example import Example
from streaming_bls.events.judgement import Judgement

PREFIX = "understudy."  # Of its tensors' names.

Answered = TypeVar("Answered")
Answering = Callable[[Sequence[Input]], list[Answered]]


def by_base(
    inputs: Sequence[Input], with_base: Answering[Answered], without: Answering[Answered]
) -> list[Answered]:
    """Share the inputs out, and put the answers back in order."""
    based = [given for given in inputs if given.base is not None]
    alone = [given for given in inputs if given.base is None]
    firsts, seconds = iter(with_base(based) if based else ()), iter(without(alone) if alone else ())
    return [next(seconds if given.base is None else firsts) for given in inputs]


def without_base(example: Example) -> Example:
    return replace(example, input=replace(example.input, base=None))


def for_lead(judgement: Judgement) -> Judgement:
    """Where there was no base, the answer that was shown stands in for one."""
    shown = judgement.decision.output
    if judgement.decision.input.base is not None:
        return judgement
    return _of_another_system(judgement, GivenOutput(shown.labels, shown.heads))


def for_understudy(judgement: Judgement) -> Judgement:
    if judgement.decision.input.base is None:
        return judgement
    return _of_another_system(judgement, None)


def _of_another_system(judgement: Judgement, base: GivenOutput | None) -> Judgement:
    """The confidences were the other policy's."""
    decision = judgement.decision
    given, shown = (
        replace(decision.input, base=base),
        replace(decision.output, packed_confidence=b""),
    )
    return replace(judgement, decision=replace(decision, input=given, output=shown))
