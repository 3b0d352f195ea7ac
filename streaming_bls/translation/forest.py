"""A packed forest of derivations, and inference in it given a score for each edge."""

from typing import NamedTuple

import numpy as np

from streaming_bls.compiled import kernel
from streaming_bls.translation.arrays import Doubles, Floats, Ints, wide
from streaming_bls.weights.random import Random, draw

NO_NODE = 0  # Stands for a missing tail. It has no edges, and one derivation that scores 0.
_TIE = 1e-10  # Closer scores differ only by the order in which they were summed.


class Forest(NamedTuple):
    """Nodes come after their tails, and the goal is last.

    A derivation is listed from the top: an edge, all under its first tail, all under its second.
    """

    edge_start: Ints  # The edges into node n are edge_start[n] to edge_start[n + 1].
    tails: Ints  # Two for each edge.
    rule: Ints  # Of each edge, as an index into `rules`.
    language_model: Floats  # Of each edge. Over a derivation they add up to its words' score.
    rules: Ints  # The distinct rules in use.


class Edges(NamedTuple):
    """The makings of a forest. All the edges into a node come before any edge out of it."""

    head: Ints
    tails: Ints
    rule: Ints
    language_model: Floats


def pack(edges: Edges) -> Forest:
    """The forest of the edges that lead to the last one's head."""
    edge_start, kept, tails = _reachable(edges)
    rules, rule = np.unique(edges.rule[kept], return_inverse=True)
    return Forest(edge_start, tails, rule.astype(np.int32), edges.language_model[kept], rules)


@kernel
def inside(forest: Forest, scores: Doubles) -> tuple[float, Doubles]:
    """log Z, and the probability of each edge given its head."""
    starts, tails = forest.edge_start, forest.tails
    log_mass = np.zeros(len(starts) - 1)
    choices = np.empty(len(scores))
    for node in range(NO_NODE + 1, len(log_mass)):
        highest, total = -np.inf, 0.0
        for edge in range(starts[node], starts[node + 1]):
            choices[edge] = scores[edge] + log_mass[tails[edge, 0]] + log_mass[tails[edge, 1]]
            highest = max(highest, choices[edge])
        if starts[node + 1] - starts[node] == 1:  # Most nodes of a pruned forest.
            choices[starts[node]], log_mass[node] = 1.0, highest
            continue
        for edge in range(starts[node], starts[node + 1]):
            choices[edge] = np.exp(choices[edge] - highest)
            total += choices[edge]
        for edge in range(starts[node], starts[node + 1]):
            choices[edge] /= total
        log_mass[node] = highest + np.log(total)
    return log_mass[-1], choices


@kernel
def outside(forest: Forest, choices: Doubles) -> Doubles:
    """The probability that a derivation uses each edge, from the `choices` of `inside`."""
    starts, tails = forest.edge_start, forest.tails
    reached = np.zeros(len(starts) - 1)
    reached[-1] = 1.0
    used = np.empty(len(choices))
    for node in range(len(reached) - 1, NO_NODE, -1):
        for edge in range(starts[node], starts[node + 1]):
            used[edge] = reached[node] * choices[edge]
            reached[tails[edge, 0]] += used[edge]
            reached[tails[edge, 1]] += used[edge]
    return used


@kernel
def sample(forest: Forest, choices: Doubles, random: Random) -> Ints:
    """The edges of a derivation drawn from the `choices` of `inside`."""
    starts = forest.edge_start
    chosen = np.empty(len(starts) - 1, np.int32)
    unchosen = [len(chosen) - 1]
    while unchosen:
        node = unchosen.pop()
        if node != NO_NODE:
            edge = starts[node] + draw(choices[starts[node] : starts[node + 1]], random)
            chosen[node] = edge
            unchosen.append(wide(forest.tails[edge, 0]))
            unchosen.append(wide(forest.tails[edge, 1]))
    return _follow(forest, chosen)


@kernel
def viterbi(forest: Forest, scores: Doubles) -> Ints:
    """The edges of the best derivation."""
    return _follow(forest, best_edges(forest, scores)[1])


