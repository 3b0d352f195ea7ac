"""Answers under a threshold, and targets of recall."""

import itertools
import json
import random

import numpy as np
import pytest

from streaming_bls import Model
from streaming_bls.cli import main
from streaming_bls.corpora.generated import generate
from streaming_bls.errors import EventError, SettingsError
from streaming_bls.events.decision import Input
from streaming_bls.explaining import _score_choice
from streaming_bls.policies.marginals import label_chances
from streaming_bls.policies.search import new_scorer
from streaming_bls.scores.spans import spans_of

KEPT = ("NP", "PP")
LEVELS = (0.999, 0.9, 0.6, 0.5, 0.2, 0.02, 0.001)


def records(domain, count):
    examples = generate(domain, "chunk", count)
    return [
        {"tokens": it.input.tokens, "labels": [at if at[2:] in KEPT else "O" for at in it.labels]}
        for it in examples
    ]


STREAM = records("chat", 930)


@pytest.fixture
def model():
    return Model.train(STREAM[-30:], task="chunk", bits=14)


def covered(labels):
    return {at for at, label in enumerate(labels) if label != "O"}


def test_a_lower_threshold_covers_all_that_a_higher_one_does(model):
    sizes = dict.fromkeys(LEVELS, 0)
    for record in STREAM[:100]:
        best, before = model.predict(record["tokens"]), set()
        for level in LEVELS:
            answer = model.predict(record["tokens"], threshold=level)
            assert before <= covered(answer.labels)
            before = covered(answer.labels)
            assert all(span.label in {it[2:] for it in model.labels} for span in answer.spans)
            assert sum(it.startswith("B-") for it in answer.labels) == len(answer.spans)
            if level > 0.5:
                sure = [
                    (it.label, it.token_start, it.token_end)
                    for it in best.spans
                    if it.confidence >= level
                ]
                assert {*sure} <= {*spans_of(answer.labels)} <= {*spans_of(best.labels)}
            else:
                assert covered(best.labels) <= before
            sizes[level] += len(before)
    assert sizes[0.999] < sizes[0.6] < sizes[0.2] < sizes[0.001]


def test_a_threshold_for_one_type_leaves_the_others_and_a_rule_always_holds(model):
    model.add_rules({"zork": "NP", "zorp": "O"})
    added = set()
    for record in STREAM[:100]:
        tokens = ["zork", "zorp", *record["tokens"]]
        best = model.predict(tokens).labels
        labels = model.predict(tokens, threshold={"NP": 0.001}).labels
        added |= {new[2:] for old, new in zip(best, labels, strict=True) if old[2:] != new[2:]}
        assert labels[:2] == model.predict(tokens, threshold=1).labels[:2] == ["B-NP", "O"]
    assert added == {"NP"}


@pytest.mark.parametrize("level", [0.01, 0.95])
def test_feedback_under_a_threshold_teaches_as_much(level):
    scores = []
    for threshold in (None, level):
        model = Model.train(STREAM[-30:], task="chunk", bits=14)
        for record in STREAM[:400]:
            shown = model.predict(record["tokens"], threshold=threshold)
            pairs = enumerate(zip(shown.labels, record["labels"], strict=True))
            corrections = {at: gold for at, (it, gold) in pairs if it != gold}
            model.learn(shown, corrections=corrections, complete=True)
        scores.append(model.evaluate(STREAM[400:900]).score)
    assert scores[1] > scores[0] - 1


def test_the_curve_is_what_answers_really_cover_and_a_target_holds_on_other_text(model):
    held, other = (random.Random(0).sample(STREAM[:900], 900)[half::2] for half in (0, 1))
    report = model.evaluate(held, target_recall=0.99)
    for point in (report.covered, *report.curve[::4]):
        answers = model.predict_many([it["tokens"] for it in held], threshold=point.threshold)
        whole = [
            {*range(start, end)} <= covered(answer.labels)
            for record, answer in zip(held, answers, strict=True)
            for _, start, end in spans_of(record["labels"])
        ]
        assert point.recall == pytest.approx(100 * sum(whole) / len(whole))
    assert 99 <= report.covered.recall < 99.5
    assert model.evaluate(other, threshold=report.threshold).covered.recall > 98


def test_a_target_out_of_reach_says_what_can_be_had(model, tmp_path, capsys):
    model.add_rules({"zorp": "O"})
    model.save(tmp_path / "model")
    lines = [{"tokens": ["zorp"], "labels": ["B-NP"]}, *STREAM[:20]]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, lines)))
    command = ["evaluate", str(tmp_path / "a.jsonl"), "--model", str(tmp_path / "model")]
    assert main([*command, "--target-recall", "1", "--json"]) == 0
    out, err = capsys.readouterr()
    assert "out of reach" in err
    assert json.loads(out)["covered"] == json.loads(out)["curve"][-1]


def test_what_cannot_take_a_threshold_says_so(model):
    for request, cause in [
        ({"threshold": 0}, "> 0"),
        ({"threshold": {"NONE": 0.1}}, "type 'NONE'"),
        ({"threshold": 0.1, "shown": {"labels": ["O"]}}, "not both"),
    ]:
        with pytest.raises(EventError, match=cause):
            model.predict(["a"], **request)
    with pytest.raises(EventError, match="is for spans"):
        Model.train(task="tag", labels=["A"]).predict(["a"], threshold=0.1)
    with pytest.raises(SettingsError, match="marginal or dagger"):
        Model.train(task="chunk", labels=["NP"], learner="el").evaluate(STREAM, threshold=0.1)


def test_users_who_only_remove_do_not_wear_away_the_spans_that_a_threshold_hides(model):
    before = model.evaluate(STREAM[400:900]).score
    for record in STREAM[:400]:
        shown = model.predict(record["tokens"], threshold=0.9)
        wrong = {*spans_of(shown.labels)} - {*spans_of(record["labels"])}
        removed = [{"token_start": start, "token_end": end} for _, start, end in wrong]
        model.learn(shown, {"remove": removed} if removed else {"wrong": []})
    assert model.evaluate(STREAM[400:900]).score > before - 2


@pytest.mark.parametrize("length", [1, 2])
def test_the_chances_of_labels_are_sums_over_every_output(model, length):
    """With two tokens, no paths have yet been merged."""
    learner = model._learner
    for record in STREAM[:20]:
        given = Input(record["tokens"][:length])
        search, width = learner.answering([given]), len(model.labels)
        expected = np.zeros((length, width))
        for labels in itertools.product(range(width), repeat=length):
            chance = 1.0
            for token, label in enumerate(labels):
                scorer = new_scorer(learner.best_values(), 1.0)
                _, legal = _score_choice(search, scorer, np.int32(labels), token)
                odds = np.exp(scorer.scores) * learner.task.system.masks[legal]
                chance *= odds[label] / odds.sum()
            expected[range(length), labels] += chance
        found = label_chances(search, learner.best_values(), 1.0)
        assert found[:, :width] == pytest.approx(expected, abs=1e-3)
