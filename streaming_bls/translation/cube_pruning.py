"""Scoring a language model into a chart by cube pruning (Huang and Chiang 2007).

Each node of the chart is split by the state of the language model. Its candidates, a rule and a
split node for each tail, are taken best first until the beam is full.
"""

import heapq
from typing import NamedTuple

import numpy as np

from streaming_bls.compiled import inlined, inner, kernel
from streaming_bls.translation.arrays import Doubles, Floats, Ints, wide
from streaming_bls.translation.chart import FIRST_RULE, FIRST_TAIL, HEAD, RULE_STOP, SECOND_TAIL
from streaming_bls.translation.forest import NO_NODE, Edges
from streaming_bls.translation.grammar import GAP
from streaming_bls.translation.language_model import (
    END,
    Fragment,
    LanguageModel,
    append_fragment,
    append_word,
    empty_fragment,
    sentence_start,
)
from streaming_bls.translation.rules import BEGIN, GOAL, Rules
from streaming_bls.translation.trie import ROOT

# Glue nodes are few, and what one of them drops is lost to the whole sentence.
GLUE_BEAMS = 4


class PruningWeights(NamedTuple):
    """The fixed weights that pruning goes by."""

    rules: Rules
    ranked: Ints  # The rules, with those of each source side ordered best first.
    rule_scores: Floats
    language_model: LanguageModel
    weight: float  # Of the language model.


@kernel
def prune(chart: Ints, scorer: PruningWeights, words: Ints, beam: int) -> Edges:
    """`words` has the language model's number for each word of the rules."""
    limits = np.zeros(chart[-1, HEAD] + 1, np.int64)
    for bundle in range(len(chart)):
        glue = BEGIN <= chart[bundle, FIRST_RULE] - scorer.rules.own <= GOAL
        limits[chart[bundle, HEAD]] = beam * GLUE_BEAMS if glue else beam
    size = 1 + limits.sum()
    heads, tails = np.empty(size, np.int32), np.empty((size, 2), np.int32)
    rules, language_model = np.empty(size, np.int32), np.empty(size, np.float32)
    states, best = np.zeros((size, 3), np.int32), np.zeros(size)
    # The split nodes of chart node n, best first, are splits[split_start[n] : split_start[n + 1]].
    splits, split_start = np.zeros(size, np.int64), np.ones(len(limits) + 1, np.int64)
    split_start[NO_NODE] = 0

    edge, nodes, unread = 0, NO_NODE + 1, 0
    for head in range(NO_NODE + 1, len(limits)):
        # A candidate is a bundle, a place in `ranked`, and a place in `splits` for each tail.
        candidates = [(0, 0, 0, 0)][:0]
        fragments, heap = [empty_fragment()][:0], [(0.0, 0)][:0]
        while unread < len(chart) and chart[unread, HEAD] == head:
            first = split_start[chart[unread, FIRST_TAIL]]
            second = split_start[chart[unread, SECOND_TAIL]]
            candidates.append((unread, wide(chart[unread, FIRST_RULE]), first, second))
            unread += 1
        for _ in range(limits[head]):
            for index in range(len(fragments), len(candidates)):
                _, rank, first, second = candidates[index]
                rule, one, other = scorer.ranked[rank], splits[first], splits[second]
                fillers = _state(states, one), _state(states, other)
                fragments.append(_apply(scorer.rules, scorer.language_model, words, rule, fillers))
                score = scorer.rule_scores[rule] + scorer.weight * fragments[index].score
                heapq.heappush(heap, (-(score + best[one] + best[other]), index))
            if not heap:
                break
            cost, index = heapq.heappop(heap)
            bundle, rank, first, second = candidates[index]
            node = _node_for(states, split_start[head], nodes, fragments[index])
            best[node] = -cost if node == nodes else max(best[node], -cost)
            nodes = max(nodes, node + 1)
            heads[edge], tails[edge, 0], tails[edge, 1] = node, splits[first], splits[second]
            rules[edge], language_model[edge] = scorer.ranked[rank], fragments[index].score
            edge += 1

            # Each candidate has one predecessor, so none is offered twice.
            if second + 1 < split_start[chart[bundle, SECOND_TAIL] + 1]:
                candidates.append((bundle, rank, first, second + 1))
            if second == split_start[chart[bundle, SECOND_TAIL]]:
                if first + 1 < split_start[chart[bundle, FIRST_TAIL] + 1]:
                    candidates.append((bundle, rank, first + 1, second))
                if first == split_start[chart[bundle, FIRST_TAIL]] and (
                    rank + 1 < chart[bundle, RULE_STOP]
                ):
                    candidates.append((bundle, rank + 1, first, second))
        split_start[head + 1] = nodes
        _rank(splits, best, split_start[head], nodes)
    return Edges(heads[:edge], tails[:edge], rules[:edge], language_model[:edge])


@kernel
def estimate_rules(rules: Rules, model: LanguageModel, words: Ints) -> Floats:
    """The language model's score for each of the grammar's rules, whatever fills its gaps."""
    unknown = Fragment(ROOT, True, ROOT, 0.0)
    estimates = np.empty(rules.own, np.float32)
    for rule in range(rules.own):
        estimates[rule] = _apply(rules, model, words, rule, (unknown, unknown)).score
    return estimates


@inlined
def _apply(
    rules: Rules, model: LanguageModel, words: Ints, rule: int, fillers: tuple[Fragment, Fragment]
) -> Fragment:
    fragment = sentence_start() if rule == rules.own + BEGIN else empty_fragment()
    for entry in range(rules.target_start[rule], rules.target_start[rule + 1]):
        symbol = rules.target[entry]
        if symbol >= 0:
            fragment = append_word(model, fragment, words[symbol])
        else:
            fragment = append_fragment(model, fragment, fillers[0] if symbol == GAP else fillers[1])
    if rule == rules.own + GOAL:
        return Fragment(ROOT, True, ROOT, append_word(model, fragment, END).score)
    return fragment


@inlined
def _state(states: Ints, node: int) -> Fragment:
    return Fragment(wide(states[node, 0]), states[node, 1] != 0, wide(states[node, 2]), 0.0)


@inner
def _node_for(states: Ints, first: int, stop: int, fragment: Fragment) -> int:
    """The node from `first` to `stop` that has this state, or else a new one at `stop`."""
    left, closed, right, _ = fragment
    for node in range(first, stop):
        if states[node, 2] == right and states[node, 0] == left and states[node, 1] == closed:
            return node
    states[stop, 0], states[stop, 1], states[stop, 2] = left, closed, right
    return stop


@inner
def _rank(splits: Ints, best: Doubles, first: int, stop: int) -> None:
    """An insertion sort, since nodes are made nearly best first."""
    for node in range(first, stop):
        place = node
        while place > first and best[splits[place - 1]] < best[node]:
            splits[place] = splits[place - 1]
            place -= 1
        splits[place] = node
