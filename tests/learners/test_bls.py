"""The two cost estimators against the paper's algorithms, written out slowly."""

import math

import numpy as np
import pytest
from numba import njit

from simulators.support.learning import learn
from streaming_bls.events.decision import Decision, Input, Output
from streaming_bls.events.feedback import Feedback
from streaming_bls.explorers.thompson import chance_of_being_best
from streaming_bls.learners import build_learner
from streaming_bls.learners.search.cost_estimate import estimate_costs
from streaming_bls.learners.search.deviating import replay
from streaming_bls.tasks.evidence import at_face_value
from streaming_bls.weights.random import new_random
from streaming_bls.weights.table import USED
from tests.support.search import (
    blank,
    decide,
    follow,
    marks,
    randomised,
    reference,
    rows_after,
    stream,
)


@njit
def estimate(batch, logged, estimator):
    costs = np.zeros(len(batch.scorer.scores), np.float32)
    replay(batch, logged, 0)
    estimate_costs(batch, estimator, batch.scorer, logged.actions, logged.deviations[0].step, costs)
    return costs


def slow_estimate(learner, decision, feedback):
    system, inputs = learner.task.system, [decision.input]
    evidence = at_face_value(learner.task.marks([learner.task.judge(decision, feedback)]))
    played, step = learner.task.actions([decision.output]).tolist(), decision.output.step

    def scores(table, actions):
        return table.values[rows_after(learner.search(inputs), np.array(actions, np.int32))].sum(
            axis=0
        )

    def decided(actions):
        before, after = (follow(system, evidence, it)[1] for it in (actions[:-1], actions))
        return [token for token in range(len(after)) if before[token] != after[token]]

    def rho(actions):
        cost = np.clip(1 - scores(learner.rho, actions[:-1])[actions[-1]], 0, 1)
        for token in decided(actions) if learner.spec.settings.reuse_marks else ():
            is_shown = follow(system, evidence, actions)[1][token] == evidence.named[token]
            if is_shown or token not in feedback.wrong:
                cost = is_shown == (token in feedback.wrong)
        return float(cost) if decided(actions) else 0

    costs = {}
    for action in follow(system, evidence, played[:step])[0]:
        path = [*played[:step], action]
        while len(path) < len(played):
            path.append(
                max(follow(system, evidence, path)[0], key=scores(learner.policy, path).__getitem__)
            )
        costs[action] = sum(rho(path[: steps + 1]) for steps in range(len(path)))
    taken = played[: step + 1]
    mark = sum(token in feedback.wrong for token in decided(taken))
    local = costs[played[step]] - rho(taken) + mark
    return costs | {
        played[step]: local if learner.spec.settings.local_costs else len(feedback.wrong)
    }


@pytest.mark.parametrize("task", ["chunk", "parse"])
@pytest.mark.parametrize("options", [(), ("local_costs",), ("local_costs", "reuse_marks")])
def test_the_estimate_is_algorithm_2(task, options):
    learner = reference(task, "bls", temperature=0.5, **dict.fromkeys(options, True))
    examples = stream(task)[:25]
    for example, decision in zip(
        examples, decide(learner, [it.input for it in examples]), strict=True
    ):
        feedback = marks(learner, example, decision)
        events = [learner.task.judge(decision, feedback)]
        batch = learner.training_batch([decision.input], learner.task.marks(events))
        costs = estimate(batch, learner.logged(events), learner.estimator(batch.search))
        expected = slow_estimate(learner, decision, feedback)
        assert {action: costs[action] for action in expected} == pytest.approx(expected, abs=1e-3)


def test_importance_sampling_divides_the_loss_by_the_logged_probability():
    output = Output(["A", "B", "A"], step=1, log_probability=math.log(0.25))
    event = Decision("1", 0, Input(["x", "y", "z"]), output), Feedback("1", wrong=[1, 2])
    progress = learn(blank("tag", "ABC", "lols"), [event])
    assert (progress.estimates, progress.estimate_sum, progress.estimate_squares) == (3, 8, 64)


