"""`teach`, `retrain` and `forget` as an operator gives them."""

import json
import threading
import time

import pytest

from simulators.support.stepped_loop import honest_user
from streaming_bls import Model
from streaming_bls.cli import main
from streaming_bls.client import Client
from streaming_bls.corpora import Objects, write_examples
from streaming_bls.errors import EventError, FileError, StreamingBlsError
from streaming_bls.events.example import Owners, Taught
from streaming_bls.events.prediction import Request
from streaming_bls.learners.reference import train_reference
from streaming_bls.loop.log.decisions import encode_decisions
from streaming_bls.loop.parameter_server import rebuilds
from streaming_bls.loop.protocol import RetrainOrder
from streaming_bls.offline import retraining
from streaming_bls.settings.reading import ReadingSettings
from streaming_bls.settings.training import TrainingSettings
from streaming_bls.simulation.sentence_scores import score_policy
from streaming_bls.storage.model_file import read_model
from streaming_bls.teaching import as_objects, read_taught
from tests.support.data_plane import weights
from tests.support.examples import expire_log, files_with, marked
from tests.support.serving import LocalLoop, wait_for
from tests.support.trust import chat, reference

KEY = "admin-secret"


def blank(task="chunk"):
    trained = reference(task)
    return train_reference(trained.spec, [], trained.spec.labels)


def score(learner, task="chunk"):
    return score_policy(learner, chat(task)[1500:]).score


@pytest.fixture
def corrected(stepped):
    """All in one batch, so the live model has much to gain from more passes."""
    loop = stepped(blank(), keep_examples="forever", guard_hold=False)
    loop.play(chat("chunk")[:500], honest_user("chunk", "spans"))
    return loop


@pytest.fixture
def served(tmp_path):
    with LocalLoop(reference(), tmp_path / "state", admin_key=KEY) as loop:
        loop.run = lambda *words: main([*map(str, words), "--url", loop.url, "--admin-key", KEY])
        yield loop


def version(loop):
    return loop.client.status()["policy_version"]


@pytest.mark.parametrize(
    ("task", "learner"),
    [("tag", "marginal"), ("chunk", "el"), ("parse", "marginal"), ("tag", "bls")],
)
def test_teaching_comes_near_training(task, learner):
    taught, examples = reference(task, learner), chat(task)[:200]
    before = score(taught, task)
    taught.teach(examples)
    trained = train_reference(taught.spec, examples, taught.spec.labels)
    assert score(taught, task) > max(before, score(trained, task) - 1.5)


def test_teaching_overrules_a_remembered_correction_and_a_fault_teaches_nothing():
    model, tokens = Model(reference()), chat()[0].input.tokens
    model.learn(model.predict(tokens), corrections={0: "PUNCT"})
    assert model.predict(tokens).labels[0] == "PUNCT"
    good, bad = {"tokens": tokens, "labels": chat()[0].labels}, {"tokens": ["a"], "labels": ["?"]}
    before = weights(model._learner)
    with pytest.raises(FileError, match=r"examples:2: the model has no label '\?'"):
        model.teach([good, bad])
    assert weights(model._learner) == before
    model.teach([good])
    assert model.predict(tokens).labels == good["labels"]


@pytest.mark.parametrize("task", ["chunk", "classify"])
def test_what_the_command_sends_reads_back_the_same(task):
    model = Model.train(task=task, labels=["PER", "LOC"])._learner
    spans = [{"start": 0, "end": 3, "label": "PER"}, {"start": 14, "end": 18, "label": "LOC"}]
    given = [
        {"text": text} | ({"spans": spans} if task == "chunk" else {"label": "PER"}) | whose
        for text, whose in [
            ("Ann left. See Oslo now.", {"subject": "ann", "reviewer": "bob"}),
            ("Annie is. See Osloite.", {"tenant": "acme"}),
        ]
    ]
    read = read_taught(model, Objects(given))
    again = read_taught(model, Objects(as_objects(model, read, Owners())))
    said = [
        [(*it.example.input.tokens, it.example.labels, it.example.input.overruled) for it in each]
        + [(it.subject, it.example.input.tenant, it.reviewer) for it in each]
        for each in (read, again)
    ]
    assert said[0] == said[1] and said[0][-1] == (None, "acme", None)
    assert task == "classify" or again[-1].example.input.overruled


