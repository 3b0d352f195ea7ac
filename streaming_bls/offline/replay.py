"""Teaching a model from logged feedback."""

from collections.abc import Iterable
from dataclasses import dataclass

from streaming_bls.errors import SettingsError
from streaming_bls.events.judgement import Judgement
from streaming_bls.learners.base import Learner
from streaming_bls.weights.state import all_finite


@dataclass
class Replayed:
    learned: int = 0
    updates: int = 0


def replay(learner: Learner, batches: Iterable[list[Judgement]]) -> Replayed:
    """Learn in place. The loop's own first model, given all its log, ends with its weights."""
    done = Replayed()
    for batch in batches:
        done.updates += learner.learn(batch).updates
        done.learned += len(batch)
    if not all_finite(learner.state.export()):
        raise SettingsError("the weights diverged; try a lower --learning-rate")
    return done
