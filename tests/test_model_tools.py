"""`Model` on examples in memory: training, batches, scores and explanations."""

import json

import numpy as np
import pytest
from seqeval.metrics import classification_report

from streaming_bls import EventError, FileError, Model, SettingsError
from streaming_bls.corpora.generated import generate
from streaming_bls.editing import with_rules
from tests.support.serving import reference_file


def as_dicts(examples):
    for each in examples:
        given = {"tokens": each.input.tokens, "columns": each.input.columns or None}
        yield given | {"labels": each.labels} | ({"heads": each.heads} if each.heads else {})


def weights(model):
    return {name: it.tobytes() for name, it in model._learner.state.export().items()}


def marks(prediction, example):
    pairs = enumerate(zip(prediction.labels, example.labels, strict=True))
    return {"wrong": [at for at, (ours, gold) in pairs if ours != gold]}


def test_dicts_train_the_model_that_their_file_does(tmp_path):
    objects = list(as_dicts(generate("news", "tag", 60)))
    (file := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, objects[:30])))
    mixed = Model.train([file, *objects[30:]], task="tag", bits=12)
    assert weights(mixed) == weights(Model.train(iter(objects), task="tag", bits=12))


def test_a_bad_example_is_named():
    good = {"tokens": np.array(["a", "b"]), "labels": ["X", "Y"]}
    with pytest.raises(FileError, match="examples:2: "):
        Model.train([good, {"tokens": ["a"], "labels": ["X", "Y"]}], task="tag")
    with pytest.raises(FileError, match="examples:2: object is not a JSON type"):
        Model.train([good, {"tokens": object()}], task="tag")


def test_a_blank_model_takes_columns():
    model = Model.train(task="tag", labels=["A", "B"], columns=1)
    assert model.predict(["a"], columns=[["N"]]).labels == ["A"]
    with pytest.raises(SettingsError, match="blank model"):
        Model.train("generated/news", task="tag", columns=1)
    with pytest.raises(SettingsError, match="<= 16"):
        Model.train(task="tag", labels=["A"], columns=99)


def test_batches_do_what_single_calls_do(tmp_path):
    single, batched = (Model.load(reference_file(tmp_path)) for _ in range(2))
    stream = generate("chat", "tag", 300)
    tokens = [each.input.tokens for each in stream]
    ones, many = [*map(single.predict, tokens)], batched.predict_many(iter(tokens))
    assert ones == many
    events = [*map(marks, ones, stream)]
    for prediction, event in zip(ones, events, strict=True):
        single.learn(prediction, event)
    batched.learn_many(zip(many, events, strict=True))
    assert weights(single) == weights(batched)
    assert single.predict("a b") == batched.predict_many(["a b"])[0]


def test_a_refused_batch_teaches_nothing_and_names_its_item(tmp_path):
    model = Model.load(reference_file(tmp_path))
    with pytest.raises(EventError, match="item 1: the sentence has no tokens"):
        model.predict_many(["a", " "])
    first, second, calm = model.predict_many(["a b", ["c"], {"text": "d", "learn": False}])
    before, good = weights(model), (first, {"wrong": [0]})
    for bad, cause in (
        ((second, {"wrong": [3]}), "outside"),
        (good, "has had"),
        ((calm, {"wrong": []}), "not made"),
    ):
        with pytest.raises(EventError, match=f"item 1: .*{cause}"):
            model.learn_many([good, bad])
    assert weights(model) == before
    model.learn_many([good])
    assert weights(model) != before


def test_texts_given_as_tokens_draw_a_warning(tmp_path, recwarn):
    model = Model.load(reference_file(tmp_path))
    model.predict(["Tôi", "sống", "ở", "Hà Nội"])
    assert not recwarn
    with pytest.warns(UserWarning, match="predict_many"):
        assert len(model.predict(["A text.", "Another text."]).labels) == 2


