"""`bls`: Bandit Learning to Search (Sharaf and Daumé III 2017).

This is the learning half of Algorithm 1, with Algorithm 2. The acting half, which runs earlier and
in another process, is `explorers/deviation.py`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import boolean, int32
from numpy.typing import NDArray

from streaming_bls.compiled import inlined, kernel
from streaming_bls.events.decision import Judged
from streaming_bls.explorers.deviation import NO_STEP
from streaming_bls.learners.cost_sensitive import CostSensitiveLearner
from streaming_bls.learners.costs import (
    UNKNOWN_COST,
    Regressors,
    marked_cost,
    predicted_cost,
    update_one_against_all,
    update_regressors,
)
from streaming_bls.learners.deviating import Logged, record_estimates, replay
from streaming_bls.learners.training_batch import TrainingBatch
from streaming_bls.policies.rollout import first_step
from streaming_bls.policies.search import (
    Scorer,
    Search,
    new_scorer,
    prefetch_action,
    score,
)
from streaming_bls.spec import Spec
from streaming_bls.weights.rows import Row, best_action


class Estimator(NamedTuple):
    rho: Regressors
    reference: Scorer
    local_costs: bool
    # The first roll-out from a deviation: each step's state, and the estimated cost from it on.
    signatures: NDArray[np.int64]
    cost_to_go: NDArray[np.float64]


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
    breadth = 2  # The states that were played, and one roll-out's.

    @classmethod
    def defaults(cls, spec: Spec) -> dict[str, Any]:
        return super().defaults(spec) | {"local_costs": False, "deviation": "uniform"}

    def estimator(self, search: Search) -> Estimator:
        return Estimator(
            self.regressors(),
            new_scorer(self.history.reference, self.sharpness),
            bool(self.spec.settings.local_costs),
            np.empty(len(search.states), np.int64),
            np.empty(len(search.states)),
        )

    def study(self, batch: TrainingBatch, events: Sequence[Judged]) -> None:
        _study(batch, self.logged(events), self.estimator(batch.search))


@kernel
def _study(batch: TrainingBatch, logged: Logged, estimator: Estimator) -> None:
    """Algorithm 1, from the bandit loss on. The regressors learn from every judged sentence."""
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
            estimate_costs(batch, estimator, rollout_policy, actions, deviation.step, costs)
            record_estimates(batch, deviation.step, costs)
            update_one_against_all(batch, deviation.step, costs)
        update_regressors(search, estimator.rho, batch.marks, actions)


@inlined
def estimate_costs(
    batch: TrainingBatch,
    estimator: Estimator,
    rollout_policy: Scorer,
    actions: NDArray[np.int32],
    step: int,
    costs: Row,
) -> None:
    """Algorithm 2: the cost of the whole sentence after each legal action at the deviation."""
    search, rho, taken, steps = batch.search, estimator.rho, actions[step], len(actions)
    roll_in = 0.0
    for earlier in range(step):
        roll_in += predicted_cost(search, rho, earlier, actions[earlier])
    # Other roll-outs stop where they rejoin this one.
    rest = _roll_out(search, estimator, rollout_policy, step, taken, steps, boolean(True))
    if estimator.local_costs:
        costs[taken] = roll_in + _observed_cost(batch, rho, step, taken) + rest
    else:
        costs[taken] = 0
        for played in range(steps):
            costs[taken] += _observed_cost(batch, rho, played, actions[played])
    mask = search.system.masks[search.system.legal(search.states, step)]
    for action in range(len(mask)):
        if mask[action] and action != taken:
            other = int32(action)
            rest = _roll_out(search, estimator, rollout_policy, step, other, steps, boolean(False))
            costs[action] = roll_in + predicted_cost(search, rho, step, other) + rest


@inlined
def _observed_cost(batch: TrainingBatch, rho: Regressors, step: int, action: int) -> float:
    """The mark of a step that was played or, if it has none, the regressors' guess."""
    cost = marked_cost(batch.search, batch.marks, step, action)
    return predicted_cost(batch.search, rho, step, action) if cost == UNKNOWN_COST else cost


@inlined
def _roll_out(
    search: Search,
    estimator: Estimator,
    policy: Scorer,
    step: int,
    action: int,
    steps: int,
    is_first: bool,
) -> float:
    """The regressors' sum over the steps that follow an action. The states go above row `steps`."""
    system, states, cost_to_go = search.system, search.states, estimator.cost_to_go
    state, total = step, 0.0
    for later in range(step + 1, steps):
        system.apply(states, state, action, steps + later)
        state = steps + later
        signature = system.signature(states, state)
        if is_first:
            estimator.signatures[later], cost_to_go[later] = signature, -total
        elif signature == estimator.signatures[later]:
            return total + cost_to_go[later]
        score(search, policy, state)
        action = int32(best_action(policy.scores, system.masks[system.legal(states, state)]))
        total += predicted_cost(search, estimator.rho, state, action)
    if is_first:
        for later in range(step + 1, steps):
            cost_to_go[later] += total
    return total
