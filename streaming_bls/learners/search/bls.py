"""`bls`: Bandit Learning to Search (Sharaf and Daumé III 2017).

This is the learning half of Algorithm 1. The acting half, which runs earlier and in another
process, is `explorers/deviation.py`, and Algorithm 2 is `cost_estimate.py`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streaming_bls.borrowing import borrow
from streaming_bls.compiled import kernel
from streaming_bls.events.judgement import Judgement
from streaming_bls.explorers.deviation import NO_STEP
from streaming_bls.learners.search.cost_estimate import WHOLE_LOSS, Estimator, estimate_costs
from streaming_bls.learners.search.cost_sensitive import CostSensitiveLearner
from streaming_bls.learners.search.costs import regression_errors, update_regressors
from streaming_bls.learners.search.deviating import Logged, record_estimates, replay
from streaming_bls.learners.search.learner import CEILING, token_task
from streaming_bls.learners.search.training_batch import TrainingBatch, update_policy
from streaming_bls.policies.rollout import first_step
from streaming_bls.policies.search import prefetch_action
from streaming_bls.spec import Spec
from streaming_bls.weights.adagrad import AdaGrad

_DAMPING, _DENSE_PACE = 0.2, 2.0
_NOISE_PER_STEP = 0.5  # In the variance of a whole loss, against that of one action's cost.


class Bls(CostSensitiveLearner):
    """Learns from marks, at one step of each sentence.

    >>> from streaming_bls import Model
    >>> model = Model.train(task="tag", labels=["NOUN", "VERB"], learner="bls")
    >>> for _ in range(30):
    ...     shown = model.predict(["bark"])
    ...     model.learn(shown, wrong=[0] if shown.labels == ["NOUN"] else [])
    >>> model.predict(["bark"], learn=False).labels
    ['VERB']
    """

    explorers = ("boltzmann", "epsilon", "greedy", "thompson", "oracle")
    feedback_kinds = ("marks", "corrections")
    family = "bls"

    @classmethod
    def defaults(cls, spec: Spec) -> dict[str, Any]:
        own = {
            "local_costs": False,
            "reuse_marks": False,
            "deviation": "uniform",
            "normalised": True,
        }
        defaults = super().defaults(spec) | own
        if spec.settings.normalised is not False:
            rates = token_task(spec).rates
            defaults["learning_rate"] = rates.normalised
            if spec.settings.explorer != "thompson":
                defaults["temperature"] = rates.normalised_temperature
        return defaults

    @property
    def optimiser(self) -> AdaGrad:
        plain = super().optimiser
        if not self.spec.settings.normalised:
            return plain
        return AdaGrad(plain.rate, _DAMPING, CEILING, _DENSE_PACE, normalised=True)

    def study(self, events: Sequence[Judgement]) -> NDArray[np.float64]:
        batch = self.batch_of(events)
        _study(batch, self.logged(events), self.estimator(batch.search))
        return batch.progress


@kernel
def _study(batch: TrainingBatch, logged: Logged, estimator: Estimator) -> None:
    """Algorithm 1, from the bandit loss on. The regressors learn from every judged sentence."""
    batch = borrow(batch)
    search = batch.search
    costs = np.zeros(len(batch.scorer.scores), np.float32)
    for sentence, deviation in enumerate(logged.deviations):
        if not replay(batch, logged, sentence):
            continue
        actions = logged.actions[first_step(search, sentence) : first_step(search, sentence + 1)]
        for step, action in enumerate(actions):
            prefetch_action(search, estimator.rho.table.values, step, action)
        if deviation.step != NO_STEP:
            rollout_policy = estimator.reference if deviation.by_reference else batch.scorer
            step, normalised = deviation.step, batch.optimiser.normalised
            modelled = estimate_costs(batch, estimator, rollout_policy, actions, step, costs)
            record_estimates(batch, step, costs)
            # A whole loss holds the luck of every other token. It must not set the level that all
            # the actions are measured from, and its own example weighs less.
            taken, luck, weight = actions[step], 0.0, 1.0
            if normalised and estimator.marks_used == WHOLE_LOSS:
                luck, weight = costs[taken] - modelled, 1 / (1 + _NOISE_PER_STEP * len(actions))
            costs[taken] -= luck
            regression_errors(batch, step, costs, normalised)
            costs[taken] = weight * (costs[taken] + luck)
            update_policy(batch, step, costs)
        update_regressors(search, estimator.rho, batch.marks, actions)
