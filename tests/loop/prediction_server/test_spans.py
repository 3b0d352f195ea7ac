"""Thresholds, patterns and a faulty base, through a running loop."""

import json

from streaming_bls import Model
from streaming_bls.cli import main
from streaming_bls.corpora import Objects
from streaming_bls.training import read_for
from tests.support.serving import LocalLoop, metric, wait_for
from tests.tasks.test_thresholds import STREAM


def test_a_target_picks_the_threshold_before_the_first_answer_and_at_each_snapshot(tmp_path):
    model = Model.train(STREAM[-30:], task="chunk", bits=14)
    holdout, tokens = read_for(model._learner.spec, Objects(STREAM[:200])), STREAM[0]["tokens"]
    picked = model.evaluate(STREAM[:200], target_recall=0.995).threshold
    expected = model.predict(tokens, threshold=picked).labels
    with LocalLoop(model._learner, tmp_path, holdout=holdout, target_recall=0.995) as loop:
        assert loop.client.predict(tokens=tokens).labels == expected
        assert loop.client.predict(tokens=tokens, threshold=1).labels != expected
        assert loop.client.status()["threshold"]["value"] == picked
        for record in STREAM[200:300]:
            corrections = dict(enumerate(record["labels"]))
            loop.client.feedback(
                id=loop.client.predict(tokens=record["tokens"]).id, corrections=corrections
            )
        wait_for(lambda: loop.client.status()["feedback"]["learned"] == 100)
        loop.parameter_server.snapshot()
        wait_for(lambda: loop.client.status()["threshold"]["value"] != picked)
        assert loop.client.status()["threshold"]["recall"] >= 99.5


def test_patterns_cuts_and_what_a_base_left_out(tmp_path, capfd):
    model = Model.train(task="chunk", labels=["IBAN", "DOSE"], base="request")
    with LocalLoop(model._learner, tmp_path, admin_key="key") as loop:
        target = ["--url", loop.url, "--admin-key", "key"]
        assert main(["rules", "add", r"[A-Z]{2}\d{4}", "IBAN", *target]) == 2
        assert (
            main(["rules", "add", "--pattern", "--ignore-case", r"de\d{4}", "IBAN", *target]) == 0
        )
        capfd.readouterr()
        assert main(["rules", "list", *target]) == 0
        assert capfd.readouterr().out == "de\\d{4}\tIBAN\t--pattern\t--ignore-case\n"
        assert json.loads(loop.client.call("GET", "/v1/admin/rules")) == {r"de\d{4}": "IBAN"}

        request = {
            "text": "25mg to xDE1234",
            "base": {"spans": [{"start": 5, "end": 7, "label": "NONE"}]},
        }
        answer = loop.client.predict(request)
        assert [it.reason for it in answer.left_out] == ["unknown_label"]
        assert metric(loop.client, "left_out_total", reason="unknown_label") == 1
        loop.client.feedback(id=answer.id, add=[{"start": 0, "end": 2, "label": "DOSE"}])

        def spans():
            return [(it.start, it.end, it.label) for it in loop.client.predict(request).spans]

        wait_for(lambda: spans() == [(0, 2, "DOSE"), (9, 15, "IBAN")])
