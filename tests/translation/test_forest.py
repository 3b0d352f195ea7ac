"""Forests against the enumeration of every derivation, straight from the rules."""

import itertools
import random
from collections import Counter

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import chisquare

from streaming_bls.translation.arpa import read_arpa
from streaming_bls.translation.decoder import Decoder
from streaming_bls.translation.forest import find_derivation, inside, outside, sample, viterbi
from streaming_bls.translation.grammar import MAX_SPAN, GrammarRule, compile_grammar
from streaming_bls.translation.nbest import best_candidates
from streaming_bls.translation.resources import decoder_from, read_resources
from streaming_bls.weights.random import new_random
from streaming_bls.weights.state import constants_in
from tests.support.ngrams import arpa_text, random_entries, slow_sentence_score

SOURCES = ["a", "b", "a", "a b", "c a", "1 a", "b 1", "1 b 2", "a 1 c", "1 2", "a 1 2"]
TARGET_WORDS = ["x", "y", "z"]
NAMES = ["LanguageModel", "WordPenalty", "RulePenalty", "Glue", "PassThrough", "Cost"]
WIDE_BEAM = 3_000


def random_rules(chance):
    for text in SOURCES:
        source = tuple(int(each) if each.isdigit() else each for each in text.split())
        target = [each for each in source if isinstance(each, int)]
        target += chance.choices([*TARGET_WORDS, "rare"], k=chance.randrange(3))
        chance.shuffle(target)
        yield GrammarRule(source, tuple(target), {"Cost": chance.random()})


def fillings(source, tokens):
    """Each way to match a source side, as the tokens in each gap."""
    if not source:
        return [] if tokens else [[]]
    if isinstance(source[0], str):
        return fillings(source[1:], tokens[1:]) if tokens[:1] == [source[0]] else []
    cuts = range(1, len(tokens) + 1)
    return [[tokens[:cut], *rest] for cut in cuts for rest in fillings(source[1:], tokens[cut:])]


def phrases(rules, tokens):
    found = []
    for source, target, features in rules:
        for gaps in fillings(source, tokens):
            for parts in itertools.product(*(phrases(rules, gap) for gap in gaps)):
                pieces = [
                    (each,) if isinstance(each, str) else parts[each - 1][0] for each in target
                ]
                own = np.array([0, 0, 1, 0, 0, features["Cost"]])
                found.append((sum(pieces, ()), own + sum(part[1] for part in parts)))
    if not found and len(tokens) == 1:
        return [(tuple(tokens), np.array([0, 0, 0, 0, 1, 0.0]))]
    return found


def sentences(rules, tokens):
    glued = [
        (left + right, before + after + [0, 0, 0, 1, 0, 0])
        for cut in range(1, len(tokens))
        for left, before in sentences(rules, tokens[:cut])
        for right, after in phrases(rules, tokens[cut:])
    ]
    return phrases(rules, tokens) + glued


class Case:
    """A random grammar and language model, and all the derivations of a sentence."""

    def __init__(self, seed, folder):
        chance, order = random.Random(seed), seed % 5
        rules = list(random_rules(chance))
        self.tokens = chance.choice(["a b c a", "b a b a", "a b x c", "c a ? b"]).split()
        entries = random_entries(chance, TARGET_WORDS, order)
        (folder / "model").write_text(arpa_text(entries))
        ngrams = read_arpa(folder / "model") if order else None
        self.weights = np.array([chance.uniform(-0.5, 0.7) for _ in NAMES])
        self.decoder = Decoder(compile_grammar(rules), ngrams, self.weights, WIDE_BEAM)

        self.words, features = zip(*sentences(rules, self.tokens), strict=True)
        self.features = np.array(features)
        self.features[:, 0] = [order and slow_sentence_score(entries, each) for each in self.words]
        self.features[:, 1] = [-len(each) / np.log(10) for each in self.words]
        self.totals = self.features @ self.weights
        self.chances = np.exp(self.totals - logsumexp(self.totals))
        self.parse(WIDE_BEAM)

    def parse(self, beam):
        self.decoder.beam = beam
        self.forest = self.decoder.forest(self.tokens)
        self.edge_features = self.decoder.edge_features(self.forest)
        self.scores = self.edge_features @ self.weights

    def spell(self, edges):
        return tuple(self.decoder.translation(self.forest, edges, self.tokens))

    def best_scores(self):
        """Of each distinct translation, best first."""
        best = {}
        for index in np.argsort(-self.totals):
            best.setdefault(self.words[index], self.totals[index])
        return best


@pytest.fixture(params=range(15))
def case(request, tmp_path):
    return Case(request.param, tmp_path)


def test_inside_and_outside_equal_enumeration(case):
    assert case.decoder.dense_names == NAMES
    count = np.exp(inside(case.forest, np.zeros_like(case.scores))[0])
    assert count == pytest.approx(len(case.words))
    log_z, choices = inside(case.forest, case.scores)
    assert log_z == pytest.approx(logsumexp(case.totals), abs=1e-5)
    expected = outside(case.forest, choices) @ case.edge_features
    assert expected == pytest.approx(case.chances @ case.features, abs=1e-5)


