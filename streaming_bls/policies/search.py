"""A linear policy over the states of a transition system: scoring a state, and learning at one."""

from typing import Any, NamedTuple

import numpy as np
from numba import boolean
from numpy.typing import NDArray

from streaming_bls.compiled import also_compiled, inlined, inner, kernel
from streaming_bls.features.bags import NO_BAGS, Bags, extent
from streaming_bls.features.extraction import (
    ExtractedFeatures,
    hash_sentence,
    hash_state,
    new_extracted,
)
from streaming_bls.features.lexicon import Lexicon, look_up, prefetch_entry
from streaming_bls.features.templates import END, FIRST, POSITION, Templates
from streaming_bls.features.tenants import (
    NO_TENANTS,
    OWN_PACE,
    SHARED_PACE,
    Tenants,
    bank_of,
    move_to_tenant,
)
from streaming_bls.features.vectors import (
    NO_VECTORS,
    Vectors,
    add_vectors,
    descend_vectors,
    score_vectors,
)
from streaming_bls.features.words import Words
from streaming_bls.policies.base_scores import NO_BASE, BaseScores, add_base, has_say, prepare_base
from streaming_bls.tasks.transitions import TransitionSystem
from streaming_bls.weights.adagrad import AdaGrad, descend, slowed
from streaming_bls.weights.rows import (
    Row,
    add_column,
    add_rows,
    fill,
    prefetch_column,
    prefetch_rows,
)
from streaming_bls.weights.table import Table

_REMEMBERED_POSITIONS = 8
_NOWHERE = -1
_EMPTY: NDArray[Any] = np.empty(0)
NO_BIAS = np.empty(0, np.float32)
_LEXICON_AHEAD = 32  # Tokens of the sentences to come.
_AHEAD = 2  # Positions between fetching rows from memory and adding them.


class Search(NamedTuple):
    """The search spaces of a batch of sentences, with room to walk one at a time."""

    system: TransitionSystem
    words: Words
    templates: Templates
    extracted: ExtractedFeatures
    lexicon: Lexicon  # With no rows if the templates do not read it.
    states: NDArray[np.int32]
    rows: NDArray[np.uint32]  # The features of the state last looked at.
    vectors: Vectors
    base: BaseScores
    bags: Bags
    tenants: Tenants
    bias: Row  # Unless it is empty, a policy's scores start from it.


class Room(NamedTuple):
    """The fields of a `Search` that belong to its sentences."""

    words: Words
    extracted: ExtractedFeatures
    states: NDArray[np.int32]
    rows: NDArray[np.uint32]


class Scorer(NamedTuple):
    """Weights, and the part of their scores that states at one position share."""

    values: NDArray[np.float32]
    sharpness: float  # Turns scores into log probabilities.
    scores: Row
    shared: NDArray[np.float32]
    shared_position: NDArray[np.int32]
    is_policy: bool  # Only a policy's scores gain those of a base and of a tenant.


def new_search(
    system: TransitionSystem,
    words: Words,
    templates: Templates,
    bits: int,
    lexicon: Lexicon,
    breadth: int = 1,
    vectors: Vectors = NO_VECTORS,
    base: BaseScores = NO_BASE,
    tenants: Tenants = NO_TENANTS,
    bags: Bags = NO_BAGS,
    bias: Row = NO_BIAS,
) -> Search:
    """`breadth` is the number of states to make room for at each step."""
    no_room = ExtractedFeatures(bits, _EMPTY, _EMPTY, _EMPTY), lexicon, _EMPTY, _EMPTY
    blank = Search(system, words, templates, *no_room, vectors, base, bags, tenants, bias)
    return with_room(blank, breadth)


def with_room(search: Search, breadth: int) -> Search:
    return search._replace(**new_room(search, search.words, breadth)._asdict())


@also_compiled
def new_room(search: Search, words: Words, breadth: int) -> Room:
    system, templates, starts, longest = search.system, search.templates, words.starts, 0
    for sentence in range(len(starts) - 1):
        longest = max(longest, int(starts[sentence + 1] - starts[sentence]))
    return Room(
        words,
        new_extracted(templates, words.attributes, search.extracted.bits, longest),
        np.empty((breadth * (system.steps_per_token * longest + 2), system.state_size), np.int32),
        np.empty(len(templates.seeds), np.uint32),
    )


@inlined
def enter(search: Any, room: Room) -> None:
    """Turn a borrowed search to other sentences."""
    search.words, search.extracted, search.states, search.rows = room


