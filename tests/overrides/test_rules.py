"""Phrases and patterns match wherever they stand."""

import random
import re

import numpy as np
import pytest

from streaming_bls import Model
from streaming_bls.compiled import kernel
from streaming_bls.errors import SettingsError
from streaming_bls.events.decision import Input
from streaming_bls.features.phrases import VALUE, Phrases, claim, extended, match
from streaming_bls.features.words import describe_words
from streaming_bls.overrides.matching import Matcher, Rule
from tests.text.test_spans_keep_their_characters import (
    as_edits,
    assert_agrees,
    drawn_text,
    found,
    trained,
)

PHRASES = (
    "Oake Bros. Haulage",
    "Ada's Fine-Foods",
    "Wow! Inc",
    "C++",
    "office 365",
    "삼성",
    "东京",
)


def slow_match(phrases, sentence):
    kept, taken = [], set()
    for size in range(len(sentence), 0, -1):
        for start in range(len(sentence) - size + 1):
            places, words = {*range(start, start + size)}, (*sentence[start : start + size],)
            if words in phrases and not places & taken:
                taken |= places
                kept.append([start, start + size, phrases[words]])
    return kept


_match = kernel(match)


@kernel
def enter(table, attributes, label):
    key, row = np.uint64(0), 0
    for word in attributes:
        key = extended(key, word)
        row = claim(table, key)
    table.values[row, VALUE] = label + 1


