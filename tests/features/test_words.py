import itertools
import unicodedata

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import njit

from streaming_bls.events.decision import Input
from streaming_bls.features.templates import compile_templates, hash_templates, read_atoms
from streaming_bls.features.words import ATTRIBUTES, column_attribute, describe_words

WORDS = st.text("aAbé1٣ßΣς語カ\u0301\0-🙂", min_size=1, max_size=10)


def slow_attributes(token):
    form = unicodedata.normalize("NFC", token.replace("\0", "\ufffd"))
    lower = "".join("0" if it.isdecimal() else it.casefold()[0] for it in form)
    return {
        "form": form,
        "lower": lower,
        **{f"prefix{size}": lower[:size] for size in range(1, 5)},
        **{f"suffix{size}": lower[-size:] for size in range(1, 6)},
    }


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.lists(WORDS, min_size=1, max_size=5), min_size=1, max_size=3))
def test_hashes_are_equal_just_when_the_attributes_are(sentences):
    words = describe_words([Input(tokens, [tokens]) for tokens in sentences])
    assert np.diff(words.starts).tolist() == list(map(len, sentences))
    slow = [slow_attributes(token) for tokens in sentences for token in tokens]
    columns = [*((name, ATTRIBUTES[name]) for name in slow[0]), ("form", column_attribute(0))]
    for (name, column), (one, other) in itertools.product(
        columns, itertools.combinations(range(len(slow)), 2)
    ):
        same_hash = words.attributes[one, column] == words.attributes[other, column]
        assert same_hash == (slow[one][name] == slow[other][name])


def test_shapes_tell_case_digits_and_scripts_apart():
    groups = [
        ["Paris", "Москва"],
        ["the", "ώρα"],
        ["1984", "٣"],
        ["東京", "語"],
        ["カメラ"],
        ["किताब", "कम"],
    ]
    tokens = [token for group in groups for token in group]
    shapes = dict(
        zip(
            tokens, describe_words([Input(tokens)]).attributes[:, ATTRIBUTES["shape"]], strict=False
        )
    )
    assert all(len({shapes[token] for token in group}) == 1 for group in groups)
    assert len(set(shapes.values())) == len(groups)


@njit
def feature_rows(templates, attributes, state):
    atoms = np.zeros(len(templates.atoms), np.uint64)
    rows = np.empty(len(templates.parts), np.uint32)
    read_atoms(templates.atoms[1:], attributes, state, atoms[1:])
    hash_templates(templates.parts, atoms, 26, rows)
    return rows


def test_templates_share_a_row_just_when_their_values_agree():
    sentences = [["a", "b", "a"], ["b", "a", "b", "b"]]
    words = describe_words([Input(tokens) for tokens in sentences])
    texts = ["", "lower[0]", "lower[-1] lower[1]", "mark.lower lower[0]", "mark"]
    templates, seen = compile_templates(texts, {"mark": 3}, 0), set()
    for tokens, first in zip(sentences, words.starts.tolist(), strict=False):
        word = {-1: "before", **dict(enumerate(tokens)), len(tokens): "after"}
        for at, mark in itertools.product(range(len(tokens)), repeat=2):
            state = np.array([at, 0, len(tokens), mark], np.int32) + first
            values = [
                (),
                word[at],
                (word[at - 1], word[at + 1]),
                (word[mark], word[at]),
                mark + first,
            ]
            seen |= set(
                zip(
                    enumerate(values), feature_rows(templates, words.attributes, state), strict=True
                )
            )
    assert len(seen) == len({feature for feature, _ in seen}) == len({row for _, row in seen})


def test_stored_weights_keep_their_meaning():
    """Version 1 of the features. If this fails, saved models would silently go wrong."""
    words = describe_words([Input(["Ünï", "42"], [["NN", "CD"]])])
    templates = compile_templates(["lower[0] suffix2[1] tag[0]", "shape[0] prefix1[-1]"], {}, 1)
    rows = feature_rows(templates, words.attributes, np.array([0, 0, 2], np.int32))
    assert rows.tolist() == [60048872, 54042584]
