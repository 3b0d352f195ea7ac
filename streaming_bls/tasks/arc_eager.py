"""The arc-eager transition system (Nivre 2003) and its dynamic oracle (Goldberg and Nivre 2013).

Once the buffer is empty, REDUCE pops what is left. A token that then has no head attaches to the
token below it, and the last one to the root; with several roots allowed, each goes to the root.
So every derivation takes two steps a token and ends in a tree.

A state never changes. It describes the top of its stack and points to the state that describes
the token below, so a beam of derivations shares its stacks and a step costs constant time.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined
from streaming_bls.features.hashing import mix
from streaming_bls.features.templates import END, FIRST, NO_TOKEN, POSITION
from streaming_bls.tasks.evidence import NO_ACTION, Evidence
from streaming_bls.weights.lanes import LANES
from streaming_bls.weights.rows import Row, fill

SHIFT, REDUCE, LEFT_ARC, RIGHT_ARC = range(4)
ACTION_NAMES = ("SHIFT", "REDUCE", "LEFT-ARC", "RIGHT-ARC")

# The top of the stack: these fields are inherited when a pop uncovers it again.
BELOW, STACK_HASH, TOP, SECOND, HEAD = range(3, 8)
LEFT, INNER_LEFT, LEFT_COUNT, RIGHT, RIGHT_COUNT = range(8, 13)
# The front of the buffer, which is the state's position.
NEXT_LEFT, NEXT_INNER_LEFT, NEXT_LEFT_COUNT, DISTANCE = range(13, 17)
FIELDS = {
    "top": TOP,
    "second": SECOND,
    "head": HEAD,
    "left": LEFT,
    "inner_left": INNER_LEFT,
    "left_count": LEFT_COUNT,
    "right": RIGHT,
    "right_count": RIGHT_COUNT,
    "next_left": NEXT_LEFT,
    "next_inner_left": NEXT_INNER_LEFT,
    "next_left_count": NEXT_LEFT_COUNT,
    "distance": DISTANCE,
}

_EMPTY_STACK, _EMPTY_BUFFER, _HEADLESS_TOP, _ATTACHED_TOP = range(4)
_LEGAL = {
    _EMPTY_STACK: [SHIFT],
    _EMPTY_BUFFER: [REDUCE],
    _HEADLESS_TOP: [SHIFT, LEFT_ARC, RIGHT_ARC],
    _ATTACHED_TOP: [SHIFT, REDUCE, RIGHT_ARC],
}
_ROOT = 0
# The oracle looks at no more of the stack, or of a token's dependents. No real sentence comes near,
# and without a bound a step on the longest input would cost as much as that input.
_FARTHEST = 128

States = NDArray[np.int32]
State = NDArray[np.int32]


class ArcEager(NamedTuple):
    """Implements `TransitionSystem`."""

    masks: NDArray[np.float32]
    multiple_roots: bool
    steps_per_token: int = 2
    state_size: int = DISTANCE + 1

    def start(self, states: States, state: int, first: int, end: int) -> None:
        new = states[state]
        for field in range(len(new)):
            new[field] = NO_TOKEN
        new[POSITION], new[FIRST], new[END] = first, first, end
        new[LEFT_COUNT] = new[RIGHT_COUNT] = new[NEXT_LEFT_COUNT] = new[DISTANCE] = 0

    def legal(self, states: States, state: int) -> int:
        now = states[state]
        if now[TOP] == NO_TOKEN:
            return _EMPTY_STACK
        if now[POSITION] == now[END]:
            return _EMPTY_BUFFER
        return _HEADLESS_TOP if now[HEAD] == NO_TOKEN else _ATTACHED_TOP

    def forced_action(self, states: States, state: int) -> int:
        situation = self.legal(states, state)
        if situation == _EMPTY_STACK:
            return SHIFT
        return REDUCE if situation == _EMPTY_BUFFER else NO_ACTION

    def apply(self, states: States, state: int, action: int, successor: int) -> None:
        old, new = states[state], states[successor]
        new[FIRST], new[END] = old[FIRST], old[END]
        if action in (SHIFT, RIGHT_ARC):
            _push(old, state, action == RIGHT_ARC, new)
        else:
            _pop(old, states[old[BELOW]], action == LEFT_ARC, new)
        gap = new[POSITION] - new[TOP]
        new[DISTANCE] = 0 if new[TOP] == NO_TOKEN else gap if gap < 5 else 5 + (gap >= 10)

    def decides(self, states: States, state: int, action: int) -> tuple[int, int]:
        now = states[state]
        if action == LEFT_ARC:
            return now[TOP], _number(now, now[POSITION])
        if action == RIGHT_ARC:
            return now[POSITION], _number(now, now[TOP])
        if action == SHIFT or now[HEAD] != NO_TOKEN:
            return NO_TOKEN, _ROOT
        if self.multiple_roots or now[SECOND] == NO_TOKEN:
            return now[TOP], _ROOT
        return now[TOP], _number(now, now[SECOND])

    def at_stake(self, states: States, state: int) -> tuple[int, int]:
        now = states[state]
        front = now[POSITION] if now[POSITION] < now[END] else NO_TOKEN
        return front, now[TOP] if now[HEAD] == NO_TOKEN else NO_TOKEN

    def signature(self, states: States, state: int) -> int:
        now = states[state]
        return np.int64(mix(_digest(now, STACK_HASH, DISTANCE), now[POSITION]))  # type: ignore[return-value]

    def prepare(self, evidence: Evidence, first: int, end: int) -> None:
        for token in range(first, end):
            evidence.last_child[token] = NO_TOKEN
        for token in range(first, end):
            if evidence.weights[token] > 0 and evidence.named[token] > _ROOT:
                head = first + evidence.named[token] - 1
                evidence.sibling[token] = evidence.last_child[head]
                evidence.last_child[head] = token

    def settled_action(self, states: States, state: int, evidence: Evidence) -> int:
        """None: any action may put the arc of another token out of reach."""
        return NO_ACTION

    def costs(self, states: States, state: int, evidence: Evidence, out: Row) -> None:
        """The weight of the confirmed arcs that an action puts out of reach, or of a crossed-out
        arc that it makes. The oracle never counts on an arc made after the buffer is empty."""
        now = states[state]
        fill(out, 0)
        if now[TOP] == NO_TOKEN:
            return
        if now[POSITION] < now[END]:
            _charge_pops(now, evidence, self.multiple_roots, out)
            _charge_pushes(states, now, evidence, self.multiple_roots, out)
        for action in range(REDUCE, RIGHT_ARC + 1):
            token, head = self.decides(states, state, action)
            if now[FIRST] <= token < now[END] and evidence.named[token] == head:
                out[action] += max(-evidence.weights[token], 0)


def arc_eager(*, multiple_roots: bool) -> ArcEager:
    masks = np.zeros((len(_LEGAL), LANES), np.float32)
    for situation, actions in _LEGAL.items():
        masks[situation, actions] = 1
    return ArcEager(masks, multiple_roots)


@inlined
def _number(state: State, token: int) -> int:
    """A token's 1-based number in its sentence."""
    return token - state[FIRST] + 1


