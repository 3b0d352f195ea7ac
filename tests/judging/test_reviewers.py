"""Whom the judge believes, through `Model`, on the generated corpus."""

import random

import pytest

from streaming_bls import Model
from streaming_bls.corpora.generated import generate
from streaming_bls.learners import build_learner
from tests.support.search import reference, same_state


def trained(task="tag"):
    learner = reference(task)
    return Model(build_learner(learner.spec, learner.state.export()))


def review(model, sentences, reviewer, say, seed=0, **request):
    """`say` gives a reviewer's labels for the true ones."""
    for example in generate("news", "tag", sentences, seed=seed):
        answer = model.predict(example.input.tokens, **request)
        said = zip(say(example.labels), answer.labels, strict=True)
        fixes = {at: label for at, (label, shown) in enumerate(said) if label != shown}
        model.learn(answer, corrections=fixes, wrong=[], reviewer=reviewer)


def truth(labels):
    return labels


def convention(labels):
    return ["NOUN" if label == "DET" else label for label in labels]


def lies(labels):
    return random.Random(len(labels)).sample(labels, len(labels))


def with_a_liar(model):
    for turn in range(40):
        for name in ("ann", "bo", "cy"):
            review(model, 3, name, truth, seed=turn, tenant=None)
        for example in generate("chat", "tag", 2, seed=turn):
            answer = model.predict(example.input.tokens)
            model.learn(answer, corrections=dict(enumerate(example.labels)), reviewer="ann")
        review(model, 1, "mallory", lies, seed=turn)
    return model


def test_a_liar_is_caught_teaches_no_more_and_is_named_in_no_file(tmp_path):
    model = with_a_liar(trained())
    assert model.distrusted_reviewers == ["mallory"]
    before = build_learner(model._learner.spec, model._learner.state.export())
    review(model, 5, "mallory", lies)
    assert same_state(before, model._learner)
    model.save(tmp_path / "model")
    stored = (tmp_path / "model").read_bytes()
    assert not any("mallory".encode(code) in stored for code in ("utf-8", "utf-32-le"))
    assert Model.load(tmp_path / "model").distrusted_reviewers == []


@pytest.mark.parametrize("anonymous_events", [0, 1, 50])
def test_a_lone_reviewer_with_a_new_convention_teaches_as_one_with_no_name(anonymous_events):
    models = trained(), trained()
    for model, name in zip(models, ("ann", None), strict=True):
        review(model, anonymous_events, None, truth)
        review(model, 100, name, convention, seed=1)
    assert same_state(*(model._learner for model in models))


def test_a_tenants_reviewer_is_not_compared_with_those_of_another():
    model = trained()
    for turn in range(40):
        for name in ("ann", "bo", "cy"):
            review(model, 2, name, truth, seed=turn, tenant="usual")
        review(model, 2, "di", convention, seed=turn, tenant="other")
        assert not model.distrusted_reviewers


def test_one_long_document_condemns_nobody():
    model = with_a_liar(trained())
    examples = generate("chat", "tag", 60, seed=99)
    tokens = [token for each in examples for token in each.input.tokens]
    labels = [label for each in examples for label in each.labels]
    model.learn(model.predict(tokens), corrections=dict(enumerate(labels)), reviewer="di")
    assert model.distrusted_reviewers == ["mallory"]


def test_relations_from_a_distrusted_reviewer_teach_nothing():
    model = trained("parse")
    model._judge.reviewers.habit_of(None, "mallory").suspicion = 30
    before = build_learner(model._learner.spec, model._learner.state.export())
    given = generate("news", "parse", 1, seed=1)[0].input
    for name, changes in (("mallory", False), ("ann", True)):
        answer = model.predict(given.tokens, columns=given.columns)
        relations = dict.fromkeys(range(len(given.tokens)), model.labels[0])
        model.learn(answer, relations=relations, reviewer=name)
        assert same_state(before, model._learner) != changes