@kernel
def best_edges(forest: Forest, scores: Doubles) -> tuple[Doubles, Ints]:
    """The score of the best derivation of each node, and its top edge: the last, among equals."""
    starts, tails = forest.edge_start, forest.tails
    best = np.zeros(len(starts) - 1)
    chosen = np.zeros(len(best), np.int32)
    for node in range(NO_NODE + 1, len(best)):
        for edge in range(starts[node], starts[node + 1]):
            score = scores[edge] + best[tails[edge, 0]] + best[tails[edge, 1]]
            if edge == starts[node] or score > best[node] - _TIE:
                best[node], chosen[node] = score, edge
    return best, chosen


@kernel
def find_derivation(forest: Forest, rules: Ints) -> Ints:
    """The edges of the derivation that uses `rules` in this order; none if there is no such one.

    Rules outlast edge numbers, which rounding on another processor can shift.
    """
    starts, tails = forest.edge_start, forest.tails
    nodes = len(starts) - 1
    head = np.empty(len(tails), np.int32)
    for node in range(nodes):
        for edge in range(starts[node], starts[node + 1]):
            head[edge] = node
    # The edges of each rule, as linked lists.
    last_use, earlier_use = np.full(len(forest.rules), -1), np.empty(len(tails), np.int64)
    for edge, rule in enumerate(forest.rule):
        earlier_use[edge], last_use[rule] = last_use[rule], edge

    # Bottom up: the edge by which each node derives the subtree that begins at each step.
    derives = np.full((len(rules), nodes), -1, np.int32)
    second_step = np.zeros(len(rules), np.int64)
    subtrees = [0][:0]
    for step in range(len(rules) - 1, -1, -1):
        rule = np.searchsorted(forest.rules, rules[step])
        if rule == len(forest.rules) or forest.rules[rule] != rules[step]:
            return head[:0]
        edge = last_use[rule]
        gaps = int(tails[edge, 0] != NO_NODE) + int(tails[edge, 1] != NO_NODE)
        if gaps > len(subtrees):
            return head[:0]
        for _ in range(gaps):
            second_step[step] = subtrees.pop()
        while edge >= 0:
            if (gaps < 1 or derives[step + 1, tails[edge, 0]] >= 0) and (
                gaps < 2 or derives[second_step[step], tails[edge, 1]] >= 0
            ):
                derives[step, head[edge]] = edge
            edge = earlier_use[edge]
        subtrees.append(step)
    if len(subtrees) != 1 or derives[0, nodes - 1] < 0:
        return head[:0]

    edges = np.empty(len(rules), np.int32)
    edges[0] = derives[0, nodes - 1]
    for step in range(len(rules)):
        for side, below in enumerate((step + 1, second_step[step])):
            if tails[edges[step], side] != NO_NODE:
                edges[below] = derives[below, tails[edges[step], side]]
    return edges


@kernel
def _follow(forest: Forest, chosen: Ints) -> Ints:
    edges, count = np.empty(len(chosen), np.int32), 0
    unread = [len(chosen) - 1]
    while unread:
        node = unread.pop()
        if node != NO_NODE:
            edges[count] = chosen[node]
            count += 1
            unread.append(wide(forest.tails[chosen[node], 1]))
            unread.append(wide(forest.tails[chosen[node], 0]))
    return edges[:count].copy()


@kernel
def _reachable(edges: Edges) -> tuple[Ints, Ints, Ints]:
    """The useful edges by head: where each node's start, which they are, and their tails."""
    sizes = np.zeros(edges.head[-1] + 1, np.int32)
    useful = np.zeros(len(sizes), np.bool_)
    useful[NO_NODE] = useful[-1] = True
    for edge in range(len(edges.head) - 1, -1, -1):
        if useful[edges.head[edge]]:
            sizes[edges.head[edge]] += 1
            useful[edges.tails[edge, 0]] = useful[edges.tails[edge, 1]] = True
    number, edge_start = np.empty_like(sizes), np.zeros(len(sizes) + 1, np.int32)
    nodes = 0
    for node in range(len(sizes)):
        if useful[node]:
            number[node], edge_start[nodes + 1] = nodes, edge_start[nodes] + sizes[node]
            nodes += 1
    kept = np.empty(edge_start[nodes], np.int32)
    tails, free = np.empty((len(kept), 2), np.int32), edge_start.copy()
    for edge, head in enumerate(edges.head):
        if useful[head]:
            place = free[number[head]]
            free[number[head]] += 1
            kept[place] = edge
            tails[place, 0] = number[edges.tails[edge, 0]]
            tails[place, 1] = number[edges.tails[edge, 1]]
    return edge_start[: nodes + 1].copy(), kept, tails