@pytest.mark.parametrize(
    "saved",
    [
        json.dumps,
        lambda rows: json.dumps({"data": rows}, indent=1),
        lambda rows: "\n".join(json.dumps(row | {"answer": "accept"}) for row in rows),
    ],
)
def test_each_object_says_whose_it_is_however_the_json_is_saved(saved, tmp_path):
    model, span = Model.train(task="chunk", labels=["PER"], bits=4)._learner, {"label": "PER"}
    rows = [
        {"text": f"{name} left", "spans": [span | {"start": 0, "end": 3}], "subject": name}
        for name in ("Ann", "Bob")
    ]
    empty = {"text": " ", "tokens": [" "], "spans": [], "subject": "Cy"}  # It is left out.
    (tmp_path / "file.json").write_text(saved([empty, *rows]))
    assert [it.subject for it in read_taught(model, tmp_path / "file.json")] == ["Ann", "Bob"]


@pytest.mark.parametrize("base", [None, {"spans": [{"start": 0, "end": 1, "label": "ID"}]}])
@pytest.mark.parametrize("text", ["See no12345 now", "😀 😀 no12345 now"])
def test_the_loop_does_not_doubt_offsets_that_the_command_has_read(text, base):
    model = Model.train(task="chunk", labels=["ID"], bits=4, base=base and "request")._learner
    given = [
        {"text": text, "spans": [{"start": start, "end": end, "label": "ID"}], "base": base}
        for start, end in [(6, 11), (7, 9), (4, 10)]
    ]
    read = read_taught(model, Objects(given), ReadingSettings(offset_unit="codepoint"))
    for some in (read, read[2:]):
        assert read_taught(model, Objects(as_objects(model, some, Owners()))) == some


def test_a_cut_or_a_join_in_a_longer_text_survives_a_retrain(corrected):
    text, kind = (
        "He is ill. Give 77kg at Xo. Yo Road today. Thanks.",
        corrected.learner.task.names[0],
    )
    wanted = [(16, 18), (24, 35)]
    (shown,) = corrected.predictor.decide([Request(text=text)])
    add = [{"start": start, "end": end, "label": kind} for start, end in wanted]
    corrected.log.append("decisions", encode_decisions([shown]))
    corrected.log.append("feedback", [json.dumps({"id": shown.id, "add": add}).encode()])
    corrected.settle()
    assert corrected.retrain().state == "replaced"
    spans = Model(corrected.learner).predict(text, learn=False).spans
    assert {*wanted} <= {(each.start, each.end) for each in spans}


def test_a_retrain_replaces_a_worse_model_and_a_second_changes_nothing(corrected):
    loop, before = corrected, score(corrected.learner)
    expire_log(loop)
    first = loop.retrain()
    assert (first.state, first.examples) == ("replaced", 500) and first.score > first.live_score
    assert score(loop.predictor.learner) > before
    held = weights(loop.learner)
    loop.restart()
    second = loop.retrain()
    assert (second.state, second.live_score) == ("kept", first.score)
    assert weights(loop.learner) == held


def test_forget_makes_a_retrained_model_again(stepped):
    loops = [stepped(blank(), guard_hold=False) for _ in range(2)]
    theirs, others = marked(chat("chunk")[500:520], "Zyxwq"), chat("chunk")[:500]
    for loop, given in zip(loops, (theirs, []), strict=True):
        loop.play(others, honest_user("chunk", "spans"))
        files = [*(Taught(it, "ann") for it in given), *map(Taught, chat("chunk")[600:650])]
        assert loop.retrain(files).state == "replaced"
    assert loops[0].forget("ann").examples == 20
    assert (loops[0].learner.policy.values == loops[1].learner.policy.values).all()
    assert not files_with(loops[0].state / "snapshots", "Zyxwq")