def test_scores_by_type_agree_with_seqeval_and_each_mistake_is_listed(tmp_path):
    model, stream = Model.load(reference_file(tmp_path, "chunk")), generate("chat", "chunk", 200)
    report = model.evaluate(as_dicts(stream))
    ours = [it.labels for it in model.predict_many([it.input.tokens for it in stream], learn=False)]
    theirs = classification_report(
        [it.labels for it in stream], ours, output_dict=True, zero_division=0
    )
    assert report.score == pytest.approx(100 * theirs["micro avg"]["f1-score"])
    assert report.by_label.keys() == {name for name in theirs if "avg" not in name}
    for label, scores in report.by_label.items():
        wanted = [100 * theirs[label][name] for name in ("precision", "recall", "f1-score")]
        assert [*scores.values()] == pytest.approx([*wanted, theirs[label]["support"]])
        missed = sum(mistake.expected == label for mistake in report.errors)
        assert missed == round(scores["support"] * (1 - scores["recall"] / 100))
    mistake = report.errors[0]
    tokens = stream[mistake.sentence].input.tokens[mistake.token_start : mistake.token_end]
    assert f"[{' '.join(tokens)}]" in mistake.context


@pytest.mark.parametrize("task", ["tag", "parse"])
def test_the_mistakes_are_the_wrong_tokens(tmp_path, task):
    stream = generate("chat", task, 100)
    report = Model.load(reference_file(tmp_path, task)).evaluate(as_dicts(stream))
    tokens = sum(len(each.labels) for each in stream)
    assert 0 < len(report.errors) == round(tokens * (1 - report.score / 100))
    assert sum(scores["support"] for scores in report.by_label.values()) == tokens


@pytest.mark.parametrize(
    ("task", "learner"),
    [("tag", "marginal"), ("chunk", "marginal"), ("parse", "marginal"), ("chunk", "el")],
)
def test_an_explanation_adds_up_and_favours_the_answer(tmp_path, task, learner):
    model = Model.load(reference_file(tmp_path, task, learner=learner))
    for request in as_dicts(generate("chat", task, 5)):
        request = {"tokens": request["tokens"], "columns": request["columns"]}
        answer = model.predict(request, learn=False)
        for position in range(len(answer.tokens)):
            why = model.explain(request, position)
            assert (why.label, why.confidence) == (
                answer.labels[position],
                answer.confidence[position],
            )
            assert (
                why.head == answer.heads[position] if task == "parse" else why.choice == why.label
            )
            assert why.scores[why.choice] == max(why.scores.values())
            for choice, score in why.scores.items():
                parts = sum(part.scores[choice] for part in why.contributions)
                assert parts == pytest.approx(score, abs=0.01)


def test_an_explanation_names_features_and_every_other_source():
    objects = [{"text": "We saw Rome. It rained.", "spans": [[7, 11, "CITY"]]}]
    model = Model.train(objects, task="chunk", base="request", bits=12)
    request = {"text": "It rained.\n\nWe saw Rome", "tenant": "t"}
    request["base"] = {"spans": [{"start": 19, "end": 23, "label": "CITY"}]}
    model.learn(model.predict(request), remove=[{"start": 19, "end": 23}])
    why = model.explain(request, 5)
    read = {part.name: part.value for part in why.contributions}
    assert (why.token, read["suffix3[0]"], read["lower[1]"]) == ("Rome", "ome", "(edge)")
    assert (read["shape[-1] shape[0]"], read["previous"], read["base[0]"]) == (
        "x Xx",
        "O",
        "B-CITY",
    )
    gave = {part.source: part.scores["B-CITY"] - part.scores["O"] for part in why.contributions}
    assert gave["base"] == pytest.approx(3) and gave["tenant"] < 0 and gave["correction"] < 0
    ruled = Model(with_rules(model._learner, {"Rome": "CITY"})).explain(request, 5)
    assert (ruled.choice, ruled.contributions[0].source) == ("B-CITY", "rule")
    with pytest.raises(EventError, match="no token to explain"):
        Model.train(task="rerank").explain({"candidates": [{"id": "a", "text": "b"}]}, 0)
