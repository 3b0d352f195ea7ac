"""`dagger`: full supervision, the upper bound for the learners that get less."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streaming_bls.errors import EventError
from streaming_bls.events.decision import Decision
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.judgement import Judgement
from streaming_bls.learners.search.imitation import imitate
from streaming_bls.learners.search.learner import SearchLearner
from streaming_bls.tasks.base import Task
from streaming_bls.tasks.evidence import at_face_value


class Dagger(SearchLearner):
    """Learns from the right answers (Ross et al. 2011).

    >>> from streaming_bls import Model
    >>> model = Model.train(task="tag", labels=["NOUN", "VERB"], learner="dagger")
    >>> model.learn(model.predict(["bark"]), corrections={0: "VERB"})
    >>> model.predict(["bark"], learn=False).labels
    ['VERB']
    """

    feedback_kinds = ("corrections",)
    family = "softmax"

    @classmethod
    def check_learnable(cls, task: Task, decision: Decision, feedback: Feedback) -> None:
        super().check_learnable(task, decision, feedback)
        feedback = task.read_feedback(feedback)
        if not (feedback.judges_tokens or feedback.has_only_relations):
            raise EventError("invalid_feedback", "dagger needs corrections; marginal takes a loss")

    def study(self, events: Sequence[Judgement]) -> NDArray[np.float64]:
        batch = self.batch_of(events)
        imitate(batch, at_face_value(batch.marks), np.arange(len(events)), True)
        return batch.progress
