"""The best translations of a sentence as candidates for `rerank`, and as a Moses n-best list."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from streaming_bls.events.prediction import Candidate
from streaming_bls.translation.arrays import Doubles, starts_of
from streaming_bls.translation.decoder import Decoder
from streaming_bls.translation.forest import Forest
from streaming_bls.translation.rules import LANGUAGE_MODEL, rule_features

Scored = tuple[Candidate, float]


def best_candidates(
    decoder: Decoder, forest: Forest, scores: Doubles, tokens: Sequence[str], k: int
) -> list[Scored]:
    """Up to k distinct translations, best first, with their dense and sparse features."""
    derivations = decoder.k_best(forest, scores, tokens, k)
    edges, starts = np.concatenate(derivations), starts_of([len(each) for each in derivations])
    uses = csr_array((np.ones(len(edges)), edges, starts), (len(derivations), len(scores)))
    rules, rule_of_use = np.unique(forest.rules[forest.rule[edges]], return_inverse=True)
    feature_starts, features, values = rule_features(decoder.rules, rules)
    numbers, columns = np.unique(features, return_inverse=True)
    sums = csr_array((uses.data, rule_of_use, starts)) @ csr_array(
        (values, columns, feature_starts), (len(rules), len(numbers))
    )
    sums.sort_indices()

    names = np.array([decoder.feature_name(number) for number in numbers.tolist()], object)
    found, amounts = names[sums.indices].tolist(), sums.data.tolist()
    language_model, name = uses @ forest.language_model, decoder.dense_names[LANGUAGE_MODEL]
    candidates = []
    for rank, (start, stop) in enumerate(pairwise(sums.indptr.tolist())):
        named = dict(zip(found[start:stop], amounts[start:stop], strict=True))
        named[name] = named.get(name, 0.0) + float(language_model[rank])
        text = " ".join(decoder.translation(forest, derivations[rank], tokens))
        candidates.append(Candidate(str(rank), named, text))
    return list(zip(candidates, (uses @ scores).tolist(), strict=True))


def nbest_lines(sentence: int, candidates: Sequence[Scored]) -> Iterator[str]:
    for candidate, score in candidates:
        text = (candidate.text or "").replace("|||", "&#124;" * 3)
        features = " ".join(f"{name}= {value:.7g}" for name, value in candidate.features.items())
        yield f"{sentence} ||| {text} ||| {features} ||| {score:.7g}"
