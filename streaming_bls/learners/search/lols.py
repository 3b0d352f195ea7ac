"""`lols`: bandit LOLS (Chang et al. 2015), which estimates costs by importance sampling."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streaming_bls.borrowing import borrow
from streaming_bls.compiled import inlined, kernel
from streaming_bls.events.judgement import Judgement
from streaming_bls.explorers.deviation import NO_STEP
from streaming_bls.learners.search.cost_sensitive import CostSensitiveLearner
from streaming_bls.learners.search.costs import update_one_against_all
from streaming_bls.learners.search.deviating import Logged, record_estimates, replay
from streaming_bls.learners.search.training_batch import TrainingBatch
from streaming_bls.policies.rollout import first_step
from streaming_bls.weights.rows import Row, fill


class Lols(CostSensitiveLearner):
    """Learns from a loss, at one step of each sentence.

    >>> from streaming_bls import Model
    >>> model = Model.train(task="tag", labels=["NOUN", "VERB"], learner="lols")
    >>> for _ in range(30):
    ...     shown = model.predict(["bark"])
    ...     model.learn(shown, loss=float(shown.labels != ["VERB"]))
    >>> model.predict(["bark"], learn=False).labels
    ['VERB']
    """

    explorers = ("epsilon", "boltzmann", "thompson")
    feedback_kinds = ("marks", "loss", "corrections")
    family = "lols"
    has_regressors = False

    def study(self, events: Sequence[Judgement]) -> NDArray[np.float64]:
        batch = self.batch_of(events)
        _study(batch, self.logged(events), np.array([*map(self._errors, events)]))
        return batch.progress

    def _errors(self, judgement: Judgement) -> float:
        """The bandit loss as a count of wrong tokens."""
        if judgement.verdicts:
            return float(judgement.errors)
        return (judgement.loss or 0) / self.task.loss_per_error(judgement.decision.output)


@kernel
def _study(batch: TrainingBatch, logged: Logged, losses: NDArray[np.float64]) -> None:
    batch = borrow(batch)
    costs = np.empty(len(batch.scorer.scores), np.float32)
    for sentence, deviation in enumerate(logged.deviations):
        if replay(batch, logged, sentence) and deviation.step != NO_STEP:
            taken = logged.actions[first_step(batch.search, sentence) + deviation.step]
            importance_sample(taken, losses[sentence], deviation.probability, costs)
            record_estimates(batch, deviation.step, costs)
            update_one_against_all(batch, deviation.step, costs)


@inlined
def importance_sample(taken: int, loss: float, probability: float, costs: Row) -> None:
    """Section 2.1: unbiased, at the price of its variance."""
    fill(costs, 0)
    costs[taken] = loss / probability
