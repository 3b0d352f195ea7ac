import itertools
import math
import random
from collections import Counter, defaultdict

import pytest

from streaming_bls.translation.aligned import AlignedPair
from streaming_bls.translation.extraction import extract_rules

EVERY_RULE = {"min_count": 1, "translations": 10**6}


def random_pair(chance):
    source = chance.choices("abcd", k=chance.randrange(14))
    target = chance.choices("wxyz", k=max(len(source) + chance.randrange(-1, 3), 0))
    near = [(at, at + chance.choice([0, 0, 0, 0, 1, -1, 2])) for at in [*range(len(source)), 3]]
    links = {(at, to) for at, to in near if at < len(source) and 0 <= to < len(target)}
    return AlignedPair(source, target, [link for link in sorted(links) if chance.random() < 0.9])


def slow_phrases(pair):
    for start, stop in itertools.combinations(range(len(pair.source) + 1), 2):
        inner = [(at, to) for at, to in pair.links if start <= at < stop]
        if stop - start <= 10 and {start, stop - 1} <= {at for at, _ in inner}:
            targets = range(min(to for _, to in inner), max(to for _, to in inner) + 1)
            if inner == [link for link in pair.links if link[1] in targets]:
                yield range(start, stop), targets


def slow_side(words, whole, gaps):
    symbols = []
    for at in whole:
        numbers = [number for number, gap in enumerate(gaps, 1) if at in gap]
        if not numbers or at == gaps[numbers[0] - 1][0]:
            symbols.append(numbers[0] if numbers else words[at])
    return tuple(symbols)


def slow_rules(pair):
    """Each rule once for each place of its first source word."""
    phrases, found = list(slow_phrases(pair)), set()
    for whole in phrases:
        inner = [each for each in phrases if set(each[0]) <= set(whole[0])]
        twos = [(one, two) for one in inner for two in inner if one[0].stop < two[0].start]
        for gaps in [(), *zip(inner), *twos]:
            left = [at for at in whole[0] if not any(at in gap[0] for gap in gaps)]
            source = slow_side(pair.source, whole[0], [gap[0] for gap in gaps])
            target = slow_side(pair.target, whole[1], [gap[1] for gap in gaps])
            if len(source) <= 5 and len(target) <= 7 and any(at in left for at, _ in pair.links):
                found.add((source, target, left[0]))
    return [(source, target) for source, target, _ in found]


@pytest.fixture(scope="module")
def pairs():
    chance = random.Random(0)
    return [random_pair(chance) for _ in range(40)]


def test_rules_and_their_counts_equal_enumeration(pairs):
    counts = Counter(rule for pair in pairs for rule in slow_rules(pair))
    sides = [Counter(rule[side] for rule in counts.elements()) for side in (0, 1)]
    rules = list(extract_rules(pairs, **EVERY_RULE))
    assert len(rules) == len(counts) > 1000
    for source, target, features in rules:
        count = counts[source, target]
        expected = math.log10(sides[0][source] / count), math.log10(sides[1][target] / count)
        found = features["EgivenF"], features["FgivenE"], features["Rarity"]
        assert found == pytest.approx((*expected, 1 / count), abs=1e-4)


def test_rare_and_poor_rules_are_dropped(pairs):
    every = list(extract_rules(pairs, **EVERY_RULE))
    assert list(extract_rules(pairs, **EVERY_RULE | {"min_count": 2})) == [
        rule
        for rule in every
        if rule.features["Rarity"] < 1 or (len(rule.source) <= 3 and 1 not in rule.source)
    ]
    by_source = defaultdict(list)
    for rule in every:
        by_source[rule.source].append(rule)
    best = [rule for rules in by_source.values() for rule in rules[:2]]
    assert list(extract_rules(pairs, **EVERY_RULE | {"translations": 2})) == best


def test_lexical_weights_and_words_that_are_never_alone():
    pairs = [
        AlignedPair(["pomme", "de", "terre"], ["potato"], [(0, 0), (2, 0)]),
        AlignedPair(["pomme", "verte"], ["green", "apple"], [(0, 1), (1, 0)]),
        AlignedPair(["pomme"], ["apple"], [(0, 0)]),
    ]
    rules = {
        (rule.source, rule.target): rule.features for rule in extract_rules(pairs, **EVERY_RULE)
    }
    potato = rules[("pomme", "de", "terre"), ("potato",)]
    assert 10 ** -potato["LexEgivenF"] == pytest.approx((1 / 3 + 1) / 2, abs=1e-3)
    assert 10 ** -potato["LexFgivenE"] == pytest.approx(1 / 2 * 1 * 1 / 2, abs=1e-3)
    assert 10 ** -rules[("pomme", 1), (1, "apple")]["LexEgivenF"] == pytest.approx(2 / 3, abs=1e-3)
    assert (("terre",), ("potato",)) in rules
    assert (("pomme",), ("potato",)) not in rules
