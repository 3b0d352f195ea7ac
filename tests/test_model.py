import doctest
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import streaming_bls.model
from streaming_bls import EventError, Model, SettingsError
from tests.support.search import stream


def teach(model, examples):
    shown = []
    for example in examples:
        prediction = model.predict(example.input.tokens)
        pairs = enumerate(zip(prediction.labels, example.labels, strict=True))
        model.learn(prediction, wrong=[at for at, (ours, gold) in pairs if ours != gold])
        shown.append(prediction.labels)
    return shown


def test_the_docstring_example_runs():
    failed, attempted = doctest.testmod(streaming_bls.model)
    assert attempted and not failed


def test_a_saved_model_goes_on_as_the_original_does(tmp_path):
    model = Model.train("generated/news", task="tag", learner="bls", epochs=1, bits=14)
    teach(model, stream("tag")[:20])
    model.save(tmp_path / "a.model")
    loaded = Model.load(tmp_path / "a.model")
    assert teach(loaded, stream("tag")[20:60]) == teach(model, stream("tag")[20:60])
    assert loaded.predict("ok").policy_version == 60


def test_a_model_that_is_saved_between_predictions_explores_as_the_original_does(tmp_path):
    model = Model.train(task="tag", labels=["A", "B", "C"], learner="bls", epsilon=1.0, bits=10)
    sentences = [["x", "y", "z"]] * 20
    model.predict_many(sentences)
    model.save(tmp_path / "a.model")
    both = model, Model.load(tmp_path / "a.model")
    ours, theirs = ([each.labels for each in it.predict_many(sentences)] for it in both)
    assert ours == theirs and len({*map(tuple, ours)}) > 1


def test_a_saved_model_knows_that_its_users_only_remove_spans(tmp_path):
    model = Model.train([{"tokens": ["to", "Oslo"], "labels": ["O", "B-CITY"]}], task="chunk")
    model.learn(model.predict(["to", "Oslo"]), remove=[{"start": 1, "end": 2}])
    model.save(tmp_path / "a.model")
    after = []
    for each in model, Model.load(tmp_path / "a.model"):
        each.learn(each.predict(["We", "saw", "Lima"], shown={"spans": []}), wrong=[])
        after.append(each.predict(["We", "saw", "Lima"]).confidence)
    assert after[0] == after[1]


def test_text_gets_spans_that_can_be_sent_back_as_edits():
    model = Model.train(task="chunk", labels=["CITY"])
    prediction = model.predict("We love New York.")
    assert prediction.spans == []
    model.learn(prediction, {"add": [{"start": 8, "end": 16, "label": "CITY"}]})
    (span,) = model.predict(text="We love New York.", learn=False).spans
    assert (span.label, span.start, span.end) == ("CITY", 8, 16)


def test_a_prediction_takes_one_valid_feedback():
    model = Model.train(task="tag", labels=["A", "B"])
    prediction = model.predict({"tokens": ["x"]})
    with pytest.raises(EventError, match="outside the sentence"):
        model.learn(prediction, wrong=[1])
    with pytest.raises(EventError, match="unknown field `wrnog`"):
        model.learn(prediction, wrnog=[0])
    model.learn(prediction, wrong=[0])
    with pytest.raises(EventError, match="has had its feedback"):
        model.learn(prediction, wrong=[0])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"task": "parse", "learner": "el"}, "these can: marginal, bls, lols, pg, dagger"),
        ({"task": "tag", "explorer": "thompson"}, "thompson works with bls, lols"),
        ({"task": "tag", "local_costs": True}, "has no setting local_costs"),
        ({"task": "tag", "epsilon": 2}, "epsilon"),
        ({"task": "tag"}, "needs labels"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, cause):
    with pytest.raises(SettingsError, match=cause):
        Model.train(**settings)


def test_a_model_changes_learner_within_its_family_only(tmp_path):
    Model.train(task="tag", labels=["A", "B"]).save(tmp_path / "a.model")
    assert Model.load(tmp_path / "a.model", learner="dagger").labels == ("A", "B")
    with pytest.raises(SettingsError, match="train one with --learner bls"):
        Model.load(tmp_path / "a.model", learner="bls")


def test_importing_the_package_loads_neither_ray_nor_numba():
    code = "import sys; from streaming_bls import Client; print({'ray', 'numba'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_manuals_example_runs(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[1] / "docs/reference/python.md").read_text()
    monkeypatch.chdir(tmp_path)
    for block in page.split("```python")[1:3]:
        exec(block.split("```")[0], {})
    first, second, third = capsys.readouterr().out.splitlines()
    assert first.startswith("['PRON', ") and "'recall': 100.0" in second and "B-CITY" in third


def test_a_model_that_has_run_can_be_pickled():
    model = Model.train(task="tag", labels=["A", "B"], bits=8)
    model.learn(model.predict(["a"]), wrong=[0])
    copy = pickle.loads(pickle.dumps(model))
    copy.learn(copy.predict(["b"]), corrections={0: "A"})
    assert copy.predict(["a"]).labels == ["B"] != copy.predict(["b"]).labels