@pytest.mark.parametrize("name", ["bls", "lols", "pg"])
def test_a_crossed_out_deviation_becomes_less_likely(name):
    learner, given = randomised(blank("tag", "ABC", name), 0.01), Input(["x"])
    rows = rows_after(learner.search([given]), np.array([], np.int32))
    learner.policy.values[rows] += 0.02
    if name != "lols":
        learner.rho.values[rows] = 0.03
    before = learner.policy.values[rows].sum(axis=0)
    output = Output(["B"], step=0, log_probability=math.log(0.5))
    learn(learner, [(Decision("1", 0, given, output), Feedback("1", wrong=[0]))])
    change = learner.policy.values[rows].sum(axis=0) - before
    assert change[1] < 0 < min(change[0], change[2])


def test_regret_deviates_where_the_regressors_know_better():
    learner, given = blank("tag", "AB", "bls", deviation="regret"), Input(["x", "y", "z"])
    learner.policy.values[:, 0] = learner.rho.values[:, 0] = 0.04
    rows = [rows_after(learner.search([given]), np.zeros(at, np.int32)) for at in range(3)]
    learner.rho.values[np.setdiff1d(rows[1], [rows[0], rows[2]])] = [-0.1, 0.1, *[0] * 6]
    learner.policy.flags[:] = learner.rho.flags[:] = USED  # No other rows are published.
    served = build_learner(learner.spec, learner.state.whole_policy())
    steps = [each.output.step for each in decide(served, [given] * 100)]
    assert steps.count(1) > 95


def test_pg_learns_from_a_sentence_without_a_deviation_only_with_its_baseline():
    for baseline in (True, False):
        learner = blank("tag", "AB", "pg", baseline=baseline)
        shown = Decision("1", 0, Input(["x"]), Output(["B"]))
        assert learn(learner, [(shown, Feedback("1", wrong=[]))]).updates == baseline


def test_thompsons_probabilities_equal_those_of_sampling():
    chance = np.random.default_rng(0)
    integrate = njit(lambda *arguments: chance_of_being_best(*arguments))
    for _ in range(10):
        means, out = chance.normal(0, 0.3, (2, 8)).astype(np.float32)
        mask, scratch = np.array([1, 1, 0, 1, 1, 1, 0, 1], np.float32), np.zeros((3, 8))
        scratch[0] = 10 ** chance.uniform(-1.7, -0.3, 8)
        draws = np.where(mask, chance.normal(means, scratch[0], (100_000, 8)), -np.inf)
        integrate(means, mask, scratch, out)
        assert out == pytest.approx(np.bincount(draws.argmax(axis=1), minlength=8) / 1e5, abs=0.008)


def test_the_oracle_explorer_plays_the_gold_action():
    learner, examples = reference("tag", "bls", explorer="oracle"), stream("tag")
    outputs = learner.explore_by_oracle(examples, new_random(0))
    assert all(
        it.labels[it.step] == gold.labels[it.step]
        for it, gold in zip(outputs, examples, strict=True)
    )


def trained(**settings):
    learner, policies = reference("tag", "bls", local_costs=True, **settings), []
    for example in stream("tag")[:48]:
        decision = decide(learner, [example.input], len(policies))[0]
        learn(learner, [(decision, marks(learner, example, decision))])
        policies.append(learner.policy.values.copy())
    return learner, policies[15::16]


def test_the_averaged_policy_is_the_mean_of_the_checkpoints():
    learner, checkpoints = trained(exploit="averaged")
    assert np.allclose(learner.best_values(), np.mean(checkpoints, axis=0), atol=1e-6)
    assert not np.allclose(learner.best_values(), learner.policy.values, atol=1e-4)


def test_past_policies_are_drawn_evenly_from_the_checkpoints():
    drawn = []
    for seed in range(15):
        learner, checkpoints = trained(exploit="past", seed=seed)
        for past in learner.history.exploited:
            drawn.append([np.array_equal(past, it) for it in checkpoints].index(True))
    assert np.bincount(drawn).min() > 10


def test_the_reference_rolls_out_in_a_share_beta_of_the_deviations():
    learner = reference("tag", "bls", beta=0.3, explorer="greedy")
    learner.policy.values[:] = 0  # It now answers the first label, and the reference does not.
    outputs = [it.output for it in decide(learner, [stream("tag")[0].input] * 2_000)]
    assert np.mean([it.reference_rollout for it in outputs]) == pytest.approx(0.3, abs=0.04)
    for output in (it for it in outputs if it.step == 0):
        assert (len(set(output.labels)) > 1) == output.reference_rollout