@pytest.mark.parametrize("seed", range(20))
def test_phrases_and_remembered_names_match_as_their_slow_twin_does(seed):
    draw = random.Random(seed)
    phrases = {(*draw.choices("abcA", k=draw.randint(1, 4)),): at for at in range(12)}
    table, sentence = Phrases(np.zeros((64, 2), np.float32), 64), draw.choices("abcA", k=30)
    for words, label in phrases.items():
        enter(table, describe_words([Input([*words])]).attributes[:-2], label)
    expected = slow_match(phrases, sentence)
    assert (
        _match(table, describe_words([Input(sentence)]), np.zeros(1, np.uint32)).tolist()
        == expected
    )
    matcher = Matcher({" ".join(words): Rule(str(at), [*words]) for words, at in phrases.items()})
    matches = matcher.find(" ".join(sentence))
    assert [[it.start // 2, it.end // 2 + 1, int(it.label)] for it in matches] == expected


def respelled(draw, phrase):
    phrase = phrase.replace("'", draw.choice("'’ʼ´")).replace("-", draw.choice("-‐‑–"))
    phrase = phrase.replace("fi", draw.choice(["fi", "ﬁ"]))
    phrase = phrase.replace(" ", draw.choice([" ", "\xa0", "\n", "  ", " \r\n"]))
    at = draw.randrange(1, len(phrase))
    return phrase[:at] + draw.choice(["", *"\xad\u200b\u200c\u200d\u2060\ufeff"]) + phrase[at:]


@pytest.mark.parametrize("ignore_case", [False, True])
def test_a_phrase_matches_wherever_it_stands_and_however_either_is_typed(ignore_case):
    draw = random.Random(ignore_case)
    model = trained(draw)
    model.add_rules({respelled(draw, it): "B" for it in PHRASES}, ignore_case=ignore_case)
    for _ in range(400):
        phrase = respelled(draw, draw.choice(PHRASES))
        phrase = phrase.upper() if ignore_case else phrase
        before = drawn_text(draw) + draw.choice([" ", " (", " #", ' "', "\n", " x:"])
        text = (
            before
            + phrase
            + draw.choice([" ", ". ", "'s ", "!! ", ")", "\n"])
            + " "
            + drawn_text(draw)
        )
        answer = model.predict(text)
        assert (len(before), len(before + phrase), "B") in found(answer), text
        assert_agrees(answer, text)


@pytest.mark.parametrize(
    ("phrase", "text"),
    [
        *(("Acme", "Acmeville"), ("Acme", "ACME"), ("Acme", "ada@Acme.com"), ("5", "3.5")),
        *(("Don", "Don't"), ("Brien", "O'Brien"), ("삼성", "이삼성")),
    ],
)
def test_a_phrase_is_no_part_of_a_word(phrase, text):
    model = Model.train(task="chunk", labels=["A"])
    model.add_rules({phrase: "A"})
    assert found(model.predict(f"{text} {phrase}")) == [
        (len(text) + 1, len(f"{text} {phrase}"), "A")
    ]


@pytest.mark.parametrize(
    "pattern", [r"[A-Z]{2}\d{4}", r"[0-9]+", r"t\.\s+[0-9]+", r"[a-z]+@[a-z.]+"]
)
def test_a_pattern_gives_just_its_matches(pattern, tmp_path):
    draw, model = random.Random(0), Model.train(task="chunk", labels=["A"])
    model.add_rules(patterns={pattern: "A"})
    model.save(tmp_path / "model")
    model = Model.load(tmp_path / "model")
    for _ in range(100):
        text = re.sub(
            "[\xad\u200bﬁ\xa0\u0308]", "", f"{drawn_text(draw)}xDE1234 {drawn_text(draw)}"
        )
        answer = model.predict(text)
        assert found(answer) == [(*it.span(), "A") for it in re.finditer(pattern, text)], text
        assert_agrees(answer, text)


def test_a_pattern_reads_through_typography_and_may_name_its_span():
    model = Model.train(task="chunk", labels=["ID"])
    model.add_rules(patterns={r"mrn:\s+(?P<span>\d+-\d+)": "ID"}, ignore_case=True)
    assert found(model.predict("😀 MRN:\n\n12\u200b3‑45.", offset_unit="utf16")) == [(9, 16, "ID")]
    assert model.predict(["mrn:", "123-45x"]).labels == ["O", "B-ID"]
    model.remove_rules(r"mrn:\s+(?P<span>\d+-\d+)")
    assert not model.predict("mrn: 123-45").spans


@pytest.mark.parametrize("seed", range(3))
def test_a_rule_undoes_no_correction_beside_it_or_in_another_request(seed):
    draw, model = random.Random(seed), Model.train(task="chunk", labels=[*"ABC"], bits=8)
    model.add_rules({"Acme": "A"})
    texts = [" ".join(draw.choices(["Acme", "Bo", "we", "left"], k=3)) for _ in range(60)]
    for text in texts:
        shown, at = model.predict(text), draw.randrange(3)
        label = draw.choice(["O", "B-B", "B-C"])
        if shown.tokens[at] != "Acme" and label != shown.labels[at]:
            model.learn(shown, corrections={at: label}, complete=False)
            assert model.predict(text).labels[at] == label, text
    assert [(it.labels, it.confidence) for it in model.predict_many(texts)] == [
        (it.labels, it.confidence) for it in map(model.predict, texts)
    ]


@pytest.mark.parametrize(
    ("fields", "settings"),
    [({}, {}), ({"learn": False}, {}), ({"threshold": 0.99}, {}), ({}, {"epsilon": 0.5})],
)
def test_the_span_of_a_rule_is_certain_whatever_follows_it(fields, settings):
    model = Model.train(task="chunk", labels=["PER", "ID"], bits=8, **settings)
    model.add_rules({"Ann Lee": "PER"}, patterns={r"\d{4}": "ID"})
    model._learner.calibration[0] = 0.2  # As after many answers that were too sure.
    spans = model.predict("Call 1234 Zed now. Ask Ann Lee there.", **fields).spans
    assert [(each.start, each.end) for each in spans if each.confidence == 1] == [(5, 9), (23, 30)]


def test_a_tagger_and_a_classifier_take_patterns_too():
    tagger = Model.train(task="tag", labels=["A", "NUM"])
    tagger.add_rules(patterns={r"\d+": "NUM"})
    assert tagger.predict("B52 flew 52").labels == ["A", "A", "NUM"]
    classifier = Model.train(task="classify", labels=["a", "refund"])
    classifier.add_rules(patterns={r"money\s+back": "refund"}, ignore_case=True)
    assert [classifier.predict(it).label for it in ("My MONEY  back!", "money")] == ["refund", "a"]


def test_a_rule_inside_the_span_of_a_base_uncovers_none_of_it():
    model = Model.train(task="chunk", labels=["A", "B"], base="request")
    model.add_rules({"Oslo": "B"})
    answer = model.predict("at 12 Oslo Road West", base={"spans": as_edits([(3, 20, "A")])})
    assert found(answer) == [(3, 5, "A"), (6, 10, "B"), (11, 20, "A")]


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"patterns": {"(": "A"}}, "not valid: missing \\)"),
        ({"patterns": {r"(a)\1": "A"}}, "no back-references"),
        ({"patterns": {r"(?<=a)b": "A"}}, "no look-around"),
        ({"patterns": {r"\d*": "A"}}, "matches an empty text"),
        ({"patterns": {r"\p{L}{100}": "A"}}, "too costly"),
        ({"patterns": {f"a{it}": "A" for it in range(501)}}, "the limit is 500"),
        ({"patterns": {"a": "NONE"}}, "no label"),
        ({"phrases": {r"[A-Z]{2}\d{20}": "A"}}, "--pattern"),
    ],
)
def test_a_bad_or_costly_pattern_is_refused_with_its_cause(rules, cause):
    with pytest.raises(SettingsError, match=cause):
        Model.train(task="chunk", labels=["A"]).add_rules(**rules)
