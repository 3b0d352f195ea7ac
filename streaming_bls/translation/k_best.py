"""The best distinct translations in a forest: Algorithm 3 of Huang and Chiang (2005).

Many derivations spell the same words, so each node keeps only the best for each string.
"""

import heapq

import numpy as np

from streaming_bls.compiled import inlined, kernel
from streaming_bls.features.hashing import mix
from streaming_bls.translation.arrays import Doubles, Ints, wide
from streaming_bls.translation.forest import NO_NODE, Forest, best_edges
from streaming_bls.translation.grammar import GAP
from streaming_bls.translation.rules import Rules

# A string is known by a polynomial hash, with the base to the power of its length.
Spelling = tuple[np.uint64, np.uint64]
_BASE = np.uint64(0x9E3779B97F4A7C15)


@kernel
def k_best(forest: Forest, scores: Doubles, rules: Rules, words: Ints, k: int) -> list[Ints]:
    """The edges of up to k derivations, best first. Equal words share a number in `words`."""
    starts, tails = forest.edge_start, forest.tails
    best, goal = best_edges(forest, scores)[0], len(starts) - 2
    # A derivation is its cost, its top edge, and the rank of the one under each tail.
    empty, blank = (0.0, 0, 0, 0), (np.uint64(0), np.uint64(1))
    found = [[empty][:0] for _ in best]
    spellings = [[blank][:0] for _ in best]
    heaps = [[empty][:0] for _ in best]
    found[NO_NODE].append(empty)
    spellings[NO_NODE].append(blank)
    opened = np.zeros(len(best), np.bool_)
    opened[NO_NODE] = True

    wanted = [(goal, k - 1)]
    while wanted:
        node, rank = wanted[-1]
        heap = heaps[node]
        if not opened[node]:
            opened[node] = True
            for edge in range(wide(starts[node]), starts[node + 1]):
                score = scores[edge] + best[tails[edge, 0]] + best[tails[edge, 1]]
                heapq.heappush(heap, (-score, edge, 0, 0))
        if rank < len(found[node]) or not heap:
            wanted.pop()
            continue
        cost, edge, first, second = heap[0]
        one, other = wide(tails[edge, 0]), wide(tails[edge, 1])
        # Taking a derivation offers its successors, so the tails must be one rank ahead.
        if len(found[one]) <= first + 1 and (heaps[one] or not opened[one]):
            wanted.append((one, first + 1))
            continue
        if len(found[other]) <= second + 1 and (heaps[other] or not opened[other]):
            wanted.append((other, second + 1))
            continue
        heapq.heappop(heap)
        fillers = spellings[one][first], spellings[other][second]
        spelling = _spell(rules, words, forest.rules[forest.rule[edge]], fillers)
        if spelling not in spellings[node]:
            found[node].append((cost, edge, first, second))
            spellings[node].append(spelling)
        for next_first, next_second in ((first, second + 1), (first + 1, second)):
            fresh = next_second > second or second == 0  # Each has one predecessor.
            if fresh and next_first < len(found[one]) and next_second < len(found[other]):
                cost = found[one][next_first][0] + found[other][next_second][0] - scores[edge]
                heapq.heappush(heap, (cost, edge, next_first, next_second))

    derivations = []
    for rank in range(len(found[goal])):
        edges, count = np.empty(len(best), np.int32), 0
        wanted.append((goal, rank))
        while wanted:
            node, place = wanted.pop()
            if node != NO_NODE:
                _, edge, first, second = found[node][place]
                edges[count] = edge
                count += 1
                wanted.append((wide(tails[edge, 1]), second))
                wanted.append((wide(tails[edge, 0]), first))
        derivations.append(edges[:count].copy())
    return derivations


@inlined
def _spell(rules: Rules, words: Ints, rule: int, fillers: tuple[Spelling, Spelling]) -> Spelling:
    digest, power = np.uint64(0), np.uint64(1)
    for entry in range(rules.target_start[rule], rules.target_start[rule + 1]):
        symbol = rules.target[entry]
        if symbol >= 0:
            more, shift = mix(0, wide(words[symbol])), _BASE
        else:
            more, shift = fillers[0] if symbol == GAP else fillers[1]
        digest, power = digest * shift + more, power * shift
    return digest, power