@pytest.mark.parametrize("event", ["rollback", "cancel", "abandon", "forget"])
def test_a_retrain_that_is_overtaken_changes_nothing_and_says_so(corrected, monkeypatch, event):
    loop, jobs, real = corrected, corrected.parameter_server.rebuilds, retraining.caught_up
    reached, go_on = threading.Event(), threading.Event()

    def slowly(*arguments):
        learner = real(*arguments)
        reached.set()
        go_on.wait()
        return learner

    monkeypatch.setattr(retraining, "caught_up", slowly)
    jobs.retrain(order := RetrainOrder("first", TrainingSettings(), [], False))
    assert reached.wait(60)
    with pytest.raises(StreamingBlsError, match="another retrain is running"):
        jobs.retrain(order._replace(id="second"))
    if event == "rollback":
        loop.control.rollback(loop.parameter_server.snapshot())
    elif event == "forget":
        loop.control.forget("nobody")
    loop.settle()
    before = weights(loop.learner)
    monkeypatch.setattr(rebuilds, "FOLLOWED_WITHIN_S", 0.2 if event == "abandon" else 60)
    go_on.set()
    if event == "abandon":
        jobs._thread.join()
    while (ended := jobs.follow("first", cancel=event == "cancel")).state == "running":
        time.sleep(0.02)
        loop.settle()
    causes = {"rollback": "meanwhile", "cancel": "cancelled", "abandon": "gone", "forget": "first"}
    assert ended.state == "failed" and causes[event] in ended.message
    assert weights(loop.learner) == before


def test_too_few_examples_or_flags_that_cannot_work_are_refused(stepped):
    loop = stepped()
    assert "could be held back" in loop.retrain().message
    assert "--fine-tune needs --encoder" in loop.retrain(fine_tune=True).message


def test_a_base_is_added_to_what_was_learned(corrected):
    before = score(corrected.learner)
    assert corrected.retrain(base="request").state == "replaced"
    assert corrected.predictor.learner.spec.base == "request"
    assert score(corrected.predictor.learner) > before


def test_the_commands(served, tmp_path, capsys):
    file, out, spec = tmp_path / "gold.conllu", tmp_path / "out.model", reference().spec
    write_examples(file, marked(chat()[:300], "Zyxwq"), spec)
    assert served.run("teach", file, "--subject", "ann") == 0
    assert served.run("labels", "rename", "NOUN", "THING") == 0
    (rules := tmp_path / "rules.csv").write_text("Zorp,NOUN")
    assert served.run("rules", "import", rules) == 2
    assert "now mean 'THING'" in capsys.readouterr().err
    held = version(served)
    assert served.run("retrain", "--out", out) == 0
    assert "THING" in read_model(out).learner.spec.labels and version(served) == held
    assert served.run("forget", "ann", "--json") == 0
    said = capsys.readouterr()
    assert json.loads(said.out)["examples"] == 300 and "leaves the log by" in said.err
    assert served.run("snapshots", "import", out) == 2
    assert served.run("teach", file, "--subject", "ann") == 2
    assert "300 examples are of a subject" in capsys.readouterr().err
    assert served.run("retrain", file) == 0
    assert "is now served" in capsys.readouterr().err
    assert served.run("retrain") == 1
    assert served.run("forget") == served.run("forget", "a", "--tenant", "b") == 2


def test_a_faulty_file_teaches_nothing_and_the_line_is_named(served, tmp_path, capsys):
    lines = [{"tokens": it.input.tokens, "labels": it.labels} for it in chat()[:9]]
    file = tmp_path / "gold.jsonl"
    for fault in ({"labels": ["NOPE"]}, {"labels": ["NOUN"] * 2}, {"subject": 7}):
        bad = {"tokens": ["a"], "labels": ["NOUN"]} | fault
        file.write_text("\n".join(map(json.dumps, [*lines[:6], bad, *lines[6:]])))
        assert served.run("teach", file) == 2
        assert f"{file}:7: " in capsys.readouterr().err
        with pytest.raises(EventError, match="example 7: "):
            served.client.teach([*lines[:6], bad])
    with pytest.raises(EventError) as refusal, Client(served.url) as anyone:
        anyone.teach(lines)
    assert (refusal.value.code, version(served)) == ("unauthorized", 0)

    file.write_text(
        "\n".join(json.dumps(it | {"subject": f"s{at % 3}"}) for at, it in enumerate(lines))
    )
    assert served.run("teach", file) == served.run("forget", "s1") == 0
    assert "Erased 3 examples" in capsys.readouterr().err
    held = wait_for(lambda: version(served))
    for _ in range(2):
        served.client.call("POST", "/v1/admin/examples?id=once", json.dumps(lines).encode())
    assert version(served) == held + 1
