"""Expected loss minimisation (Sokolov et al. 2016): descend on E[loss(y)], y drawn under w."""

from typing import Any, NamedTuple

from streaming_bls.learners.loglinear.gradients import Objective, Trial
from streaming_bls.learners.loglinear.learner import LogLinearLearner


class ExpectedLossObjective(NamedTuple):
    """s = loss(y) (phi(y) - E[phi])"""

    paired: bool = False

    def weigh(self, trial: Trial, importance: float) -> tuple[float, float]:
        return trial.first_loss, importance


class ExpectedLoss(LogLinearLearner):
    """Learns from the loss of a sampled output.

    >>> from streaming_bls import Model
    >>> model = Model.train(task="tag", labels=["NOUN", "VERB"], learner="el")
    >>> for _ in range(30):
    ...     shown = model.predict(["bark"])
    ...     model.learn(shown, loss=float(shown.labels != ["VERB"]))
    >>> model.predict(["bark"], learn=False).labels
    ['VERB']
    """

    plain_rate = 2e-3
    adagrad_rate = 0.05

    @staticmethod
    def objective(settings: Any) -> Objective:
        return ExpectedLossObjective()
