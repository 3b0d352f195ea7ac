"""`replay` and `export`."""

import csv
import json
import shutil
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from simulators.support.learning import learn
from simulators.support.stepped_loop import honest_user, inverted_user
from streaming_bls import Model
from streaming_bls.cli import main
from streaming_bls.corpora import read_document, read_examples, write_examples
from streaming_bls.events.decision import Decision, Input, Output
from streaming_bls.events.example import Example, Taught
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.prediction import Candidate
from streaming_bls.events.spans import SpanEdit
from streaming_bls.judging import Judge
from streaming_bls.loop.examples.lessons import Lesson
from streaming_bls.offline.confirmed import corpus_of
from streaming_bls.simulation.sentence_scores import score_policy
from streaming_bls.spec import Spec
from streaming_bls.storage.model_file import read_model, write_model
from streaming_bls.tasks import build_task
from tests.support.data_plane import weights
from tests.support.trust import chat, reference

HONEST = honest_user("tag")


def run(command, loop, out, *flags):
    return main([command, "--state", str(loop.state), "--out", str(out), *map(str, flags)])


def written(time_s):
    return datetime.fromtimestamp(time_s, UTC).isoformat()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.model"


@pytest.fixture
def vandalised(stepped, clock):
    """A loop, the weights that it would have without the vandal, and when the vandal came."""
    loop, clean, began = stepped(guard_hold=False), reference(), clock.now_s
    for turn, subject in enumerate(["ann", "Doe, J.", None]):
        examples, vandal = chat()[turn * 80 : turn * 80 + 80], subject == "Doe, J."
        shown = loop.play(examples, inverted_user if vandal else HONEST, subject)
        if not vandal:
            learn(clean, [(y, HONEST(y, x)) for y, x in zip(shown, examples, strict=True)])
        clock.now_s += 60
    return loop, weights(clean), began + 60


def test_an_unchanged_replay_ends_with_the_loops_weights(vandalised, out):
    loop, clean, _ = vandalised
    assert run("replay", loop, out) == 0
    assert weights(read_model(out).learner) == weights(loop.learner) != clean


def test_a_subject_or_a_span_of_time_leaves_no_trace(vandalised, out, capsys):
    loop, clean, came = vandalised
    span = f"{written(came)}/{written(came + 60)}"
    for flags in (["--without-subject", "Doe, J."], ["--without-time", span]):
        assert run("replay", loop, out, "--json", *flags) == 0
        assert weights(read_model(out).learner) == clean
        assert json.loads(capsys.readouterr().out)["left_out"] == 80


def test_a_replay_can_be_continued(vandalised, out):
    loop, _, came = vandalised
    assert run("replay", loop, out, "--until", written(came)) == 0
    assert weights(read_model(out).learner) != weights(loop.learner)
    assert run("replay", loop, out, "--model", out) == 0
    assert weights(read_model(out).learner) == weights(loop.learner)


def test_a_command_just_after_the_last_batch_hides_no_feedback(stepped, out):
    loop = stepped()
    loop.play(chat()[:20], HONEST)
    assert run("replay", loop, out) == 0
    loop.control.pin("0")
    loop.play(chat()[20:40], HONEST)
    assert run("replay", loop, out, "--model", out) == 0
    assert weights(read_model(out).learner) == weights(loop.learner)


def test_what_a_replay_cannot_know_is_said(vandalised, out, capsys):
    loop, _, came = vandalised
    loop.control.rollback("0")
    loop.settle()
    loop.parameter_server.snapshot()
    shutil.rmtree(loop.state / "snapshots" / "examples")
    loop.log.prune("journal", came * 1000)
    write_model(out, reference())
    assert run("replay", loop, out, "--model", out, "--without-subject", "bob") == 0
    said = capsys.readouterr().err
    for words in ("has the subject bob", "The loop rolled back at", "--retention", "160 events"):
        assert words in said


