"""Teaching a model from logged feedback."""

from collections.abc import Iterable
from dataclasses import dataclass

from streaming_bls.errors import EventError, SettingsError, StreamingBlsError
from streaming_bls.events.decision import Judged
from streaming_bls.learners.base import Learner
from streaming_bls.weights.state import all_finite


@dataclass
class Replayed:
    learned: int = 0
    updates: int = 0
    refused: int = 0  # Events that this learner cannot use.
    first_refusal: str | None = None


def replay(learner: Learner, batches: Iterable[list[Judged]]) -> Replayed:
    """Learn in place. The loop's own first model, given all its log, ends with its weights."""
    done = Replayed()
    for batch in batches:
        usable = []
        for event in batch:
            try:
                learner.check_feedback(*event)
            except EventError as error:
                done.refused += 1
                done.first_refusal = done.first_refusal or error.message
            else:
                usable.append(event)
        if usable:
            done.updates += learner.learn(usable).updates
            done.learned += len(usable)
    if not done.learned:
        raise StreamingBlsError(
            f"none of the log's {done.refused:,} events can be learned: {done.first_refusal}"
            if done.refused
            else "the log holds no feedback to learn, within the choices given"
        )
    if not all_finite(learner.state.export()):
        raise SettingsError("the weights diverged; try a lower --learning-rate")
    return done
