"""Teaching a model from a loop's examples, once each."""

from collections.abc import Iterable
from dataclasses import dataclass

from streaming_bls.errors import SettingsError
from streaming_bls.learners.base import Learner
from streaming_bls.loop.examples.lessons import Lesson, learn_lesson
from streaming_bls.weights.state import all_finite


@dataclass
class Replayed:
    learned: int = 0
    updates: int = 0
    taught: int = 0


def replay(learner: Learner, lessons: Iterable[Lesson], *, singly: bool = False) -> Replayed:
    """Learn in place. The loop's own model, given all that came after it, ends with its weights."""
    done = Replayed()
    for lesson in lessons:
        done.updates += learn_lesson(learner, lesson, singly=singly)
        done.learned += len(lesson.judgements)
        done.taught += len(lesson.taught)
    if not all_finite(learner.state.export()):
        raise SettingsError("the weights diverged; try a lower --learning-rate")
    return done
