"""Cross-entropy minimisation (Sokolov et al. 2016): descend on -sum of gain(y) log p(y).

It is the one convex objective of the three. The gain is 1 - loss.
"""

from typing import Any, NamedTuple

import numpy as np

from streaming_bls.learners.loglinear.gradients import Objective, Trial
from streaming_bls.learners.loglinear.learner import LogLinearLearner
from streaming_bls.spec import Spec


class CrossEntropyObjective(NamedTuple):
    """s = gain(y) / max(p(y), clip) (E[phi] - phi(y))"""

    clip: float
    paired: bool = False

    def weigh(self, trial: Trial, importance: float) -> tuple[float, float]:
        # Dividing by the logged probability already corrects for late feedback.
        return (trial.first_loss - 1) / max(np.exp(trial.logged), self.clip), 1.0


class CrossEntropy(LogLinearLearner):
    """Learns to repeat the sampled outputs that had a low loss.

    >>> from streaming_bls import Model
    >>> model = Model.train(task="tag", labels=["NOUN", "VERB"], learner="ce")
    >>> for _ in range(30):
    ...     shown = model.predict(["bark"])
    ...     model.learn(shown, loss=float(shown.labels != ["VERB"]))
    >>> model.predict(["bark"], learn=False).labels
    ['VERB']
    """

    plain_rate = 1e-5
    adagrad_rate = 0.02

    @staticmethod
    def objective(settings: Any) -> Objective:
        return CrossEntropyObjective(float(settings.clip))

    @classmethod
    def defaults(cls, spec: Spec) -> dict[str, Any]:
        return {"clip": 0.01} | super().defaults(spec)
