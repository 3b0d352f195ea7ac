"""The rules that a derivation is made of: a grammar's own, then glue, then pass-through."""

from typing import NamedTuple

import numpy as np

from streaming_bls.compiled import kernel
from streaming_bls.limits import MAX_TRANSLATION_TOKENS
from streaming_bls.translation.arrays import Floats, Ints, starts_of, unpack_words, wide
from streaming_bls.translation.grammar import GAP, SECOND_GAP, Grammar

# Added to `Rules.own`: S -> X, S -> S X, the goal -> S, and a copy of the input's first token.
# Those of its later tokens follow, and their words are numbered from `Rules.words`.
BEGIN, GLUE, GOAL, PASS_THROUGH = range(4)

# The names, and the value of a word, are cdec's, so that its weights carry over.
BUILT_IN_FEATURES = ("LanguageModel", "WordPenalty", "RulePenalty", "Glue", "PassThrough")
LANGUAGE_MODEL, _WORD_PENALTY, _RULE_PENALTY, _GLUE, _PASS_THROUGH = range(len(BUILT_IN_FEATURES))
_WORD_VALUE = -1 / np.log(10)


class Rules(NamedTuple):
    """Features are numbered: the `dense` ones, one for each target word, one for each rule."""

    own: int
    words: int
    dense: int
    target_start: Ints
    target: Ints
    feature_start: Ints
    feature: Ints
    value: Floats


def dense_names(grammar: Grammar) -> list[str]:
    return list(dict.fromkeys([*BUILT_IN_FEATURES, *unpack_words(grammar.feature_names)]))


def rules_of(grammar: Grammar) -> Rules:
    words = len(unpack_words(grammar.words))
    added = [[GAP], [GAP, SECOND_GAP], [GAP]]
    added += [[words + position] for position in range(MAX_TRANSLATION_TOKENS)]
    added_start = len(grammar.target) + starts_of([len(target) for target in added])
    numbers = {name: number for number, name in enumerate(dense_names(grammar))}
    features = np.array([numbers[name] for name in unpack_words(grammar.feature_names)], np.int32)
    return Rules(
        len(grammar.target_start) - 1,
        words,
        len(numbers),
        np.concatenate((grammar.target_start[:-1], added_start), dtype=np.int32),
        np.concatenate((grammar.target, *added), dtype=np.int32),
        grammar.feature_start,
        features[grammar.feature],
        grammar.value,
    )


@kernel
def rule_features(rules: Rules, chosen: Ints) -> tuple[Ints, Ints, Floats]:
    """Where the features of each chosen rule start, their numbers and their values."""
    bound = 0
    for rule in chosen:
        bound += 3 + rules.target_start[rule + 1] - rules.target_start[rule]
        if rule < rules.own:
            bound += rules.feature_start[rule + 1] - rules.feature_start[rule]
    starts = np.zeros(len(chosen) + 1, np.int32)
    features, values = np.empty(bound, np.int32), np.ones(bound, np.float32)
    at = 0
    for index, rule in enumerate(chosen):
        if rule < rules.own:
            for entry in range(rules.feature_start[rule], rules.feature_start[rule + 1]):
                features[at], values[at] = rules.feature[entry], rules.value[entry]
                at += 1
            first_word = at
            for entry in range(rules.target_start[rule], rules.target_start[rule + 1]):
                if rules.target[entry] >= 0:
                    features[at] = rules.dense + rules.target[entry]
                    at += 1
            features[at], values[at] = _WORD_PENALTY, _WORD_VALUE * (at - first_word)
            features[at + 1] = _RULE_PENALTY
            features[at + 2] = rules.dense + rules.words + rule
            at += 3
        elif rule >= rules.own + PASS_THROUGH:
            features[at], values[at] = _WORD_PENALTY, _WORD_VALUE
            features[at + 1] = _PASS_THROUGH
            at += 2
        elif rule == rules.own + GLUE:
            features[at] = _GLUE
            at += 1
        starts[index + 1] = at
    return starts, features[:at], values[:at]


@kernel
def target_words(rules: Rules, derivation: Ints) -> Ints:
    """The words of a derivation, which lists each rule before those in its gaps."""
    symbols = 0
    after = np.empty(len(derivation), np.int64)  # The step that follows each one's subtree.
    for step in range(len(derivation) - 1, -1, -1):
        after[step] = step + 1
        rule = derivation[step]
        for entry in range(rules.target_start[rule], rules.target_start[rule + 1]):
            symbols += 1
            if rules.target[entry] < 0:
                after[step] = after[after[step]]
    words, count = np.empty(symbols, np.int32), 0
    unfinished = [(0, wide(rules.target_start[derivation[0]]))]
    while unfinished:
        step, entry = unfinished.pop()
        if entry == rules.target_start[derivation[step] + 1]:
            continue
        unfinished.append((step, entry + 1))
        symbol = rules.target[entry]
        if symbol >= 0:
            words[count] = symbol
            count += 1
        else:
            filler = step + 1 if symbol == GAP else after[step + 1]
            unfinished.append((filler, wide(rules.target_start[derivation[filler]])))
    return words[:count]
