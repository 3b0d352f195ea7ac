"""Figure 3 of the BLS paper: both cost estimators at the same deviations, against the truth."""

import numpy as np
from numpy.typing import NDArray

from simulators.support.standard import read_scenario, reference_policy
from streaming_bls.compiled import kernel
from streaming_bls.events.decision import Decision
from streaming_bls.events.judgement import WRONG
from streaming_bls.learners.search.bls import Bls
from streaming_bls.learners.search.cost_estimate import Estimator, estimate_costs
from streaming_bls.learners.search.deviating import Logged, replay
from streaming_bls.learners.search.lols import importance_sample
from streaming_bls.learners.search.training_batch import TrainingBatch
from streaming_bls.policies.rollout import roll_out
from streaming_bls.settings.simulation import UserSettings
from streaming_bls.simulation.user import SimulatedUser
from streaming_bls.weights.random import new_random

ESTIMATORS = ("doubly robust", "importance sampling")
STATISTICS = ("variance", "bias", "squared error")
WINDOWS = 12
_TRUTH = 2


def estimator_statistics(scenario: str, seed: int) -> NDArray[np.float64]:
    """As [statistic, estimator, window], over one run of `bls` with uniform deviations."""
    learner = reference_policy(scenario, learner="bls", explorer="epsilon", seed=seed)
    assert isinstance(learner, Bls)
    stream, random = read_scenario(scenario).stream, new_random(seed)
    user = SimulatedUser(learner.spec.task, ["marks"], UserSettings(), seed)
    windows: list[list[NDArray[np.float32]]] = [[] for _ in range(WINDOWS)]
    for number, example in enumerate(stream):
        ((output, _),) = learner.explore([example.input], random)
        feedback = user.judge("0", example, output, None, output.confidence)
        assert feedback is not None
        events = [learner.task.judge(Decision("0", 0, example.input, output), feedback)]
        if output.step is not None:
            batch = learner.training_batch([example.input], learner.task.marks(events))
            # The gold labels only measure the estimates; the learner's own state stays as it is.
            batch = batch._replace(calibration=batch.calibration.copy())
            gold = learner.task.gold_marks([example]).named
            costs = _costs(batch, learner.logged(events), learner.estimator(batch.search), gold)
            windows[number * WINDOWS // len(stream)].append(costs)
        learner.learn(events)
    return np.stack([_statistics(np.hstack(window)) for window in windows], axis=-1)


def _statistics(costs: NDArray[np.float32]) -> NDArray[np.float64]:
    estimates = costs[:_TRUTH].astype(float)
    errors = estimates - costs[_TRUTH]
    return np.array([estimates.var(axis=1), errors.mean(axis=1), (errors**2).mean(axis=1)])


@kernel
def _costs(
    batch: TrainingBatch, logged: Logged, estimator: Estimator, gold: NDArray[np.int32]
) -> NDArray[np.float32]:
    """For each legal action at the deviation: the two estimates, and its roll-out's true cost."""
    search, own, deviation = batch.search, batch.own, logged.deviations[0]
    costs = np.zeros((3, len(batch.scorer.scores)), np.float32)
    replay(batch, logged, 0)
    estimate_costs(batch, estimator, batch.scorer, logged.actions, deviation.step, costs[0])
    loss = (batch.marks.verdicts == WRONG).sum()
    importance_sample(logged.actions[deviation.step], loss, deviation.probability, costs[1])
    legal = np.flatnonzero(search.system.masks[search.system.legal(search.states, deviation.step)])
    for action in legal:
        for step in range(deviation.step):
            own.actions[step] = logged.actions[step]
        own.actions[deviation.step] = action
        roll_out(search, batch.scorer, own, 0, deviation.step + 1)
        costs[_TRUTH, action] = (own.values != gold).sum()
    return costs[:, legal]
