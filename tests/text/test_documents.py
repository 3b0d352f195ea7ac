"""A text of several sentences is answered, and learned from, as its sentences would be."""

import random
from traceback import extract_tb

import pytest

from streaming_bls import Model
from streaming_bls.corpora import write_examples
from streaming_bls.corpora.generated import generate
from streaming_bls.errors import EventError
from streaming_bls.spec import Spec

SENTENCES = ["The bank raised a price.", "Smith said", "It bought Acme in Paris."]
TEXT = f"{SENTENCES[0]} {SENTENCES[1]}\n\n{SENTENCES[2]}"
RANGES = [(0, 6), (6, 8), (8, 14)]


@pytest.fixture(scope="module")
def new_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("documents")

    def new(task, **settings):
        write_examples(folder / "a.jsonl", generate("news", task, 150), Spec(task=task))
        columns = {} if task == "parse" else {"input_columns": ["none"]}
        return Model.train(folder / "a.jsonl", task=task, bits=14, **columns, **settings)

    return new


def weights(model):
    return {name: array.tobytes() for name, array in model._learner.state.export().items()}


def test_a_parser_tags_for_itself_and_gives_each_sentence_a_tree(new_model, tmp_path):
    new_model("parse").save(tmp_path / "model")
    model = Model.load(tmp_path / "model")
    answer, parts = model.predict(TEXT), [model.predict(each) for each in SENTENCES]
    assert answer.sentences == RANGES
    assert answer.heads == [
        head and head + first
        for (first, _), it in zip(RANGES, parts, strict=True)
        for head in it.heads
    ]
    assert answer.heads.count(0) == 3
    tags = ["DET", "NOUN", "VERB", "DET", "NOUN", "PUNCT"]
    assert parts[0].heads == model.predict(parts[0].tokens, columns=[tags]).heads
    assert model.predict(answer.tokens, sentences=RANGES).heads == answer.heads
    with pytest.raises(EventError, match="cover the tokens in order"):
        model.predict(answer.tokens, sentences=RANGES[1:])


@pytest.mark.parametrize(
    ("task", "whole", "parts"),
    [
        ("tag", {"wrong": [1, 9]}, [{"wrong": [1]}, {"wrong": []}, {"wrong": [1]}]),
        (
            "chunk",
            {"add": [{"start": TEXT.index("said"), "end": TEXT.index("\n"), "label": "NP"}]},
            [
                {"add": []},
                {"add": [{"token_start": 1, "token_end": 2, "label": "NP"}]},
                {"add": []},
            ],
        ),
        (
            "parse",
            {"corrections": {10: 9, 7: 3}, "complete": False},
            [{"corrections": it, "complete": False} for it in ({}, {1: 0}, {2: 1})],
        ),
    ],
    ids=["marks", "spans", "heads"],
)
def test_feedback_counts_through_the_text(new_model, task, whole, parts):
    """With no safeguards, since those read an event whole."""
    at_once, one_by_one = (new_model(task, safeguards=False) for _ in range(2))
    before = weights(at_once)["policy.values"]
    at_once.learn(at_once.predict(TEXT), whole)
    for answer, feedback in zip([*map(one_by_one.predict, SENTENCES)], parts, strict=True):
        one_by_one.learn(answer, feedback)
    assert before != weights(at_once)["policy.values"] == weights(one_by_one)["policy.values"]


@pytest.mark.parametrize("learner", ["marginal", "bls", "el"])
def test_whatever_feedback_is_accepted_can_be_learned(new_model, learner):
    model, chance, learned = new_model("chunk", learner=learner), random.Random(0), 0
    for _ in range(150):
        answer, first = model.predict(TEXT), chance.randrange(12)
        assert not any(answer.labels[start].startswith("I-") for start, _ in answer.sentences)
        fields = {
            "wrong": chance.sample(range(14), 4),
            "corrections": {chance.choice([6, 8]): chance.choice(["I-NP", "B-NP", "O"])},
            "add": [{"token_start": first, "token_end": first + 3, "label": "NP"}],
            "remove": [{"start": span.start, "end": span.end} for span in answer.spans[1:2]],
            "loss": chance.choice([0.5, 1]),
        }
        feedback = dict(chance.sample(sorted(fields.items()), chance.randint(1, 3)))
        try:
            model.learn(answer, feedback)
            learned += 1
        except EventError as error:
            assert any(call.name == "check_feedback" for call in extract_tb(error.__traceback__))
    assert learned > 50


@pytest.mark.parametrize("learner", ["marginal", "dagger"])
def test_relations_are_learned_apart_from_the_heads(new_model, learner, tmp_path):
    model = new_model("parse", learner=learner)
    before = model.predict(TEXT, learn=False)
    assert before.labels[10] != "nsubj"
    for _ in range(12):
        model.learn(model.predict(TEXT), relations={10: "nsubj"})
    model.save(tmp_path / "model")
    after = Model.load(tmp_path / "model").predict(TEXT, learn=False)
    assert (after.labels[10], after.heads, after.confidence) == (
        "nsubj",
        before.heads,
        before.confidence,
    )
    for relations, message in (
        ({14: "obj"}, "outside the sentence"),
        ({0: "x"}, "no relation 'x'"),
    ):
        with pytest.raises(EventError, match=message):
            model.learn(model.predict(TEXT), relations=relations)
