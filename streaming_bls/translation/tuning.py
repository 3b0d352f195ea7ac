"""Tuning the dense weights on references: minimum risk training (Smith and Eisner 2006).

Each round decodes, adds the best translations to a pool, and maximises the BLEU of the pool's
expected counts. That is smooth, and leaves the weights on a scale that is fit for sampling.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from streaming_bls.events.example import Example
from streaming_bls.scores.bleu import ORDER, References
from streaming_bls.translation.arrays import Doubles, starts_of
from streaming_bls.translation.decoder import Decoder

_K_BEST = 50
_PULL = 0.002  # Towards the starting weights. Without it they would grow for ever.
_SMOOTHING = 0.01

# The dense features and BLEU counts of each translation seen so far, by its words.
_Pool = dict[tuple[str, ...], tuple[Doubles, tuple[int, ...]]]


def tune(decoder: Decoder, examples: Sequence[Example], rounds: int) -> None:
    """Leave `decoder` with tuned weights. Every example has references."""
    start = decoder.weights
    references = [
        References([each.split() for each in example.references or ()]) for example in examples
    ]
    pools: list[_Pool] = [{} for _ in examples]
    for _ in range(rounds):
        for example, judge, pool in zip(examples, references, pools, strict=True):
            _extend(pool, decoder, example.input.tokens, judge)
        features = np.array([entry[0] for pool in pools for entry in pool.values()])
        counts = np.array([entry[1] for pool in pools for entry in pool.values()], np.float64)
        sizes = np.array([len(pool) for pool in pools])
        arguments = start, features, counts, sizes
        decoder.reweigh(minimize(risk, decoder.weights, arguments, "L-BFGS-B", jac=True).x)


def risk(
    weights: Doubles, start: Doubles, features: Doubles, counts: Doubles, sizes: np.ndarray
) -> tuple[float, Doubles]:
    """-log BLEU plus the pull, and its gradient. Each sentence has `sizes` rows in turn."""
    firsts = starts_of(sizes)[:-1]
    scores = features @ weights
    masses = np.exp(scores - np.repeat(np.maximum.reduceat(scores, firsts), sizes))
    chances = masses / np.repeat(np.add.reduceat(masses, firsts), sizes)
    expected = chances @ counts + _SMOOTHING

    powers = np.repeat([0, -1 / ORDER, 1 / ORDER], [2, ORDER, ORDER])
    loss, slopes = powers @ np.log(expected), powers / expected
    length, reference_length = expected[:2]
    if length < reference_length:
        loss += reference_length / length - 1
        slopes[:2] = -reference_length / length**2, 1 / length

    losses = counts @ slopes
    regrets = losses - np.repeat(np.add.reduceat(chances * losses, firsts), sizes)
    moved = weights - start
    return loss + _PULL * moved @ moved / 2, (chances * regrets) @ features + _PULL * moved


def _extend(pool: _Pool, decoder: Decoder, tokens: list[str], references: References) -> None:
    forest = decoder.forest(tokens)
    features = decoder.edge_features(forest)
    for edges in decoder.k_best(forest, features @ decoder.weights, tokens, _K_BEST):
        words = tuple(decoder.translation(forest, edges, tokens))
        counts = pool[words][1] if words in pool else references.count(words)
        pool[words] = features[edges].sum(axis=0), counts