def test_other_settings_and_other_learners_learn_from_the_log(stepped, out, capsys):
    loop, test = stepped(reference(learner="el")), chat()[1000:1300]
    for start in range(0, 600, 100):
        loop.play(chat()[start : start + 100], HONEST)
    assert run("replay", loop, out, "--learner", "ce", "--clip", 0.1) == 0
    replayed = read_model(out).learner
    assert (replayed.spec.settings.learner, replayed.spec.settings.clip) == ("ce", 0.1)

    assert run("replay", loop, out, "--learner", "marginal") == 2
    assert "train one with --learner marginal" in capsys.readouterr().err
    write_model(out, reference())
    assert run("replay", loop, out, "--model", out) == 0
    learned = read_model(out).learner
    assert score_policy(learned, test).score > score_policy(reference(), test).score + 5


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--since", "yesterday"], "write a time as 2026"),
        (["--without-time", "2026-01-01"], "takes START/END"),
        (["--since", "2026-02-01", "--until", "2026-01-01"], "is not before"),
        (["--until", "2001-01-01"], "no feedback to learn"),
        (["--state", "nowhere"], "no loop has kept snapshots here"),
    ],
)
def test_mistakes_are_named(stepped, out, capsys, flags, cause):
    loop = stepped()
    loop.play(chat()[:5], HONEST)
    assert run("replay", loop, out, *flags) == 2
    assert cause in capsys.readouterr().err
    assert not out.exists()


@pytest.mark.parametrize(
    ("task", "name", "file"),
    [
        ("tag", "marginal", "out.conllu"),
        ("chunk", "el", "out.txt"),
        ("parse", "marginal", "out.jsonl"),
        ("parse", "marginal", "out.csv"),
        ("chunk", "marginal", "out.csv"),
    ],
)
def test_the_exported_corpus_is_the_gold_of_what_was_settled(stepped, tmp_path, task, name, file):
    def gold(examples):
        return {(*each.input.tokens, *(each.heads or each.labels)) for each in examples}

    loop, stream = stepped(reference(task, name)), chat(task)
    fixed, marked = stream[:40], stream[40:120]
    loop.play(fixed, honest_user(task, "spans" if task == "chunk" else "corrections"))
    shown = loop.play(marked, honest_user(task))
    loop.play(stream[120:160], honest_user(task, "corrections"), subject="ann")
    answers = loop.learner.task.answers
    right = [x for x, y in zip(marked, shown, strict=True) if answers(x) == answers(y.output)]
    assert 0 < len(right) < len(marked)
    assert run("export", loop, tmp_path / file, "--without-subject", "ann") == 0
    assert gold(read_examples(tmp_path / file, loop.learner.spec)) == gold(fixed + right)


@pytest.mark.parametrize("file", ["out.conllu", "out.jsonl", "out.csv"])
def test_trees_keep_just_the_relations_that_were_named_or_taught(stepped, tmp_path, file):
    loop, corrector = stepped(reference("parse")), honest_user("parse", "corrections")
    taught, named, bare = chat("parse")[:3]
    loop.control.teach([Taught(taught)])
    loop.play([taught, bare], lambda *shown: replace(corrector(*shown), relations=None))
    loop.play([named], lambda *it: replace(corrector(*it), relations={0: named.labels[0]}))
    assert run("export", loop, tmp_path / file) == 0
    found = {
        (*it.input.tokens,): it.labels for it in read_examples(tmp_path / file, loop.learner.spec)
    }
    partial = [named.labels[0], *"_" * (len(named.labels) - 1)]
    assert [found[*it.input.tokens] for it in (taught, named, bare)] == [
        taught.labels,
        partial,
        None,
    ]
    model = Model.train(tmp_path / file, task="parse", bits=10)
    assert {*model.labels} == {*taught.labels, named.labels[0]}
    model.teach(tmp_path / file)


