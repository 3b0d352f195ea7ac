import random

import numpy as np
import pytest

from streaming_bls.tasks.arc_eager import LEFT_ARC, REDUCE, RIGHT_ARC, SHIFT, arc_eager
from streaming_bls.tasks.evidence import new_evidence
from tests.support.search import derivations, follow, is_tree


def gold(heads, weights=None):
    weights = np.ones(len(heads)) if weights is None else weights
    return new_evidence(np.array(heads, np.int32), np.array(weights, np.float32))


def slow_parse(length, actions, multiple_roots):
    """The heads, and the tokens that got theirs only because the buffer ran out."""
    stack, buffer, heads, stranded = [], list(range(1, length + 1)), {}, set()
    for action in actions:
        if action == RIGHT_ARC:
            heads[buffer[0]] = stack[-1]
        if action in (SHIFT, RIGHT_ARC):
            stack.append(buffer.pop(0))
            continue
        top = stack.pop()
        if action == LEFT_ARC:
            heads[top] = buffer[0]
        elif top not in heads:
            heads[top] = stack[-1] if stack and not multiple_roots else 0
            stranded |= {top} if heads[top] else set()
    return [heads[token] for token in range(1, length + 1)], stranded


def is_projective(heads):
    arcs = [sorted(arc) for arc in enumerate(heads, 1)]
    return not any(a < c < b < d for a, b in arcs for c, d in arcs)


@pytest.mark.parametrize("multiple_roots", [False, True])
@pytest.mark.parametrize(
    ("length", "projective_trees"), [(1, (1, 1)), (3, (7, 12)), (5, (143, 273))]
)
def test_the_derivations_give_exactly_the_projective_trees(
    length, projective_trees, multiple_roots
):
    trees = set()
    for actions, heads in derivations(arc_eager(multiple_roots=multiple_roots), gold([0] * length)):
        assert heads == slow_parse(length, actions, multiple_roots)[0]
        assert is_tree(heads) and is_projective(heads)
        assert multiple_roots or heads.count(0) == 1
        trees.add(tuple(heads))
    assert len(trees) == projective_trees[multiple_roots]


@pytest.mark.parametrize("multiple_roots", [False, True])
@pytest.mark.parametrize("length", [2, 3, 4, 5])
def test_the_oracle_equals_exhaustive_search(length, multiple_roots):
    """In every state, for whole gold trees and for partial ones with uneven weights."""
    system, chance = arc_eager(multiple_roots=multiple_roots), random.Random(length)
    ends = {
        actions: slow_parse(length, actions, multiple_roots)
        for actions, _ in derivations(system, gold([0] * length))
    }
    trees = sorted({tuple(heads) for heads, _ in ends.values()})
    for tree in chance.sample(trees, min(len(trees), 15)):
        for weights in ([1] * length, chance.choices([0, 1, 2, 5], k=length)):
            least = {}
            for actions, (heads, stranded) in ends.items():
                lost = [at for at in range(length) if heads[at] != tree[at] or at + 1 in stranded]
                for prefix in (actions[:steps] for steps in range(len(actions) + 1)):
                    least[prefix] = min(least.get(prefix, np.inf), sum(weights[at] for at in lost))
            for prefix in (prefix for prefix in least if prefix not in ends):
                legal, _, costs = follow(system, gold(tree, weights), prefix)
                expected = [least[*prefix, action] - least[prefix] for action in legal]
                assert costs[legal].tolist() == expected, (tree, weights, prefix)


def test_the_free_moves_in_she_reads_books_daily():
    def free(*actions):
        legal, _, costs = follow(arc_eager(multiple_roots=False), gold([2, 0, 2, 2]), actions)
        return [action for action in legal if costs[action] == 0]

    assert free(SHIFT) == [LEFT_ARC]
    assert free(SHIFT, LEFT_ARC, SHIFT) == [RIGHT_ARC]
    assert free(SHIFT, LEFT_ARC, SHIFT, RIGHT_ARC) == [REDUCE]
    # "books" has lost its head, so attaching it wrongly costs nothing more and frees "reads".
    assert free(SHIFT, LEFT_ARC, SHIFT, SHIFT) == [LEFT_ARC]


def test_a_crossed_out_arc_costs_the_action_that_makes_it():
    legal, _, costs = follow(arc_eager(multiple_roots=False), gold([2, 0], [-3, 0]), [SHIFT])
    assert dict(zip(legal, costs[legal], strict=True)) == {SHIFT: 0, LEFT_ARC: 3, RIGHT_ARC: 0}


def test_the_oracle_keeps_all_it_can_of_a_non_projective_tree():
    system, tree, actions = arc_eager(multiple_roots=False), [2, 0, 2, 1, 2], ()
    while len(actions) < 2 * len(tree):
        legal, _, costs = follow(system, gold(tree), actions)
        actions += (min(legal, key=costs.__getitem__),)
    heads = follow(system, gold(tree), actions)[1]
    assert is_tree(heads)
    assert sum(map(int.__eq__, heads, tree)) == 4


def test_a_step_of_the_oracle_looks_at_a_bounded_part_of_a_deep_stack():
    """Each stacked token would lose its head, so the cost counts the tokens that were visited."""
    evidence = gold([300] * 299 + [0])
    _, _, costs = follow(arc_eager(multiple_roots=True), evidence, (SHIFT,) * 299)
    assert costs[SHIFT] == 128
