"""The decoder, which builds a sentence's forest and turns a derivation into words."""

from collections.abc import Sequence
from unicodedata import normalize
from urllib.parse import quote

import numpy as np
from scipy.sparse import csr_array

from streaming_bls.limits import MAX_TRANSLATION_TOKENS
from streaming_bls.translation.arrays import Doubles, Ints, check_vector, unpack_words
from streaming_bls.translation.chart import ABSENT, all_edges, parse
from streaming_bls.translation.cube_pruning import PruningWeights, estimate_rules, prune
from streaming_bls.translation.forest import Forest, pack
from streaming_bls.translation.grammar import Grammar, index_grammar
from streaming_bls.translation.k_best import k_best
from streaming_bls.translation.language_model import END, UNKNOWN, NGrams, index_ngrams
from streaming_bls.translation.rules import (
    LANGUAGE_MODEL,
    dense_names,
    rule_features,
    rules_of,
    target_words,
)


class Decoder:
    """A forest depends on its sentence, `weights` (of the dense features) and `beam` alone.

    With no language model there is nothing to prune, and a forest holds every derivation.
    Raises ValueError if the arrays that it is given are damaged.
    """

    def __init__(
        self, grammar: Grammar, ngrams: NGrams | None, weights: Doubles, beam: int
    ) -> None:
        self._sources, self._rule_start = index_grammar(grammar), grammar.rule_start
        self.rules, self.dense_names = rules_of(grammar), dense_names(grammar)
        self.beam, self.prunes = beam, ngrams is not None
        self.words = unpack_words(grammar.words)
        self._numbers = _numbered(self.words)
        self._model = None if ngrams is None else index_ngrams(ngrams)
        known = [] if ngrams is None else unpack_words(ngrams.words)
        self._model_numbers = _numbered(known, first=END + 1)
        self._model_words = _look_up(self._model_numbers, self.words, UNKNOWN)
        self.reweigh(weights)

    def reweigh(self, weights: Doubles) -> None:
        """Prune by other weights from now on."""
        check_vector("the dense weights", weights, np.float64, self.rules.dense)
        self.weights = weights
        if self._model is None:
            return
        rules = np.arange(len(self.rules.target_start) - 1, dtype=np.int32)
        scores = (self._dense_features(rules) @ weights).astype(np.float32)
        own, weight = self.rules.own, float(weights[LANGUAGE_MODEL])
        promise = scores[:own] + weight * estimate_rules(self.rules, self._model, self._model_words)
        sources = np.repeat(np.arange(len(self._rule_start) - 1), np.diff(self._rule_start))
        rules[:own] = np.lexsort((-promise, sources))
        self._scorer = PruningWeights(self.rules, rules, scores, self._model, weight)

    def forest(self, tokens: Sequence[str]) -> Forest:
        """`tokens` are from 1 to `MAX_TRANSLATION_TOKENS`."""
        if not 0 < len(tokens) <= MAX_TRANSLATION_TOKENS:
            raise ValueError(f"cannot translate a sentence of {len(tokens)} tokens")
        chart = parse(self._sources, self._rule_start, _look_up(self._numbers, tokens, ABSENT))
        if self._model is None:
            return pack(all_edges(chart))
        words = np.concatenate((self._model_words, _look_up(self._model_numbers, tokens, UNKNOWN)))
        return pack(prune(chart, self._scorer, words, self.beam))

    def translation(self, forest: Forest, edges: Ints, tokens: Sequence[str]) -> list[str]:
        known = len(self.words)
        words = target_words(self.rules, forest.rules[forest.rule[edges]]).tolist()
        return [self.words[word] if word < known else tokens[word - known] for word in words]

    def k_best(self, forest: Forest, scores: Doubles, tokens: Sequence[str], k: int) -> list[Ints]:
        """The best derivation of each of the k best translations."""
        known = len(self.words)
        copies = [self._numbers.get(token, known + tokens.index(token)) for token in tokens]
        words = np.concatenate((np.arange(known), copies), dtype=np.int32)
        return k_best(forest, scores, self.rules, words, k)

    def edge_features(self, forest: Forest) -> Doubles:
        """The dense features, a row for each edge."""
        features = self._dense_features(forest.rules).toarray()[forest.rule].astype(np.float64)
        features[:, LANGUAGE_MODEL] += forest.language_model
        return features

    def feature_name(self, feature: int) -> str:
        word = feature - self.rules.dense
        if word < 0:
            return self.dense_names[feature]
        if word < len(self.words):
            return f"Word_{quote(self.words[word], safe='')}"
        return f"Rule_{word - len(self.words)}"

    def _dense_features(self, rules: Ints) -> csr_array:
        starts, features, values = rule_features(self.rules, rules)
        shape = len(rules), self.rules.dense + self.rules.words + self.rules.own
        return csr_array((values, features, starts), shape)[:, : self.rules.dense]


def _numbered(words: Sequence[str], first: int = 0) -> dict[str, int]:
    """Each word's place, from `first` on, under its own spelling and its composed form."""
    numbers = {word: number for number, word in enumerate(words) if number >= first}
    return {normalize("NFC", word): number for word, number in numbers.items()} | numbers


def _look_up(numbers: dict[str, int], words: Sequence[str], missing: int) -> Ints:
    """A word that is unknown as it is written may be known composed, or in lower case."""

    def loosely(word: str) -> int:
        composed = normalize("NFC", word)
        return numbers.get(composed, numbers.get(composed.lower(), missing))

    return np.array(
        [numbers[word] if word in numbers else loosely(word) for word in words], np.int32
    )
