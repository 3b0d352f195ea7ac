"""Following a policy greedily to the end of a sentence."""

from typing import Any, NamedTuple

import numpy as np
from numba import boolean, int64
from numpy.typing import NDArray

from streaming_bls.borrowing import borrow
from streaming_bls.compiled import Held, also_compiled, inlined, inner, kernel
from streaming_bls.features.templates import NO_TOKEN
from streaming_bls.features.words import Words
from streaming_bls.policies.search import (
    Room,
    Scorer,
    Search,
    begin,
    enter,
    new_room,
    new_scorer,
    score,
)
from streaming_bls.tasks.evidence import NO_ACTION, NO_PINS, Evidence, Pins, new_evidence
from streaming_bls.weights.rows import Row, best_action, probability_of, softmax


class Played(NamedTuple):
    """One derivation for each sentence of a batch, end to end."""

    actions: NDArray[np.int32]
    probabilities: NDArray[np.float32]  # Of each action, under the policy's softmax.
    values: NDArray[np.int32]
    belief: NDArray[np.float32]  # For each token, the product of the probabilities at stake.
    chances: NDArray[np.float32]  # Where tokens have bags, the policy's softmax at each step.


@also_compiled
def new_played(search: Search, words: Words) -> Played:
    tokens = len(words.attributes) - 2
    steps = tokens * search.system.steps_per_token
    return Played(
        np.empty(steps, np.int32),
        np.empty(steps, np.float32),
        np.empty(tokens, np.int32),
        np.empty(tokens, np.float32),
        np.empty(
            (steps if len(search.bags.starts) else 0, search.system.masks.shape[1]), np.float32
        ),
    )


class Policy(NamedTuple):
    search: Search
    values: NDArray[np.float32]
    sharpness: float


@kernel
def hold_policy(policy: Policy) -> Held[Policy]:
    return Held(policy)


def best_derivations(search: Search, values: NDArray[np.float32], sharpness: float) -> Played:
    """The policy's own derivation of every sentence."""
    return follow(hold_policy(Policy(search, values, sharpness)), search.words, NO_PINS)


def follow(policy: Held[Policy], words: Words, pins: Pins) -> Played:
    """`best_derivations` for any sentences, if the search reads nothing but their words."""
    return Played(*_play(policy, *words, *pins))


@kernel
def _play(
    policy: Held[Policy],
    attributes: NDArray[np.uint32],
    starts: NDArray[np.int32],
    named: NDArray[np.int32],
    weights: Row,
) -> tuple[Any, ...]:
    """Arrays pass between Python and a kernel faster outside a named tuple."""
    own, words = borrow(policy), Words(attributes, starts)
    room, played = new_room(own.search, words, int64(1)), new_played(own.search, words)
    scorer = new_scorer(own.values, own.sharpness, boolean(True))
    pins, costs = new_evidence(named, weights), np.empty(len(scorer.scores), np.float32)
    _roll_all_out(own.search, room, pins, costs, scorer, played)
    return played.actions, played.probabilities, played.values, played.belief, played.chances


@inner
def _roll_all_out(
    search: Any, room: Room, pins: Evidence, costs: Row, scorer: Scorer, played: Played
) -> None:
    """The search is borrowed."""
    enter(search, room)
    if len(pins.named):
        search.base.given, search.base.pins, search.base.costs = True, pins, costs
    for sentence in range(len(room.words.starts) - 1):
        roll_out(search, scorer, played, sentence, int64(0))


@inlined
def first_step(search: Search, sentence: int) -> int:
    """Where a sentence's derivation starts in the arrays of `Played`."""
    return search.words.starts[sentence] * search.system.steps_per_token


@inner
def roll_out(search: Search, scorer: Scorer, played: Played, sentence: int, kept: int) -> None:
    """Keep the first `kept` actions and follow the policy from there. Step i's state is row i."""
    system, states, offset = search.system, search.states, first_step(search, sentence)
    for token in range(search.words.starts[sentence], search.words.starts[sentence + 1]):
        played.belief[token] = 1
    for step in range(begin(search, sentence)):
        at, forced = offset + step, system.forced_action(states, step)
        if forced != NO_ACTION:
            played.actions[at], played.probabilities[at] = forced, 1
        elif step >= kept:
            score(search, scorer, step)
            mask = system.masks[system.legal(states, step)]
            played.actions[at] = best = best_action(scorer.scores, mask)
            played.probabilities[at] = probability_of(best, scorer.scores, mask, scorer.sharpness)
            if len(played.chances):
                softmax(scorer.scores, mask, scorer.sharpness, played.chances[at])
        one, other = system.at_stake(states, step)
        if one != NO_TOKEN:
            played.belief[one] *= played.probabilities[at]
        if other != NO_TOKEN:
            played.belief[other] *= played.probabilities[at]
        token, value = system.decides(states, step, played.actions[at])
        if token != NO_TOKEN:
            played.values[token] = value
        system.apply(states, step, played.actions[at], step + 1)