@also_compiled
def new_scorer(values: NDArray[np.float32], sharpness: float, is_policy: bool = True) -> Scorer:
    rows = np.empty((_REMEMBERED_POSITIONS + 1, values.shape[1]), np.float32)
    nowhere = np.empty(_REMEMBERED_POSITIONS, np.int32)
    nowhere.fill(_NOWHERE)
    return Scorer(values, sharpness, rows[0], rows[1:], nowhere, is_policy)


NO_SCORER = new_scorer(np.empty((0, 0), np.float32), 1.0)


@inlined
def _forget(scorer: Scorer) -> None:
    for slot in range(_REMEMBERED_POSITIONS):
        scorer.shared_position[slot] = _NOWHERE


@kernel
def with_values(scorer: Scorer, values: NDArray[np.float32]) -> Scorer:
    """A scorer for other weights, which takes over this one's scratch rows."""
    _forget(scorer)
    return Scorer(
        values,
        scorer.sharpness,
        scorer.scores,
        scorer.shared,
        scorer.shared_position,
        scorer.is_policy,
    )


@inner
def begin(search: Search, sentence: int) -> int:
    """Put a sentence's initial state in row 0, and return its number of steps."""
    first, end = search.words.starts[sentence], search.words.starts[sentence + 1]
    attributes = search.words.attributes
    if len(search.lexicon.entries.values):
        for token in range(first, end):
            look_up(search.lexicon, attributes[token])
        for token in range(end, min(end + _LEXICON_AHEAD, len(attributes))):
            prefetch_entry(search.lexicon, attributes[token])
    hash_sentence(search.templates, attributes, first, end, search.extracted)
    if search.base.given:
        prepare_base(search.base, search.system, first, end)
    search.system.start(search.states, 0, first, end)
    return (end - first) * search.system.steps_per_token


@inner
def score(search: Search, scorer: Scorer, state: int) -> None:
    """Write the score of every action into `scorer.scores`."""
    position = search.states[state, POSITION]
    slot = position & (_REMEMBERED_POSITIONS - 1)
    if position == search.states[state, END]:
        position += len(search.words.attributes)  # Or it would be the next sentence's start.
    shared, fixed = scorer.shared[slot], search.templates.fixed
    if scorer.shared_position[slot] != position:
        scorer.shared_position[slot] = position
        place, hashes = _place(search, state), search.extracted.hashes
        if place == 0:  # Nothing came before these to fetch them.
            for early in range(min(_AHEAD, search.states[state, END] - position)):
                prefetch_rows(scorer.values, hashes[:fixed, early])
        if search.states[state, POSITION] + _AHEAD < search.states[state, END]:
            prefetch_rows(scorer.values, hashes[:fixed, place + _AHEAD])
        fill(shared, 0)
        start = search.bias if scorer.is_policy and len(search.bias) else shared
        add_rows(scorer.values, hashes[:fixed, place], start, shared)
        if search.vectors.fixed:
            add_vectors(search.vectors, scorer.values, search.states[state], boolean(True), shared)
        if len(search.bags.starts):
            _add_bag(search.bags, scorer.values, position, shared)
    _find_own_rows(search, state)
    add_rows(scorer.values, search.rows[fixed:], shared, scorer.scores)
    if len(search.vectors.slots) > search.vectors.fixed:
        add_vectors(
            search.vectors, scorer.values, search.states[state], boolean(False), scorer.scores
        )
    if scorer.is_policy and has_say(search.base, search.system, search.states[state, POSITION]):
        add_base(search.base, search.system, search.states, state, scorer.scores)
    if len(search.tenants.keys) and scorer.is_policy:
        _add_tenant(search, state, scorer.scores)


@inlined
def score_action(search: Search, values: NDArray[np.float32], state: int, action: int) -> float:
    """One action's score without a base's, which reads one cache line of each row."""
    fixed = search.templates.fixed
    shared = add_column(values, search.extracted.hashes[:fixed, _place(search, state)], action)
    if len(search.vectors.slots):
        shared += score_vectors(search.vectors, values, search.states[state], action)
    if len(search.bags.starts):
        first, end = extent(search.bags, search.states[state, POSITION])
        shared += add_column(values, search.bags.rows[first:end], action)
    _find_own_rows(search, state)
    return shared + add_column(values, search.rows[fixed:], action)


