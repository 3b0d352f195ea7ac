import itertools

import numpy as np
from numba import njit

from streaming_bls.events.decision import Input
from streaming_bls.features.extraction import hash_sentence, hash_state, new_extracted
from streaming_bls.features.templates import END, FIRST, POSITION, compile_templates
from streaming_bls.features.words import describe_words


@njit
def hash_all(templates, attributes, state, extracted):
    hash_sentence(templates, attributes, state[FIRST], state[END], extracted)
    rows = extracted.hashes[:, state[POSITION] - state[FIRST]].copy()
    hash_state(templates, attributes, state, extracted, rows[templates.fixed :])
    return rows


def feature_rows(templates, words, state):
    extracted = new_extracted(templates, words.attributes, 26, state[END] - state[FIRST])
    return hash_all(templates, words.attributes, np.array(state, np.int32), extracted).tolist()


def test_templates_share_a_row_just_when_their_values_agree():
    sentences = [[*"aba"], [*"babbcabacbbacabccab"]]  # The second is longer than one vector.
    words = describe_words([Input(tokens) for tokens in sentences])
    texts = ["", "lower[0]", "lower[3]", "lower[-1] lower[1]", "lower[-3] lower[-1]"]
    texts += ["mark lower[0]", "mark lower[1]", "mark.lower lower[0]", "mark.lower mark"]
    templates, seen = compile_templates(texts, {"mark": 3}, 0), set()
    for tokens, first in zip(sentences, words.starts.tolist(), strict=False):
        word = dict.fromkeys(range(-3, 0), "before") | dict(enumerate([*tokens, *["after"] * 4]))
        for at, mark in itertools.product(range(len(tokens) + 1), range(len(tokens))):
            values = [(), word[at], word[at + 3], (word[at - 1], word[at + 1])]
            values += [(word[at - 3], word[at - 1])]
            values += [(mark + first, word[at]), (mark + first, word[at + 1])]
            values += [(word[mark], word[at]), (word[mark], mark + first)]
            rows = feature_rows(templates, words, np.array([at, 0, len(tokens), mark]) + first)
            seen |= set(zip(enumerate(values), rows, strict=True))
    assert len(seen) == len({feature for feature, _ in seen}) == len({row for _, row in seen})


def test_a_word_has_neighbouring_rows_as_it_passes_through_the_window():
    words = describe_words([Input([*"abcde"])])
    templates = compile_templates([f"lower[{offset}]" for offset in range(2, -3, -1)], {}, 0)
    rows = [feature_rows(templates, words, [at, 0, 5])[at] for at in range(5)]
    assert len(set(rows)) == 5
    assert len({row // 8 for row in rows}) == 1


def test_stored_weights_keep_their_meaning():
    """Version 1 of the features. If this fails, saved models would silently go wrong."""
    words = describe_words([Input(["Ünï", "42"], [["NN", "CD"]])])
    texts = ["lower[0] suffix2[1] tag[0]", "shape[0] prefix1[-1]", "mark.form coarse[1]"]
    rows = feature_rows(compile_templates(texts, {"mark": 3}, 1), words, [0, 0, 2, 1])
    assert rows == [64300133, 173086, 26837971]
