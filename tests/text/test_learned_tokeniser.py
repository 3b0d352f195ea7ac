"""Tokeniser version 2: what it takes from a corpus, and what holds for any text."""

import random
import unicodedata

import numpy as np
import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from streaming_bls.corpora import read_examples
from streaming_bls.events.decision import Input
from streaming_bls.events.example import Example, Written
from streaming_bls.features.tokeniser import token_offsets
from streaming_bls.spec import Spec
from streaming_bls.text import boundaries
from streaming_bls.text.fitting import fit_tokeniser
from streaming_bls.text.tokeniser import Tokeniser

NAMES = ["ann", "bob", "cy", "dee", "eve", "flo", "gus", "hal"]


def fitted(*patterns):
    """A tokeniser for a corpus of tokens alone. `_` is a space in a token."""
    sentences = [each.format(a, b) for each in patterns for a in NAMES for b in NAMES]
    tokens = [[token.replace("_", " ") for token in each.split()] for each in sentences]
    return Tokeniser(3, fit_tokeniser([Example(Input(each)) for each in tokens]))


@pytest.mark.parametrize(
    ("corpus", "text", "tokens"),
    [
        ("{}-{} doesn't go .", "zed-yan isn't here.", "zed-yan isn't here ."),
        ("{} - {} does n't go .", "zed-yan isn't here.", "zed - yan is n't here ."),
        ("hi @ {} # {} !", "@zed likes #yan", "@ zed likes # yan"),
        ("{} do nt see {}", "I dont", "I do nt"),
        ("{} 's cat saw {}", "zed 's dog", "zed 's dog"),
        ("{} in Hà_Nội {}", "xa Hà Nội quá", "xa Hà_Nội quá"),
        ("我们 喜欢 北京 {} 和 上海 {}", "上海喜欢我们", "上海 喜欢 我们"),
    ],
)
def test_conventions_come_from_the_tokens(corpus, text, tokens):
    assert fitted(corpus).split(text).tokens == [it.replace("_", " ") for it in tokens.split()]


def test_a_model_reads_its_own_spelling_and_answers_with_the_users():
    split = fitted("`` {} 's -LRB- {} -RRB- -- ''").split('"Zed’s (yan) — “ok”"')
    assert " ".join(split.tokens) == "`` Zed 's -LRB- yan -RRB- -- `` ok '' ''"
    assert " ".join(split.typed_tokens) == '" Zed ’s ( yan ) — “ ok ” "'


def test_a_contraction_stays_whole_and_is_read_as_its_first_word():
    example = Example(Input(["in", "dem", "Haus"]), written=Written("im Haus", [(0, 2, "im")]))
    split = Tokeniser(3, fit_tokeniser([example])).split("im Wald")
    assert (split.tokens, split.typed_tokens) == (["in", "Wald"], ["im", "Wald"])


@pytest.mark.parametrize(
    "sentences",
    [
        ["He left. ", "Did she? ", '"No." ', "Then go!"],
        ["Dr. J. Li paid $1.50 to Acme Inc. in May, i.e. late."],
        ["1. Open it. ", "2. Shut it."],
        ["他走了。", "她呢？", "不知道"],
        ["वह गया। ", "ठीक है"],
        ["dear ann\r\n \r\n", "thanks\u2029", "bob\n\u200b\n", "bye"],
        ["Best wishes\n", "Ann Lee\n", "- one\n", "- two"],
        ["This line of a letter was wrapped by a mail program after Ann\nLee had written it."],
    ],
    ids=lambda sentences: sentences[0][:12],
)
def test_sentences_by_the_rules(sentences):
    split = Tokeniser(3).split(text := "".join(sentences))
    found = [text[split.offsets[a][0] : split.offsets[b - 1][1]] for a, b in split.ranges]
    assert found == [each.strip(" \r\n\u2029\u200b") for each in sentences]


@pytest.fixture(scope="module")
def learned():
    return fitted("`` {}-{} do nt 中文 中 a_b '' .", "@ {} . {} e\u0301 ?", *["a {} b {} ."] * 6)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(text=st.text() | st.text("an't.@#\"-b \n1😀\u200d\u0301e中文"))
def test_offsets_are_exact_and_no_sentence_holds_a_blank_line(learned, text):
    split = learned.split(text)
    assert [text[start:end] for start, end in split.offsets] == split.typed_tokens
    assert all(token and token == token.strip() for token in split.tokens)
    invisible = regex.compile(r"[\s\p{Cc}\p{Cf}]")
    assert invisible.sub("", "".join(split.typed_tokens)) == invisible.sub("", text)
    units = text.encode("utf-16-le")
    in_units = learned.split(text, "utf16").offsets
    assert [units[2 * a : 2 * b].decode("utf-16-le") for a, b in in_units] == split.typed_tokens
    for first, end in split.ranges if split.tokens else ():
        assert not regex.search(
            r"\n *\n", text[split.offsets[first][0] : split.offsets[end - 1][1]]
        )
    decomposed = learned.split(unicodedata.normalize("NFD", text))
    assert (len(decomposed.tokens), decomposed.sentences) == (len(split.tokens), split.sentences)


def test_the_kernels_agree_with_their_twins():
    chance = random.Random(0)
    text = "".join(chance.choices("ab.-中 ", k=300))
    ruled = boundaries.new_text(text, offsets := token_offsets(text, 3))
    lexicon = np.zeros(1 << boundaries.BITS, np.uint8)
    positions, verdicts, rows = boundaries.gap_features(ruled, lexicon, 3, ruled.tokens[:0])
    truth = np.array([chance.random() < 0.5 for _ in positions])
    weights = boundaries.fit_weights(
        rows, verdicts, truth, np.arange(len(rows), dtype=np.int32)[None]
    )

    slow, squares = np.zeros((2, len(weights)))
    for features, verdict, is_boundary in zip(rows, verdicts, truth, strict=True):
        slope = 1 / (1 + np.exp(4 - 8 * verdict - slow[features].sum())) - is_boundary
        for row in features if abs(slope) > 0.03 else ():
            squares[row] += slope**2
            slow[row] -= 0.25 * slope / np.sqrt(squares[row] + 0.3)
    assert weights == pytest.approx(slow, abs=1e-4)

    scores = 8 * verdicts - 4 + weights[rows].sum(axis=1)
    starts = {start for start, _ in offsets} - set(positions) | set(positions[scores > 0])
    assert boundaries.split_tokens(*ruled, weights, lexicon, 3)[:, 0].tolist() == sorted(starts)
    marks = np.array([chance.random() < 0.2 for _ in offsets])
    firsts, rows = boundaries.end_features(ruled, marks)
    scores = 8 * marks[firsts] - 4 + weights[rows].sum(axis=1)
    found = boundaries.split_sentences(*ruled, weights, marks).tolist()
    assert found == firsts[scores > 0].tolist()


def test_chinese_words_are_learned_from_raw_text(data_folder):
    examples = read_examples(data_folder / "pud/zh_pud-ud-test.conllu", Spec(task="tag"))
    tokeniser = Tokeniser(3, fit_tokeniser(examples[:800]))
    right = both = 0
    for example in examples[800:900]:
        found, gold = (
            set(tokeniser.split(example.written.text).typed_tokens),
            set(example.input.tokens),
        )
        right, both = right + 2 * len(found & gold), both + len(found) + len(gold)
    assert right / both > 0.85
