"""Lessons: kept examples once they are checked and judged, as a learner takes them."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from streaming_bls.errors import EventError
from streaming_bls.events.decision import Decision, Input
from streaming_bls.events.example import Example
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.judgement import Judgement
from streaming_bls.judging import Judge
from streaming_bls.loop.examples.kept import KeptEntry
from streaming_bls.loop.log.decisions import decode_decision
from streaming_bls.protocols import Learning
from streaming_bls.tasks.base import Task

# Every restart or rebuild would meet these again, and would never get past them.
LEARNING_ERRORS = (EventError, ArithmeticError, AssertionError, LookupError, TypeError, ValueError)
logger = logging.getLogger(__name__)

Item = TypeVar("Item")


class HalfLearnedError(Exception):
    """Some event of a batch raised an error, and there is no telling which were learned before it.

    The learner is spoilt. Begin again from a stored one, and take the events `singly`.
    """


class Lesson(NamedTuple):
    offset: int
    judgements: list[Judgement]  # Those that are believed.
    taught: list[Example]
    imitated: list[Input]
    silent: frozenset[str] = frozenset()  # The ids of the decisions that nobody judged.
    distrusted: int = 0
    refusals: tuple[str, ...] = ()  # Why each other event does not fit the model.


def lesson_of(
    kept: KeptEntry, task: Task, check: Callable[[Decision, Feedback], None], judge: Judge
) -> Lesson:
    judgements, refusals = [], []
    for joined in kept.joined:
        try:
            check(*(event := task.renamed(*joined.decode())))
            judgements += judge.judge(task, [event])
        except LEARNING_ERRORS as error:
            refusals.append(error.message if isinstance(error, EventError) else repr(error))
    believed = [each for each in judgements if each.distrust is None]
    return Lesson(
        kept.offset,
        believed,
        [task.renaming.example(each.example) for each in kept.taught],
        [task.renaming.input(decode_decision(each).input) for each in kept.imitated],
        frozenset(joined.id for joined in kept.joined if joined.silent),
        len(judgements) - len(believed),
        tuple(refusals),
    )


def learn_lesson(learner: Learning, lesson: Lesson, *, singly: bool) -> int:
    """In the order that the loop does. Gives the number of updates that feedback made."""
    updates: list[int] = []
    if events := lesson.judgements:
        failures(lambda some: updates.append(learner.learn(some).updates), events, singly)
    if lesson.imitated and learner.imitates:
        with left_out_of("imitation"):
            learner.imitate(lesson.imitated)
    if lesson.taught:
        with left_out_of("teaching"):
            learner.teach(lesson.taught)
    return sum(updates)


def failures(
    work: Callable[[list[Item]], object], events: list[Item], singly: bool
) -> list[tuple[Item, str]]:
    """Do the work on all the events at once, or on each by itself. Gives those that raised."""
    failed = []
    for some in [[each] for each in events] if singly else [events]:
        try:
            work(some)
        except LEARNING_ERRORS as error:
            if len(some) > 1:
                raise HalfLearnedError from error
            logger.exception("the learner failed on an event")
            failed += [(each, f"the learner failed on it: {error!r}") for each in some]
    return failed


@contextmanager
def left_out_of(what: str) -> Iterator[None]:
    try:
        yield
    except LEARNING_ERRORS:
        logger.exception("a batch is left out of %s", what)