@inlined
def prefetch_action(search: Search, values: NDArray[np.float32], state: int, action: int) -> None:
    """Start to fetch what `score_action` will read."""
    rows = search.extracted.hashes[: search.templates.fixed, _place(search, state)]
    prefetch_column(values, rows, action)


@inlined
def find_rows(search: Search, state: int) -> None:
    """Write all of a state's features into `search.rows`."""
    place = _place(search, state)
    for template in range(search.templates.fixed):
        search.rows[template] = search.extracted.hashes[template, place]
    _find_own_rows(search, state)


@inner
def learn_at(
    search: Search, scorer: Scorer, table: Table, state: int, gradient: Row, optimiser: AdaGrad
) -> float:
    """Descend a gradient with respect to a state's scores. Returns the squared norm."""
    if len(search.tenants.keys) and scorer.is_policy:
        optimiser = slowed(optimiser, _descend_tenant(search, state, gradient, optimiser))
    find_rows(search, state)
    _forget(scorer)
    if len(search.vectors.slots):
        descend_vectors(search.vectors, table, search.states[state], gradient, optimiser)
    paces, shared = search.templates.paces, search.templates.shared
    norm = descend(table, search.rows, paces, shared, gradient, optimiser)
    if len(search.bags.starts):
        bags, (first, end) = search.bags, extent(search.bags, search.states[state, POSITION])
        rows, paces = bags.rows[first:end], bags.paces[first:end]
        norm += descend(table, rows, paces, shared[:0], gradient, optimiser)
    return norm


@inner
def _add_bag(bags: Bags, values: NDArray[np.float32], token: int, scores: Row) -> None:
    first, end = extent(bags, token)
    add_rows(values, bags.rows[first:end], scores, scores)


@inlined
def _move_bag(search: Search, key: int, token: int) -> tuple[int, int]:
    """Write a tenant's copy of a token's bag into `bags.moved`. Returns the bag's extent."""
    bags, (first, end) = search.bags, extent(search.bags, token)
    for at in range(first, end):
        bags.moved[at - first] = bags.rows[at]
    move_to_tenant(search.tenants, key, bags.moved[: end - first])
    return first, end


@inner
def _add_tenant(search: Search, state: int, scores: Row) -> None:
    tenants, now = search.tenants, search.states[state]
    key = tenants.keys[now[FIRST]]
    if key:
        find_rows(search, state)
        move_to_tenant(tenants, key, search.rows)
        add_rows(tenants.table.values, search.rows, scores, scores)
        if len(search.bags.starts):
            first, end = _move_bag(search, key, now[POSITION])
            add_rows(tenants.table.values, search.bags.moved[: end - first], scores, scores)
        of_words, slots, fixed, _ = search.vectors
        vectors = Vectors(
            of_words, slots[:1], min(fixed, 1), bank_of(tenants, key, of_words.shape[1])
        )
        add_vectors(vectors, tenants.table.values, now, boolean(True), scores)


@inner
def _descend_tenant(search: Search, state: int, gradient: Row, optimiser: AdaGrad) -> float:
    """Returns the pace of the shared weights."""
    tenants, now, own = search.tenants, search.states[state], slowed(optimiser, OWN_PACE)
    key = tenants.keys[now[FIRST]]
    if not key:
        return 1.0
    find_rows(search, state)
    move_to_tenant(tenants, key, search.rows)
    paces, shared = search.templates.paces, search.templates.shared
    descend(tenants.table, search.rows, paces, shared, gradient, own)
    if len(search.bags.starts):
        bags, (first, end) = search.bags, _move_bag(search, key, now[POSITION])
        rows, paces = bags.moved[: end - first], bags.paces[first:end]
        descend(tenants.table, rows, paces, shared[:0], gradient, own)
    of_words, slots, fixed, _ = search.vectors
    bank = bank_of(tenants, key, of_words.shape[1])
    descend_vectors(Vectors(of_words, slots[:1], fixed, bank), tenants.table, now, gradient, own)
    return SHARED_PACE


@inlined
def _place(search: Search, state: int) -> np.uint32:
    """A state's position, counted from the start of its sentence."""
    return np.uint32(search.states[state, POSITION] - search.states[state, FIRST])


@inlined
def _find_own_rows(search: Search, state: int) -> None:
    rows = search.rows[search.templates.fixed :]
    hash_state(
        search.templates, search.words.attributes, search.states[state], search.extracted, rows
    )