def test_samples_come_as_often_as_they_should(case):
    choices, generator, draws = inside(case.forest, case.scores)[1], new_random(0), 3_000
    drawn = Counter(case.spell(sample(case.forest, choices, generator)) for _ in range(draws))
    expected = Counter()
    for words, chance in zip(case.words, case.chances, strict=True):
        expected[words] += chance * draws
    assert drawn.keys() <= expected.keys()
    common = [words for words, times in expected.most_common()[:-1] if times >= 5]
    cells = [[tally[words] for words in common] for tally in (drawn, expected)]
    assert chisquare(*([*row, draws - sum(row)] for row in cells)).pvalue > 1e-4


@pytest.mark.parametrize("k", [1, 7, 10_000])
def test_k_best_are_the_best_distinct_translations(case, k):
    best = case.best_scores()
    found = case.decoder.k_best(case.forest, case.scores, case.tokens, k)
    scores = [case.scores[edges].sum() for edges in found]
    assert scores == pytest.approx(list(best.values())[:k], abs=1e-5)
    assert scores == pytest.approx([best.pop(case.spell(edges)) for edges in found], abs=1e-5)
    assert case.scores[viterbi(case.forest, case.scores)].sum() == pytest.approx(scores[0])


def test_candidates_carry_their_features(case):
    for candidate, score in best_candidates(case.decoder, case.forest, case.scores, case.tokens, 5):
        features, words = candidate.features, candidate.text.split()
        assert [features.get(name, 0) for name in NAMES] @ case.weights == pytest.approx(
            score, abs=1e-5
        )
        assert features.get("Word_y", 0) == words.count("y")
        uses = sum(value for name, value in features.items() if name.startswith("Rule_"))
        assert uses == features.get("RulePenalty", 0)


@pytest.mark.parametrize("beam", [1, 3])
def test_pruning_drops_derivations_and_changes_no_score(case, beam):
    case.parse(beam)
    choices, generator = inside(case.forest, case.scores)[1], new_random(0)
    for _ in range(20):
        edges = sample(case.forest, choices, generator)
        alike = np.abs(case.features - case.edge_features[edges].sum(axis=0)).max(axis=1) < 1e-4
        assert case.spell(edges) in [case.words[index] for index in np.flatnonzero(alike)]
    if case.decoder.prunes:
        assert np.diff(case.forest.edge_start).max() <= 4 * beam


def test_a_derivation_is_found_by_its_rules(case):
    forest, chance = case.forest, random.Random(0)
    choices, generator = inside(forest, case.scores)[1], new_random(0)
    for _ in range(30):
        edges = sample(forest, choices, generator)
        rules = forest.rules[forest.rule[edges]]
        assert find_derivation(forest, rules).tolist() == edges.tolist()
        for broken in (rules[:0], rules[1:], rules[:-1], rules + 999, -rules):
            assert not find_derivation(forest, broken).size
        shuffled = np.array([rules[0], *chance.sample(list(rules[1:]), len(rules) - 1)])
        found = forest.rules[forest.rule[find_derivation(forest, shuffled)]]
        assert found.tolist() in ([], shuffled.tolist())


def test_only_glue_spans_more_than_the_limit():
    rules = [
        GrammarRule(("a",), ("x",), {}),
        GrammarRule(("b", 1), (1, "y"), {}),
        GrammarRule((1, "a"), (1, "x"), {}),
    ]
    decoder = Decoder(compile_grammar(rules), None, np.array([0, 0, 0, -1.0, -1.0]), 1)
    tokens = ["B", *"a" * (MAX_SPAN + 2)]
    forest = decoder.forest(tokens)
    found = decoder.k_best(forest, decoder.edge_features(forest) @ decoder.weights, tokens, 99)
    words = [decoder.translation(forest, edges, tokens) for edges in found]
    assert max(each.index("y") for each in words if "y" in each) == MAX_SPAN - 1
    assert ["B", *"x" * (MAX_SPAN + 2)] in words


def test_the_forest_equals_that_of_cdec(data_folder):
    folder = data_folder / "hiero"
    resources = read_resources(folder / "australia.scfg.gz", weights=folder / "weights")
    decoder = decoder_from(constants_in(resources), beam=1)
    tokens = (folder / "input.txt").read_text(encoding="utf-8").partition("|||")[0].split()
    forest = decoder.forest(tokens)
    assert (len(forest.edge_start) - 2, len(forest.rule)) == (77, 244_232)
    assert f"{np.exp(inside(forest, np.zeros(len(forest.rule)))[0]):.5e}" == "3.79555e+28"
    # cdec's figures are for the grammar's own features alone.
    own = [name.startswith("PhraseModel") for name in decoder.dense_names]
    scores = decoder.edge_features(forest) @ (decoder.weights * own)
    best = viterbi(forest, scores)
    assert f"{scores[best].sum():.4f}" == "-12.7893"
    assert " ".join(decoder.translation(forest, best, tokens)) == (
        "australia is have diplomatic relations with north korea one of the few countries ."
    )
