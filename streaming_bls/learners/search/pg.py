"""`pg`: the policy gradient baseline of section 3.5, on the same one-step deviations as `bls`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streaming_bls.borrowing import borrow
from streaming_bls.compiled import kernel
from streaming_bls.events.judgement import Judgement
from streaming_bls.explorers.deviation import NO_STEP
from streaming_bls.learners.search.cost_estimate import Estimator, estimate_costs
from streaming_bls.learners.search.costs import predicted_cost, update_regressors
from streaming_bls.learners.search.deviating import DeviatingLearner, Logged, replay
from streaming_bls.learners.search.training_batch import TrainingBatch, update_policy
from streaming_bls.policies.rollout import first_step
from streaming_bls.policies.search import score
from streaming_bls.spec import Spec
from streaming_bls.weights.adagrad import AdaGrad
from streaming_bls.weights.random import uniform
from streaming_bls.weights.rows import softmax

_DAMPING_WITH_BASELINE = 0.01  # Its gradients are small.


class PolicyGradient(DeviatingLearner):
    """Learns from marks, by a gradient step on the action that it tried.

    >>> from streaming_bls import Model
    >>> model = Model.train(task="tag", labels=["NOUN", "VERB"], learner="pg")
    >>> for _ in range(30):
    ...     shown = model.predict(["bark"])
    ...     model.learn(shown, wrong=[0] if shown.labels == ["NOUN"] else [])
    >>> model.predict(["bark"], learn=False).labels
    ['VERB']
    """

    explorers = ("epsilon", "boltzmann")
    feedback_kinds = ("marks", "corrections")
    family = "pg"
    damping = 1.0

    @classmethod
    def defaults(cls, spec: Spec) -> dict[str, Any]:
        defaults = super().defaults(spec) | {"baseline": True}
        if spec.settings.baseline is False:
            return defaults | {"learning_rate": 0.005}
        seldom = {"epsilon": 0.02} if spec.settings.explorer != "boltzmann" else {}
        return defaults | {"learning_rate": 0.05} | seldom

    @property
    def optimiser(self) -> AdaGrad:
        plain = super().optimiser
        return (
            plain._replace(damping=_DAMPING_WITH_BASELINE) if self.spec.settings.baseline else plain
        )

    def study(self, events: Sequence[Judgement]) -> NDArray[np.float64]:
        batch = self.batch_of(events)
        has_baseline = bool(self.spec.settings.baseline)
        _study(batch, self.logged(events), self.estimator(batch.search), has_baseline)
        return batch.progress


@kernel
def _study(batch: TrainingBatch, logged: Logged, estimator: Estimator, has_baseline: bool) -> None:
    """Equation 1. The return is minus the regressors' costs from the deviation on, and the step is
    weighted by the policy's probability of the action over the logged one.

    With a baseline, the policy's expected return is subtracted. A greedy action then teaches too,
    so a sentence with no deviation is learned at a random step.
    """
    batch = borrow(batch)
    search, scorer, rho = batch.search, batch.scorer, estimator.rho
    gradient = np.empty(len(scorer.scores), np.float32)
    costs = np.zeros(len(scorer.scores), np.float32)
    for sentence, deviation in enumerate(logged.deviations):
        if not replay(batch, logged, sentence):
            continue
        actions = logged.actions[first_step(search, sentence) : first_step(search, sentence + 1)]
        update_regressors(search, rho, batch.marks, actions)
        step = deviation.step
        if step == NO_STEP and not has_baseline:
            continue
        if step == NO_STEP:
            step = int(uniform(batch.random) * len(actions))
        taken, advantage = actions[step], 0.0
        score(search, scorer, step)
        mask = search.system.masks[search.system.legal(search.states, step)]
        softmax(scorer.scores, mask, 1.0, gradient)
        importance = gradient[taken] / deviation.probability
        if has_baseline:
            costs[taken] = estimate_costs(batch, estimator, scorer, actions, step, costs)
            importance = min(importance, 1.0)
            for action in range(len(costs)):
                advantage += gradient[action] * (costs[action] - costs[taken])
        else:
            for later in range(step, len(actions)):
                advantage -= predicted_cost(search, rho, later, actions[later])
        for action in range(len(gradient)):
            gradient[action] = advantage * importance * (gradient[action] - (action == taken))
        update_policy(batch, step, gradient)
