"""Lessons: kept examples once they are checked and judged, as a learner takes them."""

import logging
from collections.abc import Callable
from typing import NamedTuple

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
    events, refusals = [], []
    for joined in kept.joined:
        try:
            check(*(event := task.renamed(*joined.decode())))
            events.append(event)
        except EventError as error:
            refusals.append(error.message)
    believed = judge.believed(task, events)
    return Lesson(
        kept.offset,
        believed,
        [task.renaming.example(each.example) for each in kept.taught],
        [task.renaming.input(decode_decision(each).input) for each in kept.imitated],
        frozenset(joined.id for joined in kept.joined if joined.silent),
        len(events) - len(believed),
        tuple(refusals),
    )


def learn_lesson(learner: Learning, lesson: Lesson) -> int:
    """In the order that the loop does. Gives the number of updates that feedback made."""
    try:
        updates = learner.learn(lesson.judgements).updates if lesson.judgements else 0
        if lesson.imitated and learner.imitates:
            learner.imitate(lesson.imitated)
        if lesson.taught:
            learner.teach(lesson.taught)
    except LEARNING_ERRORS:
        logger.exception("the learner failed on the examples at offset %d", lesson.offset)
        return 0
    return updates
