"""Expected loss minimisation (Sokolov et al. 2016): descend on E[loss(y)], y drawn under w."""

from typing import Any, NamedTuple

from streaming_bls.learners.gradients import Objective, Trial
from streaming_bls.learners.loglinear import LogLinearLearner


class ExpectedLossObjective(NamedTuple):
    """s = loss(y) (phi(y) - E[phi])"""

    paired: bool = False

    def weigh(self, trial: Trial, importance: float) -> tuple[float, float]:
        return trial.first_loss, importance


class ExpectedLoss(LogLinearLearner):
    plain_rate = 2e-3
    adagrad_rate = 0.05

    @staticmethod
    def objective(settings: Any) -> Objective:
        return ExpectedLossObjective()