def test_silence_confirms_nothing(stepped, clock, tmp_path, capsys):
    loop = stepped(accept_silence=True, window=5)
    loop.play(chat()[:5], lambda *shown: None)
    clock.now_s += 60
    for _ in range(3):
        loop.settle()
    assert run("export", loop, tmp_path / "out.txt") == 2
    assert "Left out 5 events that nobody judged" in capsys.readouterr().err


def exported(task, given, output, *events):
    judge, task = Judge(), build_task(Spec(task=task, labels=("O", "B-X", "I-X")))
    said = [
        (Decision(it.get("id", "x"), 0, given, output), Feedback(**{"id": "x"} | it))
        for it in events
    ]
    return [*corpus_of(task, [Lesson(0, judge.believed(task, said), [], [])])]


def test_only_whole_answers_are_exported_and_the_last_one_stands():
    given, tags = Input(["a", "b"]), Output(["X", "Y"])
    assert not exported("tag", given, tags, {"loss": 0.5}, {"right": [0]}, {"wrong": [1]})
    (example,) = exported("tag", given, tags, {"loss": 0}, {"corrections": {1: "Z"}})
    assert example.labels == ["X", "Z"]
    assert not exported("parse", given, Output(heads=[0, 1]), {"corrections": {0: 2}})
    (example,) = exported("chunk", given, Output(["B-X", "I-X"]), {"corrections": {0: "O"}})
    assert example.labels == ["O", "B-X"]


def test_nothing_is_exported_that_users_did_not_say():
    given, shown = Input([*"abc"]), Output(["B-X", "O", "O"])
    first, last = ({"token_start": at, "token_end": at + 1, "label": "X"} for at in (0, 2))
    first, last = SpanEdit(**first), SpanEdit(**last)
    assert not exported("chunk", given, shown, {"remove": [first]})
    assert not exported("chunk", given, shown, {"reviewed": "spans"})
    (example,) = exported("chunk", given, shown, {"wrong": []}, {"add": [last], "part": "later"})
    assert example.labels == ["B-X", "O", "B-X"]


def test_a_token_that_looks_like_a_spreadsheets_error_does_not_spoil_a_table(tmp_path):
    spec, causes = Spec(task="tag"), []
    examples = [Example(Input(["We", token]), ["A", "B"]) for token in ("#N/A", "#tag")]
    write_examples(tmp_path / "out.csv", examples, spec, causes.append)
    (read,) = read_examples(tmp_path / "out.csv", spec)
    assert read.input.tokens == ["We", "#tag"] and len(causes) == 1


@pytest.mark.parametrize("file", ["out.csv", "out.txt", "out.conllu", "out.jsonl"])
def test_any_tokens_read_back_or_cost_only_their_own_sentence(tmp_path, file):
    odd = [
        "=1+1",
        "'=1+1",
        "-LRB-",
        "@ann",
        "+1",
        "-",
        "'",
        "'s",
        ",",
        '"',
        "a,b",
        "a;b",
        "\0",
        "é",
    ]
    spec, causes = Spec(task="tag"), []
    examples = [Example(Input(["We", token, "go"]), ["A", "B", "C"]) for token in odd]
    written = write_examples(tmp_path / file, examples, spec, causes.append)
    assert len(odd) - written == len(causes) == (file != "out.jsonl")
    if causes:
        read = read_examples(tmp_path / file, spec)
        assert [each.input.tokens[1] for each in read] == [it for it in odd if it != "\0"]
    if file == "out.csv":
        answered = read_document(tmp_path / file, spec).render([Output([*"ABC"])] * written)
        for text in ((tmp_path / file).read_text(), answered):
            rows = [*csv.reader(text.splitlines())]
            assert {len(row) for row in rows} == {3}
            assert not any(row[1][0] in "=+-@" for row in rows if len(row[1]) > 1)


def test_a_perfect_choice_becomes_a_reference():
    given = Input(candidates=[Candidate("a", {}, "one"), Candidate("b", {}, "two")])
    (example,) = exported("rerank", given, Output(ranking=[1, 0]), {"loss": 0}, {"loss": 0.1})
    assert example.references == ["two"]
