"""An operator's rules: phrases that always get a label. They are a constant of the model."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streaming_bls.events.decision import Input
from streaming_bls.features.phrases import PHRASE_WIDTH, Phrases, fill, match
from streaming_bls.features.tokeniser import tokenise
from streaming_bls.features.words import Words, describe_words
from streaming_bls.overrides.corrections import pin_matches
from streaming_bls.tasks.evidence import Evidence
from streaming_bls.tasks.tokens import TokenTask
from streaming_bls.weights.state import State

RULES = "rules"
_WEIGHT = 1_000.0  # Far beyond any learned score.
_ROWS_PER_TOKEN = 3  # At least. With most rows empty, most words cost one look.


class Rule(NamedTuple):
    label: str  # Of the phrase's first token.
    tokens: list[str]  # As the model's tokeniser splits the phrase.


Rules = dict[str, Rule]  # By phrase.


def read_rules(state: State) -> Rules:
    stored = state.constants.get(RULES)
    return {} if stored is None else msgspec.msgpack.decode(stored.data, type=Rules)


def encode_rules(rules: Mapping[str, Rule]) -> NDArray[np.uint8]:
    return np.frombuffer(bytearray(msgspec.msgpack.encode(rules)), np.uint8)


def compile_rules(rules: Rules, task: TokenTask) -> Phrases | None:
    """A request that brings its own tokens may be split at spaces alone, so both forms match."""
    if not rules:
        return None
    entries = [(phrase.split(), rule.label) for phrase, rule in rules.items()]
    entries = [
        each for each, rule in zip(entries, rules.values(), strict=True) if each[0] != rule.tokens
    ]
    entries += [(rule.tokens, rule.label) for rule in rules.values()]
    words = describe_words([Input(tokens) for tokens, _ in entries])
    rows = 1 << int(_ROWS_PER_TOKEN * words.starts[-1]).bit_length()
    phrases = Phrases(np.zeros((rows, PHRASE_WIDTH), np.float32), rows)
    fill(phrases, words, task.encode([label for _, label in entries]))
    return phrases


def apply_rules(rules: Phrases, words: Words, following: NDArray[np.int32], pins: Evidence) -> None:
    matches = match(rules, words, np.zeros(len(words.starts) - 1, np.uint32))
    # A span ends with its phrase, so the next token may not continue it.
    _, ends, labels = matches.T
    spans = (following[labels] != labels) & (ends < len(pins.named))
    pins.named[ends[spans]], pins.weights[ends[spans]] = following[labels[spans]], -_WEIGHT
    pin_matches(matches, following, _WEIGHT, pins)


def apply_rules_to_texts(rules: Phrases, texts: Sequence[str], pins: Evidence) -> None:
    """A text gets the label of the longest phrase in it, and of equals the earliest."""
    words = describe_words([Input(tokenise(text)[0]) for text in texts])
    for start, _, label in match(rules, words, np.zeros(len(texts), np.uint32))[::-1]:
        text = words.starts.searchsorted(start, "right") - 1
        pins.named[text], pins.weights[text] = label, _WEIGHT


def is_ruled(pins: Evidence, token: int) -> bool:
    return bool(abs(pins.weights[token]) == _WEIGHT)
