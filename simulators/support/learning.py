"""Teaching a bare learner, for scripts and tests that make their own decisions."""

from collections.abc import Iterable

from streaming_bls.events.decision import Judged
from streaming_bls.judging import Judge
from streaming_bls.learners.base import Learner
from streaming_bls.protocols import Progress


def learn(learner: Learner, events: Iterable[Judged]) -> Progress:
    """Judge events as if nothing were known of their users, and learn them."""
    return learner.learn(Judge().believed(learner.task, events))
