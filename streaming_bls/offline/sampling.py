"""Weighing logged outputs by how likely a model is to show them."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from streaming_bls.events.decision import Decision, Input, Output
from streaming_bls.learners.loglinear.learner import LogLinearLearner
from streaming_bls.offline.estimators import Samples
from streaming_bls.policies.inference import distribution_of, log_probability, part_scores
from streaming_bls.scores.bleu import bleu_counts, sentence_bleu
from streaming_bls.tasks.documents import split_output
from streaming_bls.text.documents import split_input
from streaming_bls.weights.random import Random

_DRAWS = 4  # For the expected features. Fewer add variance, never bias.
_MOST_LOG_WEIGHT = 100.0  # Only against overflow: one such weight leaves no support.


def is_sampled(decision: Decision) -> bool:
    """Whether the whole output was drawn, with a probability that the log has."""
    return decision.output.explored and decision.output.step is None


def weigh_best(
    decisions: Sequence[Decision], losses: Sequence[float], best: Sequence[Output]
) -> Samples:
    """For a model of any learner that always shows its `best` output."""
    chances = [
        0.0 if _identity(decision.output) == _identity(output) else -math.inf
        for decision, output in zip(decisions, best, strict=True)
    ]
    return _samples(decisions, losses, best, chances, [best])


def weigh_sampled(
    learner: LogLinearLearner,
    decisions: Sequence[Decision],
    losses: Sequence[float],
    best: Sequence[Output],
    random: Random,
) -> Samples:
    """For a model that samples, as it does while it learns; of a pair, the first output."""
    inputs = [decision.input for decision in decisions]
    chances = [_log_chance(learner, decision) for decision in decisions]
    # Each input's draws are made together, while its forest is still at hand.
    drawn = learner.explore([given for given in inputs for _ in range(_DRAWS)], random)
    draws = [[output for output, _ in drawn[first::_DRAWS]] for first in range(_DRAWS)]
    return _samples(decisions, losses, best, chances, draws)


def _log_chance(learner: LogLinearLearner, decision: Decision) -> float:
    table, scale = learner.descent.table.values, learner.descent.scale[0]
    inputs, chance = split_input(decision.input), 0.0
    outputs = split_output(decision.input, decision.output, learner.task)
    for structure, given, output in zip(
        learner.policy.structures(inputs), inputs, outputs, strict=True
    ):
        parts = learner.policy.parts(structure, given, output)
        distribution = distribution_of(structure, part_scores(structure, table, scale))
        chance += -math.inf if parts is None else log_probability(distribution, parts)
    return chance


def _samples(
    decisions: Sequence[Decision],
    losses: Sequence[float],
    best: Sequence[Output],
    log_chances: Sequence[float],
    draws: Sequence[Sequence[Output]],
) -> Samples:
    def features(outputs: Sequence[Output]) -> list[list[float]]:
        rows = zip(decisions, outputs, best, strict=True)
        return [_features(decision.input, output, top) for decision, output, top in rows]

    logged = np.array([decision.output.log_probability for decision in decisions])
    return Samples(
        np.array(losses),
        np.exp(np.minimum(np.array(log_chances) - logged, _MOST_LOG_WEIGHT)),
        np.array(features([decision.output for decision in decisions])),
        np.mean([features(outputs) for outputs in draws], axis=0),
    )


def _identity(output: Output) -> Any:
    """What a logged probability is of. Several derivations can give one translation."""
    if output.translation is not None:
        return output.translation, output.derivation
    return output.ranking[0] if output.ranking else output.labels


def _features(given: Input, output: Output, best: Output) -> list[float]:
    """How far an output is from the model's best, and how sure the model is of that."""
    distance = _distance(output, best)
    doubt = 1 - fmean(best.confidence or [1.0])
    brevity = 1 / max(1, len(given.candidates or given.tokens))
    return [1.0, float(distance > 0), distance, distance**2, doubt, doubt * distance, brevity]


def _distance(output: Output, best: Output) -> float:
    if output.ranking and best.ranking:
        return best.ranking.index(output.ranking[0]) / len(best.ranking)
    if output.labels and best.labels:
        return fmean(a != b for a, b in zip(output.labels, best.labels, strict=True))
    words, best_words = (output.translation or "").split(), (best.translation or "").split()
    return 1 - sentence_bleu(bleu_counts(words, [best_words]))
