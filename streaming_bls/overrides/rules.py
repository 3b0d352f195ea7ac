"""An operator's rules, a constant of the model: phrases and patterns that always get a label."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from streaming_bls.events.decision import CONFIDENCE, CONFIDENCE_STEPS, Input, Output
from streaming_bls.features.tokeniser import tokenise
from streaming_bls.overrides.corrections import pin_matches
from streaming_bls.overrides.matching import Matcher, Rule
from streaming_bls.tasks.evidence import CERTAIN, Evidence, Pins
from streaming_bls.tasks.tokens import TokenTask
from streaming_bls.text.cutting import Spans, in_code_points
from streaming_bls.weights.state import State

RULES = "rules"
_WEIGHT = 1_000.0  # Far beyond any learned score.

Rules = dict[str, Rule]  # By phrase or pattern.


def read_rules(state: State) -> Rules:
    stored = state.constants.get(RULES)
    return {} if stored is None else msgspec.msgpack.decode(stored.data, type=Rules)


class RuleBook:
    """A model's rules, which are compiled when they are first needed."""

    def __init__(self, state: State) -> None:
        self._state = state

    @cached_property
    def matcher(self) -> Matcher | None:
        return Matcher(rules) if (rules := read_rules(self._state)) else None


def encode_rules(rules: Mapping[str, Rule]) -> NDArray[np.uint8]:
    return np.frombuffer(bytearray(msgspec.msgpack.encode(rules)), np.uint8)


def with_matches(given: Input, matcher: Matcher, task: TokenTask) -> Input:
    """A copy that has the tokens of each match as `ruled`, and no sentence that ends inside one.

    A whole text gets the label of the match with the most tokens, and of equals the earliest.
    """
    if task.labels_whole_texts:
        text = given.tokens[0]
        found = matcher.find(text)
        found.sort(key=lambda it: (-len(tokenise(text[it.start : it.end])[0]), it))
        return replace(given, ruled=[(0, 1, match.label) for match in found[:1]])
    has_text = given.text is not None and given.offsets is not None
    # Tokens that came ready are read with a space between each two.
    found = matcher.find((given.text or "") if has_text else " ".join(given.typed_tokens))
    if not found:
        return replace(given, ruled=[])
    offsets = in_code_points(given) if has_text else _spaced(given.typed_tokens)
    ruled: list[tuple[int, int, str]] = []
    for start, end, label, is_pattern in sorted(found):
        first = bisect_right(offsets, start, key=lambda token: token[1])
        first, after = max(first, ruled[-1][1] if ruled else 0), bisect_left(offsets, (end,))
        # Where tokens cannot be cut, only a pattern for spans takes one that it matches in part.
        widens = is_pattern and task.annotation == "spans"
        if first < after and (widens or start <= offsets[first][0] < offsets[after - 1][1] <= end):
            ruled.append((first, after, label))
    inside = {token for first, after, _ in ruled for token in range(first + 1, after)}
    starts = given.sentences and [first for first in given.sentences if first not in inside]
    base, ends = given.base, {after for _, after, _ in ruled}
    if base and base.labels:  # The rest of a span that a rule cuts into must not be lost.
        labels = [task.opening(it) if at in ends else it for at, it in enumerate(base.labels)]
        base = replace(base, labels=labels)
    return replace(given, ruled=ruled, sentences=starts, base=base)


def pin_rules(inputs: Sequence[Input], task: TokenTask, pins: Pins) -> None:
    """Write what is `ruled` of a batch of sentences into `pins`."""
    firsts = accumulate((len(given.tokens) for given in inputs), initial=0)
    found = [
        (first + start, first + end, label, end < len(given.tokens))
        for given, first in zip(inputs, firsts, strict=False)
        for start, end, label in given.ruled or ()
    ]
    if not found:
        return
    starts, ends, names, has_next = map(np.array, zip(*found, strict=True))
    labels, following = task.encode(names.tolist()), task.following
    spans = has_next & (following[labels] != labels)
    for token, label in zip(ends[spans].tolist(), following[labels[spans]].tolist(), strict=True):
        _end_span(task, pins, token, label)
    pin_matches(np.column_stack([starts, ends, labels]).astype(np.int32), following, _WEIGHT, pins)


def _end_span(task: TokenTask, pins: Pins, token: int, continuing: int) -> None:
    """A span ends with its match. The next token has one pin, which may be a user's correction."""
    if pins.weights[token] >= CERTAIN and task.system.masks[0, pins.named[token]]:
        pins.weights[token] = _WEIGHT
    else:
        pins.named[token], pins.weights[token] = continuing, -_WEIGHT


def make_certain(inputs: Sequence[Input], outputs: Sequence[Output]) -> None:
    """What a rule decides is not in doubt, whatever the calibration."""
    for at, given in enumerate(inputs):
        if given.ruled:
            output = outputs[at]
            steps = np.frombuffer(output.packed_confidence, CONFIDENCE).copy()
            for start, end, _ in given.ruled:
                steps[start:end] = CONFIDENCE_STEPS
            output.packed_confidence = steps.tobytes()


def is_ruled(pins: Evidence, token: int) -> bool:
    return bool(abs(pins.weights[token]) == _WEIGHT)


def _spaced(tokens: list[str]) -> Spans:
    starts = accumulate((len(token) + 1 for token in tokens), initial=0)
    return [(start, start + len(token)) for token, start in zip(tokens, starts, strict=False)]
