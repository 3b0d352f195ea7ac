"""Handing a rebuilt model over to the loop, which has gone on learning meanwhile."""

from streaming_bls.editing import with_edits_of
from streaming_bls.errors import StreamingBlsError
from streaming_bls.judging import Judge
from streaming_bls.learners.base import Learner
from streaming_bls.offline.kept_examples import KeptExamples
from streaming_bls.weights.state import all_finite


def caught_up(kept: KeptExamples, learner: Learner, judge: Judge) -> Learner:
    """Learn the journal up to a new `kept.end`. The parameter server learns what comes after that
    when it takes the model, so each event is learned once."""
    reached = kept.end
    kept.catch_up()
    if kept.gate.replaced[0] >= reached:
        raise StreamingBlsError("another model was put into service meanwhile")
    learner, offsets = with_edits_of(kept.live, learner), range(reached, kept.end)
    for lesson in kept.lessons("Catching up", learner, judge, offsets, lambda each: each):
        kept.learn(learner, lesson)
    if not all_finite(learner.state.export()):
        raise StreamingBlsError("the weights diverged")
    return learner
