"""Rules and new labels."""

import pytest
from msgspec.structs import replace

from streaming_bls import Model
from streaming_bls.corpora.rule_files import read_rules
from streaming_bls.editing import check_edit, listed_rules, with_labels, with_rules
from streaming_bls.errors import FileError, SettingsError
from streaming_bls.learners import build_learner
from streaming_bls.scores.spans import spans_of
from streaming_bls.simulation.sentence_scores import score_policy
from streaming_bls.spec import Spec
from streaming_bls.storage.model_file import read_model
from tests.compatibility.test_goldens import GOLDENS
from tests.support.search import blank, decide, reference, stream


@pytest.mark.parametrize("name", ["marginal", "bls"])
def test_a_rule_holds_whatever_users_say_and_however_the_learner_explores(name, tmp_path):
    rules = {"New York": "LOC", "York Times Square": "ORG", "the": "O", "Ben's  Bar": "ORG"}
    model = Model(with_rules(blank("chunk", ["LOC", "ORG"], name), rules))
    for _ in range(40):
        shown = model.predict("in New York the New York Times Square Ben's Bar")
        assert {("LOC", 1, 3), ("ORG", 5, 8), ("ORG", 8, 11)} <= {*spans_of(shown.labels)}
        assert shown.labels[3] == "O"
        model.learn(shown, wrong=[1, 2, 3, 5])
    model.save(tmp_path / "model")
    assert Model.load(tmp_path / "model").predict(["Ben's", "Bar"]).labels == ["B-ORG", "I-ORG"]
    fewer = with_rules(read_model(tmp_path / "model").learner, {"the": None})
    assert [*listed_rules(fewer)] == ["New York", "York Times Square", "Ben's Bar"]


@pytest.mark.parametrize(
    ("task", "rules", "reason"),
    [
        ("tag", {"word": "NO SUCH"}, "no label 'NO SUCH'"),
        ("tag", {" ": "NOUN"}, "1 to 32 tokens"),
        ("tag", {"a " * 33: "NOUN"}, "1 to 32 tokens"),
        ("parse", {"word": "obj"}, "tag, chunk"),
    ],
)
def test_a_rule_that_cannot_hold_is_refused(task, rules, reason):
    with pytest.raises(SettingsError, match=reason):
        with_rules(reference(task), rules)


@pytest.mark.parametrize(
    "name", ["tag-marginal", "tag-bls", "tag-el", "chunk-marginal", "chunk-ce", "parse-marginal"]
)
def test_new_labels_leave_the_answers_of_a_released_model_alone(name):
    old = read_model(GOLDENS / "545a822" / f"{name}.model").learner
    new = with_labels(old, [f"NEW{at}" for at in range(9)])
    columns = old.spec.columns
    inputs = [replace(it.input, columns=it.input.columns[:columns]) for it in stream(old.spec.task)]
    pairs = zip(old.exploit(inputs), new.exploit(inputs), strict=True)
    assert new.spec.labels[: len(old.spec.labels)] == old.spec.labels != new.spec.labels
    assert all((one.labels, one.heads) == (other.labels, other.heads) for one, other in pairs)
    assert decide(new, inputs[:3])


def test_a_new_type_is_learned_from_a_few_spans_and_the_old_ones_stay():
    learner = with_labels(reference("chunk"), ["PRODUCT"])
    model, others = Model(learner), stream("chunk")[20:]
    before = score_policy(learner, others).score
    for example in stream("chunk")[:10]:
        columns = [[*column, "NOUN"] for column in example.input.columns]
        request = {"tokens": [*example.input.tokens, "Zorp"], "columns": columns or None}
        span = {"token_start": len(example.labels), "token_end": len(example.labels) + 1}
        model.learn(model.predict(request), add=[span | {"label": "PRODUCT"}], complete=False)
    assert model.predict(["Zorp"], columns=[["NOUN"]] * len(columns)).labels == ["B-PRODUCT"]
    outputs = learner.exploit([each.input for each in others])
    assert not any("B-PRODUCT" in each.labels for each in outputs)
    assert score_policy(learner, others).score > before - 0.5


@pytest.mark.parametrize(
    "text",
    [
        '{"label": "ORG", "pattern": "Acme, Inc."}\n\n{"label": "LOC", "pattern": "Rome"}',
        'phrase,label\n"Acme, Inc.",ORG\nRome,LOC\n',
        "Our names;;\n;;\nLabel;Phrase;Note\norg; Acme, Inc.;x\r\n;;\nLOC;Rome;\n",
        "ORG\tAcme, Inc.\nLOC\tRome",
    ],
)
def test_a_file_of_rules_reads_the_same_however_it_was_saved(text, tmp_path):
    (tmp_path / "rules").write_text(text)
    assert read_rules(tmp_path / "rules", {"ORG", "LOC"}) == {"Acme, Inc.": "ORG", "Rome": "LOC"}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('{"label": "ORG", "pattern": [{"LOWER": "acme"}]}', ":1: a pattern of token attributes"),
        ("Rome,LOC\nRome,ORG", "both LOC and ORG"),
        ("Rome,LOC\nAcme, Inc.,ORG", "quote a phrase"),
        ("", "no rule"),
    ],
)
def test_a_bad_file_of_rules_is_refused_with_its_line(text, reason, tmp_path):
    (tmp_path / "rules").write_text(text)
    with pytest.raises(FileError, match=reason):
        read_rules(tmp_path / "rules", {"ORG", "LOC"})


def test_labels_that_would_take_gigabytes_are_refused_at_once():
    learner = build_learner(Spec(task="chunk", labels=("O", "B-PER", "I-PER")))
    with pytest.raises(SettingsError, match=r"GiB.*About [\d,]+ fit"):
        check_edit(learner, [f"type{number}" for number in range(1000)], {})
    assert len(check_edit(learner, [f"type{number}" for number in range(100)], {})) == 100
