"""A linear policy over the states of a transition system: scoring a state, and learning at one."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined, inner, kernel
from streaming_bls.features.lexicon import look_up
from streaming_bls.features.templates import END, POSITION, Templates, hash_templates, read_atoms
from streaming_bls.features.words import Words
from streaming_bls.tasks.transitions import TransitionSystem
from streaming_bls.weights.adagrad import AdaGrad, descend
from streaming_bls.weights.lanes import LANES
from streaming_bls.weights.rows import Row, add_rows, fill, prefetch_rows
from streaming_bls.weights.table import Table

_REMEMBERED_POSITIONS = 8
_NOWHERE = -1


class Search(NamedTuple):
    """The search spaces of a batch of sentences, with room to walk one at a time."""

    system: TransitionSystem
    words: Words
    templates: Templates
    bits: int
    lexicon: Table  # With no rows if the templates do not read it.
    states: NDArray[np.int32]
    atoms: NDArray[np.uint64]
    rows: NDArray[np.uint32]  # The features of the state last looked at.


class Scorer(NamedTuple):
    """Weights, and the part of their scores that states at one position share."""

    values: NDArray[np.float32]
    sharpness: float  # Turns scores into log probabilities.
    scores: Row
    shared: NDArray[np.float32]
    shared_position: NDArray[np.int32]


def most_steps(system: TransitionSystem, words: Words) -> int:
    starts = words.starts
    return system.steps_per_token * int((starts[1:] - starts[:-1]).max(initial=0))


def new_search(
    system: TransitionSystem,
    words: Words,
    templates: Templates,
    bits: int,
    lexicon: Table,
    breadth: int = 1,
) -> Search:
    """`breadth` is the number of states to make room for at each step."""
    return Search(
        system,
        words,
        templates,
        bits,
        lexicon,
        np.empty((breadth * (most_steps(system, words) + 2), system.state_size), np.int32),
        np.zeros(len(templates.atoms), np.uint64),
        np.empty(len(templates.parts), np.uint32),
    )


def new_scorer(values: NDArray[np.float32], sharpness: float) -> Scorer:
    rows = np.empty((_REMEMBERED_POSITIONS + 1, values.shape[1]), np.float32)
    nowhere = np.array([_NOWHERE] * _REMEMBERED_POSITIONS, np.int32)
    return Scorer(values, sharpness, rows[0], rows[1:], nowhere)


@inlined
def _forget(scorer: Scorer) -> None:
    for slot in range(_REMEMBERED_POSITIONS):
        scorer.shared_position[slot] = _NOWHERE


@kernel
def with_values(scorer: Scorer, values: NDArray[np.float32]) -> Scorer:
    """A scorer for other weights, which takes over this one's scratch rows."""
    _forget(scorer)
    return Scorer(values, scorer.sharpness, scorer.scores, scorer.shared, scorer.shared_position)


@inlined
def begin(search: Search, sentence: int) -> int:
    """Put a sentence's initial state in row 0, and return its number of steps."""
    first, end = search.words.starts[sentence], search.words.starts[sentence + 1]
    if len(search.lexicon.values):
        for token in range(first, end):
            look_up(search.lexicon.values, search.words.attributes[token])
    search.system.start(search.states, 0, first, end)
    return (end - first) * search.system.steps_per_token


@inlined
def score(search: Search, scorer: Scorer, state: int) -> None:
    """Write the score of every action into `scorer.scores`."""
    position = search.states[state, POSITION]
    slot = position & (_REMEMBERED_POSITIONS - 1)
    if position == search.states[state, END]:
        position += len(search.words.attributes)  # Or it would be the next sentence's start.
    shared, fixed = scorer.shared[slot], search.templates.fixed
    is_new = scorer.shared_position[slot] != position
    _find_rows(search, state, is_new)
    if is_new:
        scorer.shared_position[slot] = position
        if len(shared) > LANES:  # One pass over narrow rows overlaps their misses by itself.
            prefetch_rows(scorer.values, search.rows)
        fill(shared, 0)
        add_rows(scorer.values, search.rows[:fixed], shared, shared)
    add_rows(scorer.values, search.rows[fixed:], shared, scorer.scores)


@inner
def find_rows(search: Search, state: int) -> None:
    """Write all of a state's features into `search.rows`."""
    _find_rows(search, state, True)


@inner
def learn_at(
    search: Search, scorer: Scorer, table: Table, state: int, gradient: Row, optimiser: AdaGrad
) -> float:
    """Descend a gradient with respect to a state's scores. Returns the squared norm."""
    find_rows(search, state)
    prefetch_rows(table.squares, search.rows)
    _forget(scorer)
    return descend(table, search.rows, search.templates.paces, gradient, optimiser)


@inlined
def _find_rows(search: Search, state: int, with_fixed: bool) -> None:
    templates, attributes = search.templates, search.words.attributes
    atom, row = (1, 0) if with_fixed else (templates.fixed_atoms, templates.fixed)
    read_atoms(templates.atoms[atom:], attributes, search.states[state], search.atoms[atom:])
    hash_templates(templates.parts[row:], search.atoms, search.bits, search.rows[row:])
