"""Small log-linear problems, with every output and its features listed the slow way."""

from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from scipy.special import softmax

from streaming_bls.events.decision import Input, Output
from streaming_bls.events.prediction import Candidate
from streaming_bls.learners import build_learner
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.spec import Spec

LABELS = {"tag": ("N", "O", "V"), "chunk": ("B-A", "B-B", "I-A", "I-B", "O"), "rerank": ()}
SHAPES = [("tag", 1), ("tag", 2), ("chunk", 1), ("chunk", 2), ("rerank", None)]
SENTENCE = Input(["the", "cat", "the"])
CANDIDATES = Input(
    candidates=[
        Candidate("a", {"lm": -4.0, "words": 3}, "the cat sat"),
        Candidate("b", {"lm": -2.5, "words": 2, "rare": 1}, "cat sat"),
        Candidate("c", {"lm": -3.0, "words": 5}, "the cat sat on it"),
        Candidate("d", {"lm": -6.0, "words": 1, "rare": -2}, "it"),
    ]
)


class Listed(NamedTuple):
    learner: Any
    given: Input
    structure: Any
    outputs: list[Output]
    features: np.ndarray  # [output, row, column]

    def scores(self, weights=None):
        weights = self.learner.weights if weights is None else weights
        return np.einsum("orc,rc->o", self.features, weights.astype(float))

    def probabilities(self, sign=1, weights=None):
        return softmax(sign * self.scores(weights))

    def parts(self, output):
        return self.learner.policy.parts(self.structure, self.given, output)

    def whole(self, gradient):
        """A gradient over the structure's rows, as one over the whole table."""
        table = np.zeros(self.features.shape[1:])
        table[self.structure.rows[: len(gradient)]] = gradient
        return table


def new_learner(task, learner="el", **settings):
    settings = LearningSettings(learner=learner, **{"bits": 8, **settings})
    return build_learner(Spec(task=task, settings=settings, labels=LABELS[task]))


def listed(task, order, learner="el", spread=0.2, given=None, **settings):
    """A learner with random weights, and all its outputs for one small input."""
    learner = new_learner(task, learner, order=order, bits=5, **settings)
    values = learner.descent.table.values
    values[:] = np.random.default_rng(1).normal(0, spread, values.shape)
    given = given or (CANDIDATES if task == "rerank" else SENTENCE)
    (structure,) = learner.policy.structures([given])
    if task == "rerank":
        outputs = [Output(ranking=[place]) for place in range(len(given.candidates))]
        features = [_candidate_features(learner, given, place) for place in range(len(outputs))]
    else:
        sequences = product(LABELS[task], repeat=len(given.tokens))
        outputs = [Output(labels=list(each)) for each in sequences if _is_legal(each)]
        features = [_chain_features(learner, structure, each.labels, order) for each in outputs]
    return Listed(learner, given, structure, outputs, np.array(features))


def _is_legal(labels):
    return all(
        previous in ("B" + label[1:], label)
        for previous, label in pairwise(["O", *labels])
        if label.startswith("I-")
    )


def _chain_features(learner, lattice, labels, order):
    features = np.zeros(learner.weights.shape)
    count = len(learner.spec.labels)
    numbers = [learner.spec.labels.index(label) for label in ["O", "O", *labels]]
    for token, slots in enumerate(lattice.slots):
        previous, label = numbers[token + 1 : token + 3]
        oldest_row = len(features) - count + numbers[token + 2 - order]
        for row in [*lattice.rows[slots], oldest_row]:
            features[row, label] += 1
            if order == 2:
                features[row, count + previous * count + label] += 1
    return features


def _candidate_features(learner, given, place):
    features = np.zeros(learner.weights.shape)
    features[-1] = -np.log(place + 1)
    for name, value in given.candidates[place].features.items():
        values = [each.features.get(name) for each in given.candidates]
        features[learner.policy.row_of(name)] += value - (0 if None in values else min(values))
    return features


@njit
def expected_parts(structure, distribution):
    return structure.expect(distribution.chart)


@njit
def features_of(structure, amounts, width):
    return structure.sum_features(amounts, width)
