"""The distribution that weights give a structure, for kernels and for Python alike."""

from typing import Any, NamedTuple

from streaming_bls.compiled import kernel
from streaming_bls.policies.structure import Parts, PerPart, Rows, Structure
from streaming_bls.weights.random import Random


class Distribution(NamedTuple):
    scores: PerPart
    log_z: float
    chart: Any


@kernel
def part_scores(structure: Structure, weights: Rows, scale: float) -> PerPart:
    """The scores under `scale` times `weights`."""
    scores = structure.score_parts(weights)
    for part in range(len(scores)):
        scores[part] *= scale
    return scores


@kernel
def distribution_of(structure: Structure, scores: PerPart) -> Distribution:
    log_z, chart = structure.inside(scores)
    return Distribution(scores, log_z, chart)


@kernel
def log_probability(distribution: Distribution, parts: Parts) -> float:
    score = 0.0
    for part in parts:
        score += distribution.scores[part]
    return min(score - distribution.log_z, 0.0)


@kernel
def sample_parts(structure: Structure, distribution: Distribution, random: Random) -> Parts:
    return structure.sample(distribution.chart, random)


@kernel
def decode_output(structure: Structure, weights: Rows, scale: float) -> tuple[Parts, PerPart]:
    """The best output, and the scores."""
    scores = part_scores(structure, weights, scale)
    return structure.decode(scores), scores


@kernel
def draw_output(
    structure: Structure, weights: Rows, scale: float, sign: float, random: Random
) -> tuple[Parts, PerPart, float]:
    """An output drawn under `sign` times w, the scores under w, and its log-probability."""
    scores = part_scores(structure, weights, scale)
    distribution = distribution_of(structure, sign * scores)
    parts = structure.sample(distribution.chart, random)
    return parts, scores, log_probability(distribution, parts)
