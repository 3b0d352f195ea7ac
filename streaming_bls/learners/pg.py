"""`pg`: the policy gradient baseline of section 3.5, on the same one-step deviations as `bls`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streaming_bls.compiled import kernel
from streaming_bls.events.decision import Judged
from streaming_bls.explorers.deviation import NO_STEP
from streaming_bls.learners.costs import Regressors, predicted_cost, update_regressors
from streaming_bls.learners.deviating import DeviatingLearner, Logged, replay
from streaming_bls.learners.training_batch import TrainingBatch, update_policy
from streaming_bls.policies.rollout import first_step
from streaming_bls.policies.search import score
from streaming_bls.spec import Spec
from streaming_bls.weights.rows import softmax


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
        return super().defaults(spec) | {"learning_rate": 0.005}

    def study(self, batch: TrainingBatch, events: Sequence[Judged]) -> None:
        _study(batch, self.logged(events), self.regressors())


@kernel
def _study(batch: TrainingBatch, logged: Logged, rho: Regressors) -> None:
    """Equation 1. The return is minus the regressors' costs from the deviation on, and the step is
    weighted by the policy's probability of the action over the logged one."""
    search, scorer = batch.search, batch.scorer
    gradient = np.empty(len(scorer.scores), np.float32)
    for sentence, deviation in enumerate(logged.deviations):
        if not replay(batch, logged, sentence):
            continue
        actions = logged.actions[first_step(search, sentence) : first_step(search, sentence + 1)]
        update_regressors(search, rho, batch.marks, actions)
        if deviation.step == NO_STEP:
            continue
        step, taken, returns = deviation.step, actions[deviation.step], 0.0
        for later in range(step, len(actions)):
            returns -= predicted_cost(search, rho, later, actions[later])
        score(search, scorer, step)
        mask = search.system.masks[search.system.legal(search.states, step)]
        softmax(scorer.scores, mask, 1.0, gradient)
        weight = returns * gradient[taken] / deviation.probability
        for action in range(len(gradient)):
            gradient[action] = weight * (gradient[action] - (action == taken))
        update_policy(batch, step, gradient)