@inlined
def _digest(state: State, first_field: int, end_field: int) -> np.uint64:
    """A hash of some fields. `STACK_HASH` is that of all the stack below the top."""
    digest = np.uint64(0)
    for field in range(first_field, end_field):
        digest = digest * np.uint64(1_000_003) + np.uint64(state[field] + 1)
    return mix(digest, 0)


@inlined
def _push(old: State, old_index: int, attach: bool, new: State) -> None:
    new[POSITION] = old[POSITION] + 1
    new[TOP], new[BELOW], new[SECOND] = old[POSITION], old_index, old[TOP]
    new[HEAD] = old[TOP] if attach else NO_TOKEN
    new[STACK_HASH] = _digest(old, STACK_HASH, NEXT_LEFT)
    new[LEFT], new[INNER_LEFT] = old[NEXT_LEFT], old[NEXT_INNER_LEFT]
    new[LEFT_COUNT] = old[NEXT_LEFT_COUNT]
    new[RIGHT] = new[NEXT_LEFT] = new[NEXT_INNER_LEFT] = NO_TOKEN
    new[RIGHT_COUNT] = new[NEXT_LEFT_COUNT] = 0


@inlined
def _pop(old: State, below: State, attach: bool, new: State) -> None:
    new[POSITION] = old[POSITION]
    for field in range(BELOW, NEXT_LEFT):
        new[field] = below[field]
    if old[HEAD] != NO_TOKEN:
        new[RIGHT], new[RIGHT_COUNT] = old[TOP], below[RIGHT_COUNT] + 1
    new[NEXT_LEFT] = old[TOP] if attach else old[NEXT_LEFT]
    new[NEXT_INNER_LEFT] = old[NEXT_LEFT] if attach else old[NEXT_INNER_LEFT]
    new[NEXT_LEFT_COUNT] = old[NEXT_LEFT_COUNT] + attach


@inlined
def _charge_pops(now: State, evidence: Evidence, multiple_roots: bool, out: Row) -> None:
    """A pop loses the top's dependents in the buffer; LEFT_ARC also loses its other heads."""
    top, front = now[TOP], now[POSITION]
    child = evidence.last_child[top]
    for _ in range(_FARTHEST):
        if child < front:
            break
        out[REDUCE] += evidence.weights[child]
        child = evidence.sibling[child]
    out[LEFT_ARC] = out[REDUCE]
    head, may_be_root = evidence.named[top], multiple_roots or now[SECOND] == NO_TOKEN
    if head > _number(now, front) or (head == _ROOT and may_be_root):
        out[LEFT_ARC] += max(evidence.weights[top], 0)


@inlined
def _charge_pushes(
    states: States, now: State, evidence: Evidence, multiple_roots: bool, out: Row
) -> None:
    """A push loses the front's dependents on the stack, and those of its heads that it passes."""
    front = _number(now, now[POSITION])
    head, weight = evidence.named[now[POSITION]], max(evidence.weights[now[POSITION]], 0)
    lost, head_is_stacked = 0.0, False
    level = now
    for _ in range(_FARTHEST):
        if level[TOP] == NO_TOKEN:
            break
        if level[HEAD] == NO_TOKEN and evidence.named[level[TOP]] == front:
            lost += max(evidence.weights[level[TOP]], 0)
        head_is_stacked |= head == _number(now, level[TOP])
        level = states[level[BELOW]]
    out[SHIFT] = out[RIGHT_ARC] = lost
    if head_is_stacked or (head == _ROOT and not multiple_roots):
        out[SHIFT] += weight
    if head == _ROOT or head > front or (head_is_stacked and head != _number(now, now[TOP])):
        out[RIGHT_ARC] += weight
