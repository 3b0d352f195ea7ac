"""Small search learners, and a way to run their compiled operations from Python."""

from functools import cache

import numpy as np
from numba import njit

from streaming_bls.corpora.generated import generate
from streaming_bls.events.decision import Decision, Output
from streaming_bls.events.feedback import Feedback
from streaming_bls.learners import build_learner
from streaming_bls.learners.reference import train_reference
from streaming_bls.policies.search import begin, find_rows
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.spec import Spec
from streaming_bls.weights.random import new_random


@cache
def stream(task, sentences=300):
    return generate("chat", task, sentences, seed=1)


@cache
def _trained(task, settings, extra_labels):
    labels = {label for example in stream(task) for label in example.labels} | {*extra_labels}
    learner = train_reference(
        Spec(task=task, settings=settings), generate("news", task, 60), labels
    )
    return learner.spec, learner.state.export()


def reference(task, learner="marginal", extra_labels=(), **settings):
    return build_learner(
        *_trained(task, LearningSettings(learner=learner, bits=14, **settings), extra_labels)
    )


def blank(task, labels=(), learner="marginal", columns=0, **settings):
    settings = LearningSettings(learner=learner, bits=12, **settings)
    return train_reference(Spec(task=task, settings=settings, columns=columns), [], labels)


def randomised(learner, spread=0.15, seed=0):
    values = learner.policy.values
    values[:] = np.random.default_rng(seed).normal(0, spread, values.shape)
    return learner


def decide(learner, inputs, seed=0):
    decisions = [Decision(str(at), 0, given, Output()) for at, given in enumerate(inputs)]
    learner.decide(decisions, new_random(seed))
    return decisions


def marks(learner, example, decision):
    pairs = zip(learner.task.answers(example), learner.task.answers(decision.output), strict=True)
    return Feedback(
        decision.id, wrong=[at for at, (gold, shown) in enumerate(pairs) if gold != shown]
    )


def same_state(one, other):
    ours, theirs = one.state.export(), other.state.export()
    return ours.keys() == theirs.keys() and all(np.array_equal(ours[it], theirs[it]) for it in ours)


@njit
def _follow(system, length, actions, evidence):
    states = np.empty((len(actions) + 1, system.state_size), np.int32)
    values, costs = np.full(length, -1), np.empty(system.masks.shape[1], np.float32)
    system.start(states, 0, 0, length)
    for step, action in enumerate(actions):
        token, value = system.decides(states, step, action)
        if token >= 0:
            values[token] = value
        system.apply(states, step, action, step + 1)
    if len(actions) < length * system.steps_per_token:
        system.prepare(evidence, 0, length)
        system.costs(states, len(actions), evidence, costs)
    return system.masks[system.legal(states, len(actions))].copy(), values, costs


def follow(system, evidence, actions):
    """After some actions: the legal ones, the values decided so far, and the oracle's costs."""
    mask, values, costs = _follow(system, len(evidence.named), np.array(actions, int), evidence)
    return np.flatnonzero(mask).tolist(), values.tolist(), costs


def derivations(system, evidence, actions=()):
    """Every finished derivation that begins with `actions`, with its output."""
    legal, values, _ = follow(system, evidence, actions)
    if len(actions) == len(evidence.named) * system.steps_per_token:
        yield actions, values
        return
    for action in legal:
        yield from derivations(system, evidence, (*actions, action))


def is_tree(heads):
    def reaches_root(token):
        for _ in heads:
            token = heads[token - 1] if token else 0
        return token == 0

    return all(0 <= head <= len(heads) for head in heads) and all(map(reaches_root, heads))


@njit
def rows_after(search, actions):
    begin(search, 0)
    for step, action in enumerate(actions):
        search.system.apply(search.states, step, action, step + 1)
    find_rows(search, len(actions))
    return search.rows.copy()
