import itertools
import unicodedata

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from streaming_bls.events.decision import Input
from streaming_bls.features.words import ATTRIBUTES, column_attribute, describe_words

WORDS = st.text("aAbé1٣ßΣς語カ\u0301\0-🙂", min_size=1, max_size=10)


def slow_attributes(token):
    form = unicodedata.normalize("NFC", token.replace("\0", "\ufffd"))
    lower = "".join("0" if it.isdecimal() else it.casefold()[0] for it in form)
    return {
        "form": form,
        "lower": lower,
        **{f"prefix{size}": lower[:size] for size in range(1, 4)},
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
