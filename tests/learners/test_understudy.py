"""Learning to answer without the base, in one process."""

from pathlib import Path

import msgspec
import numpy as np
import pytest

from streaming_bls import Model
from streaming_bls.corpora.generated import generate
from streaming_bls.editing import with_labels
from streaming_bls.errors import EventError, SettingsError
from streaming_bls.events.explanation import ExplainRequest
from streaming_bls.explaining import explain
from streaming_bls.storage.model_file import read_model

GOLDENS = Path(__file__).parents[1] / "compatibility" / "goldens"
TASKS = ["tag", "chunk", "parse", "classify"]


def alone(task, example):
    given = example.input
    if task == "classify":
        return {"text": given.tokens[0]}
    return {"tokens": given.tokens, "columns": given.columns or None}


def taught(task, example):
    base = {"heads": example.heads} if task == "parse" else {"labels": example.labels}
    return alone(task, example) | {"base": base}


def answers(predictions):
    return [each.heads or each.labels or [each.label] for each in predictions]


def blank(task, stream, **settings):
    labels = {label for example in stream for label in example.labels} if task != "parse" else ()
    return Model.train(task=task, labels=labels, base="request", bits=14, **settings)


def weights(model):
    return {name: it.tobytes() for name, it in model._learner.state.export().items()}


@pytest.mark.parametrize("task", TASKS)
def test_it_learns_to_do_without_the_base_and_never_leaves_it(task, tmp_path):
    stream, held_out = generate("chat", task, 400), generate("chat", task, 60, seed=1)
    model = blank(task, stream + held_out)
    gold = [each.heads or each.labels for each in held_out]

    def share_right(model):
        found = answers(model.predict_many([alone(task, it) for it in held_out], learn=False))
        return np.mean(np.concatenate(found) == np.concatenate(gold))

    with_base = [taught(task, each) for each in held_out]
    before, served = share_right(model), model.predict_many(with_base, id="a", learn=False)
    model.imitate(model.predict_many([taught(task, each) for each in stream]))
    assert before < 0.6 and share_right(model) > 0.85
    again = model.predict_many(with_base, id="a", learn=False)
    assert again == [msgspec.structs.replace(each, policy_version=400) for each in served]
    model.save(tmp_path / "model")
    assert share_right(Model.load(tmp_path / "model")) == share_right(model)


def test_batching_changes_nothing_and_only_logged_answers_with_a_base_count():
    stream = generate("chat", "chunk", 40)
    together, singly = blank("chunk", stream), blank("chunk", stream)
    together.imitate(together.predict_many([taught("chunk", each) for each in stream]))
    for example in stream:
        singly.imitate([singly.predict(taught("chunk", example))])
        singly.imitate([singly.predict(taught("chunk", example), learn=False)])
        singly.imitate([singly.predict(alone("chunk", example))])
    assert weights(together) == weights(singly)


@pytest.mark.parametrize("corrected_with_base", [True, False])
def test_a_correction_outranks_a_base_that_goes_on_being_wrong(corrected_with_base):
    model = Model.train(task="chunk", labels=["PER", "ORG"], base="request", bits=14)
    text, name = "We met Baker Tilly today", {"start": 7, "end": 18}
    based = {"text": text, "base": {"spans": [name | {"label": "PER"}]}}
    model.imitate(model.predict_many([based] * 20))
    shown = model.predict(based if corrected_with_base else text)
    assert [span.label for span in shown.spans] == ["PER"]
    model.learn(shown, add=[name | {"label": "ORG"}])
    model.imitate(model.predict_many([based] * 50))
    for request in (based, text):
        assert [span.label for span in model.predict(request).spans] == ["ORG"]


def test_both_policies_gain_a_label_and_each_explains_its_own_answer():
    model = Model.train(task="tag", labels=["A", "B"], base="request", bits=10, new_labels=1)
    model.imitate(model.predict_many([{"tokens": ["x"], "base": {"labels": ["B"]}}] * 5))
    model.learn(model.predict(["y"], base={"labels": ["A"]}), corrections={0: "C"})
    wider = Model(with_labels(model._learner, ["D"]))
    assert wider.labels == wider._learner.understudy.spec.labels == ("A", "B", "C", "D")
    assert answers(wider.predict_many([["x"], ["y"]])) == [["B"], ["C"]]
    assert explain(wider._learner, ExplainRequest(tokens=["x"], position=0), 0).choice == "B"


def test_training_files_teach_both_policies():
    model = Model.train("generated/news", task="tag", base="request", bits=14)
    assert model.evaluate("generated/news").score > 95


def test_a_model_of_the_release_answers_without_a_base_as_its_one_policy_did():
    learner = read_model(GOLDENS / "470bab1" / "chunk-request.model").learner
    inputs = [each.input for each in generate("chat", "chunk", 20)]
    assert learner.exploit(inputs) == learner.exploit_sentences(inputs)
    assert any("B-" in label for each in learner.exploit(inputs) for label in each.labels)


def test_what_cannot_be_imitated_is_refused():
    for settings in ({}, {"base": "request", "learner": "bls"}):
        model = Model.train(task="tag", labels=["A"], bits=10, **settings)
        with pytest.raises(SettingsError, match="--base request"):
            model.imitate([model.predict(["a"])])
    with pytest.raises(EventError, match="not made here"):
        model.imitate([{"id": "a"}])
