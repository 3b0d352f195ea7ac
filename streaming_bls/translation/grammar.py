"""A synchronous grammar with one nonterminal, X, and at most two gaps in a rule."""

from array import array
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streaming_bls.translation.arrays import (
    Bytes,
    Floats,
    Ints,
    check_indices,
    check_starts,
    check_vector,
    pack_words,
    spread,
    starts_of,
    unpack_words,
)
from streaming_bls.translation.trie import ROOT, index_trie

MAX_SPAN = 10  # The most source words under one X. Only the glue rules span more.
# Words are numbered from 0. In the trie of source sides every gap is a `GAP`.
GAP, SECOND_GAP = -1, -2


class GrammarRule(NamedTuple):
    """Each side is words and gaps. The gaps are 1 and 2, in the order of the source side."""

    source: tuple[str | int, ...]
    target: tuple[str | int, ...]
    features: dict[str, float]


class Grammar(NamedTuple):
    """The grammar as it is stored: a trie of source sides, and the rules of each of its nodes."""

    words: Bytes
    feature_names: Bytes
    parent: Ints
    symbol: Ints
    rule_start: Ints  # The rules of node n are rule_start[n] to rule_start[n + 1].
    target_start: Ints
    target: Ints
    feature_start: Ints
    feature: Ints
    value: Floats


def compile_grammar(rules: Iterable[GrammarRule]) -> Grammar:
    # The gaps take the first two places, which puts their numbers below the words'.
    symbols: dict[str | int, int] = {2: SECOND_GAP, 1: GAP}
    names: dict[str, int] = {}
    children: dict[tuple[int, int], int] = {(ROOT, SECOND_GAP): ROOT}
    nodes, target_sizes, targets, feature_sizes, features = (array("i") for _ in range(5))
    values = array("f")
    source, node = None, ROOT
    for rule in rules:
        if rule.source != source:
            source, node = rule.source, ROOT
            for each in source:
                symbol = max(symbols.setdefault(each, len(symbols) - 2), GAP)
                node = children.setdefault((node, symbol), len(children))
        nodes.append(node)
        targets.extend([symbols.setdefault(each, len(symbols) - 2) for each in rule.target])
        target_sizes.append(len(rule.target))
        features.extend([names.setdefault(name, len(names)) for name in rule.features])
        values.extend(rule.features.values())
        feature_sizes.append(len(rule.features))

    order = np.argsort(nodes, kind="stable")

    def in_order(sizes: array) -> tuple[Ints, np.ndarray]:
        ordered = np.asarray(sizes)[order]
        return starts_of(ordered), spread(starts_of(np.asarray(sizes))[order], ordered)

    target_start, target_order = in_order(target_sizes)
    feature_start, feature_order = in_order(feature_sizes)
    parents, edge_symbols = np.array(list(children), np.int32).T.copy()
    return Grammar(
        pack_words(word for word in symbols if isinstance(word, str)),
        pack_words(names),
        parents,
        edge_symbols,
        starts_of(np.bincount(nodes, minlength=len(children))),
        target_start,
        np.asarray(targets)[target_order],
        feature_start,
        np.asarray(features)[feature_order],
        np.asarray(values)[feature_order],
    )


def index_grammar(grammar: Grammar) -> Ints:
    """The trie of source sides. Raises ValueError if the arrays are not a grammar."""
    words, names = len(unpack_words(grammar.words)), len(unpack_words(grammar.feature_names))
    check_indices("the source sides", grammar.symbol, SECOND_GAP, words)
    check_indices("the target sides", grammar.target, SECOND_GAP, words)
    check_indices("the rules' features", grammar.feature, 0, names)
    check_vector("the rules' feature values", grammar.value, np.float32, len(grammar.feature))
    check_starts("the index of target sides", grammar.target_start, len(grammar.target))
    rules = len(grammar.target_start) - 1
    check_starts("the index of features", grammar.feature_start, len(grammar.feature), rules)
    check_starts("the index of rules", grammar.rule_start, rules, len(grammar.symbol))
    slots = index_trie(grammar.parent, grammar.symbol)
    _check_gaps(grammar)
    return slots


def _check_gaps(grammar: Grammar) -> None:
    """Each rule's target must use each gap of its source once."""
    nodes: Ints = np.arange(len(grammar.parent), dtype=np.int32)
    gaps = np.zeros(len(nodes), np.int32)
    # Nodes deeper than this are counted short, but the parser never reaches them.
    for _ in range(MAX_SPAN):
        gaps += (grammar.symbol[nodes] == GAP) & (nodes != ROOT)
        nodes = grammar.parent[nodes]
    sizes = np.diff(grammar.rule_start)
    reached, gaps = np.repeat(nodes == ROOT, sizes), np.repeat(gaps, sizes)
    for number, gap in enumerate((GAP, SECOND_GAP), 1):
        uses = np.diff(starts_of(grammar.target == gap)[grammar.target_start])
        if ((uses != (gaps >= number)) & reached).any():
            raise ValueError("the two sides of a rule differ in their gaps")
