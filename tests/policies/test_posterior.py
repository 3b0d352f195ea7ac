"""The lattice against enumeration of every derivation."""

import math
from collections import defaultdict

import numpy as np
import pytest
from numba import njit

from streaming_bls.events.decision import Input
from streaming_bls.policies.posterior import NO_EDGE, build_lattice, new_lattice
from streaming_bls.policies.search import new_scorer
from streaming_bls.tasks.evidence import new_evidence
from tests.support.search import blank, derivations, follow, randomised, rows_after

SENTENCE = Input(["time", "flies", "like", "arrows"])


@njit
def build(search, scorer, evidence, lattice):
    search.system.prepare(evidence, 0, len(evidence.named))
    return build_lattice(search, scorer, evidence, 0, lattice)


def slow_policy(learner, evidence, actions):
    rows = rows_after(learner.search([SENTENCE]), np.array(actions, np.int32))
    legal, _, costs = follow(learner.task.system, evidence, actions)
    weights = np.exp(learner.policy.values[rows].sum(axis=0, dtype=float)[legal])
    return dict(zip(legal, weights / weights.sum(), strict=True)), costs


def slow_posterior(learner, evidence):
    """The probability of each action at each step."""
    steps = defaultdict(float)
    for actions, _ in derivations(learner.task.system, evidence):
        weight = 1.0
        for step, action in enumerate(actions):
            chances, costs = slow_policy(learner, evidence, actions[:step])
            weight *= chances[action] * math.exp(-costs[action])
        for place in enumerate(actions):
            steps[place] += weight
    total = sum(weight for (step, _), weight in steps.items() if step == 0)
    return {place: weight / total for place, weight in steps.items()}


def lattice_of(learner, evidence, beam):
    search = learner.search([SENTENCE], beam)
    steps = len(SENTENCE.tokens) * search.system.steps_per_token
    lattice = new_lattice(steps, learner.policy.values.shape[1], beam, 0.0)
    return lattice, steps, build(search, new_scorer(learner.policy.values, 1.0), evidence, lattice)


@pytest.mark.parametrize(
    ("task", "labels", "named"),
    [("tag", "ABC", [0, 2, 1, 1]), ("chunk", "X", [1, 2, 0, 2]), ("parse", "", [2, 0, 4, 2])],
)
@pytest.mark.parametrize("weights", [[9, -9, 0, 9], [1.5, -0.5, -2, 0.3]])
def test_a_wide_beam_gives_the_exact_posterior(task, labels, named, weights):
    learner = randomised(blank(task, labels))
    evidence = new_evidence(np.array(named, np.int32), np.array(weights, np.float32))
    lattice, steps, _ = lattice_of(learner, evidence, beam=300)
    found = defaultdict(float)
    for step in range(steps):
        for node in lattice.nodes[lattice.first_node[step] : lattice.first_node[step + 1]]:
            index = node["last_edge"]
            while index != NO_EDGE:
                edge = lattice.edges[index]
                target, index = lattice.nodes[edge["target"]], edge["previous"]
                ahead = target["support"] * target["future"] / node["future"]
                found[step, edge["action"]] += node["mass"] * edge["share"] * ahead
    assert found == pytest.approx(slow_posterior(learner, evidence), abs=2e-4)


@pytest.mark.parametrize(("task", "labels"), [("tag", "ABCDE"), ("parse", "")])
def test_pruning_teaches_nothing_where_nothing_is_known(task, labels):
    evidence = new_evidence(np.zeros(4, np.int32), np.zeros(4, np.float32))
    lattice, _, count = lattice_of(randomised(blank(task, labels)), evidence, beam=2)
    nodes = lattice.nodes[:count]
    assert nodes["support"] * nodes["future"] == pytest.approx(1, abs=1e-5)
