"""Many texts are split at once just as the rules split each."""

import random

import pytest

from streaming_bls.features.tokeniser import token_offsets
from streaming_bls.text.plain import composed, plain
from streaming_bls.text.sentence_rules import after_breaks, after_punctuation
from streaming_bls.text.tokeniser import Tokeniser
from tests.text.test_spans_keep_their_characters import GAPS, PIECES, drawn_text, trained

WORDS = (
    *PIECES,
    "cannot",
    "Gonna",
    "gotta",
    "letter",
    "Mr",
    "Corp",
    "etc",
    "vs",
    "it",
    "A",
    "été",
    "Мир",
    "12",
)
ENDS = (
    "",
    "",
    "",
    "",
    ".",
    ",",
    "..",
    ".,",
    "!",
    "。",
    "…",
    "'s",
    "\u0301",
    "\0",
    "\ud800",
    "\u0d4e",
)


@pytest.mark.parametrize("version", [2, 3])
def test_the_scanner_agrees_with_the_rules(version):
    draw = random.Random(version)
    texts = [
        "".join(draw.choice(WORDS) + draw.choice(ENDS) + draw.choice(GAPS) for _ in range(size))
        for size in draw.choices(range(8), k=3_000)
    ]
    for text, given in zip(texts, Tokeniser(version).split_all(texts), strict=True):
        read = (plain if version == 3 else composed)(text)
        offsets = token_offsets(read.text, version)
        tokens = [read.text[start:end] for start, end in offsets]
        assert (given.tokens, given.offsets) == (tokens, read.as_typed(offsets)), text
        starts = {*after_punctuation(tokens, offsets), *after_breaks(read.text, offsets)}
        assert given.sentences == sorted(starts), text


def test_a_text_is_answered_the_same_alone_and_among_others():
    draw = random.Random(0)
    model, texts = trained(draw), [drawn_text(draw) for _ in range(50)] * 2
    assert model.predict_many(texts, id="a") == [model.predict(text, id="a") for text in texts]


def test_the_scanner_agrees_with_the_rules_on_any_run_of_plain_parts():
    draw = random.Random(0)
    parts = [
        *"ldAsDPe7٣.,,-()\"$%!?;:''",
        "ab",
        "www",
        "Inc",
        "etc",
        "12",
        "'s",
        "wanna",
        "n't",
        " ",
    ]
    texts = ["".join(draw.choices(parts, k=draw.randint(1, 7))) for _ in range(40_000)]
    for text, given in zip(texts, Tokeniser(3).split_all(texts), strict=True):
        assert given.offsets == token_offsets(text, 3), text
