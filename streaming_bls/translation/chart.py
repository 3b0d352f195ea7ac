"""Parsing the source: which rules apply to which spans, before any is scored."""

import numpy as np

from streaming_bls.compiled import kernel
from streaming_bls.translation.arrays import Ints, spread, wide
from streaming_bls.translation.forest import NO_NODE, Edges
from streaming_bls.translation.grammar import GAP, MAX_SPAN
from streaming_bls.translation.rules import BEGIN, GLUE, GOAL, PASS_THROUGH
from streaming_bls.translation.trie import ROOT, child

# A chart has a row for each bundle: a range of rules with the same head and tails.
HEAD, FIRST_RULE, RULE_STOP, FIRST_TAIL, SECOND_TAIL = range(5)
ABSENT = -3  # A word that the grammar lacks.


@kernel
def parse(slots: Ints, rule_start: Ints, words: Ints) -> Ints:
    """The bundles of a sentence, by head. A head comes after its tails, and the goal is last.

    A word with no rule of its own is passed through, so every sentence has a parse.
    """
    own = wide(rule_start[-1])
    bundles = [(0, 0, 0, 0, 0)][:0]
    spans = np.zeros((len(words), MAX_SPAN + 1), np.int64)  # The X of each start and length.
    leading_gap = wide(child(slots, ROOT, GAP))
    head = NO_NODE + 1
    for start in range(len(words) - 1, -1, -1):
        # Source sides matched in part: where they have got to, in the words and in the trie.
        matches = [(start, ROOT, NO_NODE, NO_NODE)]
        for end in range(start + 1, min(start + MAX_SPAN, len(words)) + 1):
            earlier = len(matches)
            for index in range(earlier):
                at, prefix, first, second = matches[index]
                longer = child(slots, prefix, words[at]) if at == end - 1 else ROOT
                if longer:
                    matches.append((end, wide(longer), first, second))
                filler = spans[at, end - at]
                longer = child(slots, prefix, GAP) if filler and not second else ROOT
                if longer:
                    tails = (first, filler) if first else (filler, NO_NODE)
                    matches.append((end, wide(longer), tails[0], tails[1]))
            found = len(bundles)
            for _, prefix, first, second in matches[earlier:]:
                low, stop = wide(rule_start[prefix]), wide(rule_start[prefix + 1])
                if low < stop:
                    bundles.append((head, low, stop, first, second))
            if len(bundles) == found and end == start + 1:
                copy = own + PASS_THROUGH + start
                bundles.append((head, copy, copy + 1, NO_NODE, NO_NODE))
            if len(bundles) > found:
                spans[start, end - start] = head
                if leading_gap:
                    matches.append((end, leading_gap, head, NO_NODE))
                head += 1

    for end in range(1, len(words) + 1):
        for length in range(1, min(end, MAX_SPAN) + 1):
            last = spans[end - length, length]
            if last and length == end:
                bundles.append((head, own + BEGIN, own + BEGIN + 1, last, NO_NODE))
            elif last:
                bundles.append((head, own + GLUE, own + GLUE + 1, head - length, last))
        head += 1
    bundles.append((head, own + GOAL, own + GOAL + 1, head - 1, NO_NODE))

    chart = np.empty((len(bundles), 5), np.int32)
    for row, bundle in enumerate(bundles):
        for column in range(5):
            chart[row, column] = bundle[column]
    return chart


def all_edges(chart: Ints) -> Edges:
    """An edge for every rule of every bundle."""
    sizes = chart[:, RULE_STOP] - chart[:, FIRST_RULE]
    rules = spread(chart[:, FIRST_RULE], sizes).astype(np.int32)
    tails = np.repeat(chart[:, FIRST_TAIL:], sizes, axis=0)
    return Edges(np.repeat(chart[:, HEAD], sizes), tails, rules, np.zeros(len(rules), np.float32))
