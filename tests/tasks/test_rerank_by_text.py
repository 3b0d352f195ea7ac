"""Reranking candidates that have only text, for a context."""

import random

import pytest

from streaming_bls import Model
from streaming_bls.errors import EventError
from streaming_bls.learners.reference import train_reference
from streaming_bls.spec import Spec

ANSWERS = ["Use the link.", "We will repay you.", "It is on its way.", "Go to Settings."]
CANDIDATES = [{"id": str(at), "text": text} for at, text in enumerate(ANSWERS)]
SUBJECTS = ["password", "refund", "parcel", "plan"]


@pytest.mark.parametrize(
    "context",
    [
        lambda subject, chance: f"{chance.choice(['Hi, my', 'What of the'])} {subject}?",
        lambda subject, chance: {subject: 1.0, "hour": chance.random()},
    ],
    ids=["text", "features"],
)
def test_the_context_chooses_the_answer(context):
    model, chance = Model.train(task="rerank"), random.Random(0)
    for _ in range(800):
        wanted = chance.randrange(4)
        shown = model.predict(context=context(SUBJECTS[wanted], chance), candidates=CANDIDATES)
        model.learn(shown, loss=float(shown.chosen != str(wanted)))
    chosen = [
        model.predict(
            context=context(each, chance), candidates=CANDIDATES[::-1], learn=False
        ).chosen
        for each in SUBJECTS
    ]
    assert chosen == ["0", "1", "2", "3"]


def test_words_are_learned_without_a_context_except_by_an_older_model():
    new, old = Model.train(task="rerank"), Model(train_reference(Spec(task="rerank"), []))
    chance = random.Random(0)
    for model in (new, old):
        for _ in range(300):
            shown = model.predict(candidates=chance.sample(CANDIDATES, 4))
            model.learn(shown, loss=float(shown.chosen != "2"))
    orders = [chance.sample(CANDIDATES, 4) for _ in range(20)]
    assert {new.predict(candidates=each, learn=False).chosen for each in orders} == {"2"}
    assert len({old.predict(candidates=each, learn=False).chosen for each in orders}) == 4
    with pytest.raises(EventError, match="older than `context`"):
        old.predict(context="Hi", candidates=CANDIDATES)


def test_too_many_crossings_are_refused():
    long = " ".join(f"w{at}" for at in range(200))
    candidates = [{"id": str(at), "text": long} for at in range(200)]
    with pytest.raises(EventError, match="pairs of a context's word"):
        Model.train(task="rerank").predict(context=long, candidates=candidates)
