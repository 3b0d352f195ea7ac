import gc
import weakref
from typing import NamedTuple

import numpy as np

from streaming_bls.borrowing import borrow
from streaming_bls.compiled import Held, inner, kernel


class Leaf(NamedTuple):
    values: np.ndarray
    scale: float


class Branch(NamedTuple):
    flag: bool
    leaf: Leaf
    extra: np.ndarray


class Tree(NamedTuple):
    count: int
    branch: Branch


@inner
def total(branch):
    return branch.leaf.values[0] * branch.leaf.scale + branch.extra[0] * branch.flag


@kernel
def hold(tree):
    return Held(tree)


@kernel
def before_and_after(source, extra):
    tree = borrow(source)
    copy = borrow(tree)
    copy.branch.extra, copy.branch.flag, copy.count = extra, True, tree.count + 1
    return total(tree.branch), total(copy.branch), copy.count, tree.branch.leaf.values


def test_a_borrowed_copy_changes_alone_and_neither_frees_nor_keeps_an_array():
    for as_given in (hold, lambda tree: tree):
        values, extra = np.array([2.0]), np.array([100.0])
        alive = weakref.ref(values), weakref.ref(extra)
        source = as_given(Tree(7, Branch(False, Leaf(values, 3.0), np.array([10.0]))))
        del values
        for _ in range(3):
            *sums, returned = before_and_after(source, extra)
            assert sums == [6.0, 106.0, 8] and returned.tolist() == [2.0]
        del returned
        assert all(each() is not None for each in alive)
        del source, extra
        gc.collect()
        assert all(each() is None for each in alive)
