"""Parts, rules, labels and the guard's checks, through the journal."""

import json

from streaming_bls.cli import main
from streaming_bls.corpora.generated import generate
from streaming_bls.editing import listed_rules
from streaming_bls.events.replies import RuleSpec
from streaming_bls.limits import MAX_PARTS
from streaming_bls.loop.parameter_server.parameter_server import ParameterServer
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.log import LogSettings
from streaming_bls.storage.model_file import encode_model
from tests.support.data_plane import STREAM, reference
from tests.support.serving import LocalLoop, reference_file, wait_for, wait_until_served


def click(marks, name, **fields):
    return {"id": marks["id"], "part": name, "wrong": [0], **fields}


def test_each_part_is_learned_once_through_kills(start, log_settings):
    plane = start(log_settings)
    marks = plane.predict()
    plane.send(click(marks, "a"), click(marks, "b"), click(marks, "a"))
    plane.expect(learned=2, duplicate=1)
    plane.restart_ingestor()
    plane.restart_parameter_server()
    plane.send(click(marks, "b"), click(marks, "c"), marks, marks)
    plane.expect(learned=4, duplicate=3)
    assert [each.part for each in plane.joined()] == ["a", "b", "c", None]

    plane.send([click(marks, str(at)) for at in range(MAX_PARTS)])
    plane.expect(learned=MAX_PARTS + 1, duplicate=3, invalid=3)


def test_parts_settle_apart(start, clock):
    plane = start(settle=5)
    marks = plane.predict()
    plane.send(click(marks, "a", revision=1), click(marks, "b"), click(marks, "a", revision=2))
    plane.expect(pending=2, duplicate=1)
    clock.now_s += 10
    plane.expect(learned=2, duplicate=1)


def test_rules_and_labels_outlive_restarts_rollbacks_and_imports(start):
    plane = start()

    def served():
        plane.step()
        return plane.parameter_server.applier.learner

    plane.control.edit(served(), ["BRAND"], {})
    plane.control.edit(served(), [], {"Zorp": "BRAND", "gone": "NOUN"})
    served()
    with_both = plane.parameter_server.snapshot()
    plane.control.edit(served(), [], {"gone": None})
    imported = encode_model(reference().spec, reference().state.export())
    changes = [
        lambda: plane.control.rollback(with_both),
        lambda: plane.control.rollback("0"),
        lambda: plane.control.import_model(imported),
        plane.restart_parameter_server,
        plane.restart_ingestor,
    ]
    for done, change in enumerate(changes, 1):
        change()
        assert listed_rules(served()) == {"Zorp": RuleSpec("BRAND")}
        plane.send({"id": plane.predict()["id"], "corrections": {"0": "BRAND"}})
        plane.expect(learned=done)


def test_an_operator_s_rule_holds_from_the_next_answer_in_the_control_group_too(tmp_path, capfd):
    log = LogSettings(batch_interval=0.01, control_share=0.5, control_after=0)
    (tmp_path / "rules.csv").write_text("phrase;label\nZorp;brand\n")
    with LocalLoop(reference_file(tmp_path), tmp_path / "state", log, admin_key="key") as loop:

        def run(*words):
            return main([*map(str, words), "--url", loop.url, "--admin-key", "key"])

        wait_for(lambda: loop.parameter_server.applier.trusted.learner)
        assert run("rules", "add", "Zorp", "BRAND") == 2
        assert "labels add" in capfd.readouterr().err
        assert run("labels", "add", "BRAND") == run("rules", "import", tmp_path / "rules.csv") == 0
        assert {each.labels[1] for each in loop.client.predict(["a Zorp"] * 40)} == {"BRAND"}
        assert run("rules", "list", "--json") == 0
        assert json.loads(capfd.readouterr().out) == {"Zorp": "BRAND"}
        assert run("rules", "remove", "Zorp") == 0
        assert loop.client.predict("a Zorp").labels[1] != "BRAND"
        assert wait_until_served(loop.client, 0)["distrusted_reviewers"] == []


def vandalise(plane):
    plane.control.retune(LearningSettings(safeguards=False))
    plane.step()
    lies = []
    for example in STREAM:
        corrections = {at: "NOUN" for at, label in enumerate(example.labels) if label != "NOUN"}
        lies.append({"id": plane.predict(example=example)["id"], "corrections": corrections})
    plane.send(lies)
    plane.step()


def test_a_snapshot_that_is_worse_on_the_holdout_raises_an_alarm_until_a_rollback(start):
    plane = start(control_after=0)
    plane.parameter_server.close()
    holdout = generate("chat", "tag", 100, seed=5)
    plane.parameter_server = server = ParameterServer(plane.settings, plane.state, holdout=holdout)
    server.recover()
    vandalise(plane)
    damaged = server.snapshot()
    wait_for(lambda: plane.step() or "holdout" in server.status().guard.alarms)
    guard = server.applier.loop_state.guard
    assert guard.holdout["snapshot"] < guard.holdout["trusted"] - 5
    assert damaged not in guard.needed

    plane.control.rollback("trusted")
    plane.step()
    assert server.status().guard.alarms == []
