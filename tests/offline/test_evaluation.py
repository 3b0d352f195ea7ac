"""`estimate`, against the gold labels that the loop never saw."""

import json

import pytest

from simulators.studies.offline_evaluation import (
    logged,
    serving_and_candidate,
    taught,
    true_accuracy,
    true_loss,
)
from simulators.support.stepped_loop import honest_user
from streaming_bls.cli import main
from streaming_bls.events.decision import Decision, Input, Output
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.judgement import WRONG, Judgement
from streaming_bls.events.prediction import Candidate
from streaming_bls.learners import build_learner
from streaming_bls.learners.reference import train_reference
from streaming_bls.offline.bounds import AccuracyBounds
from streaming_bls.offline.estimators import NoSupportError
from streaming_bls.offline.evaluation import evaluate
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.spec import Spec
from streaming_bls.storage.model_file import write_model
from streaming_bls.weights.random import new_random
from tests.support.trust import chat, reference


@pytest.mark.parametrize(("name", "kind"), [("el", "loss"), ("pr", "pairs"), ("ce", "loss")])
def test_estimates_find_the_candidates_true_loss(name, kind):
    (model, candidate), stream = serving_and_candidate("chunk", name), chat("chunk")
    log = logged(model, stream, honest_user("chunk", kind), seed=0)
    for answers in ("sampled", "best"):
        found, truth = evaluate(candidate, log, answers), true_loss(candidate, stream, answers)
        assert found.bounds is None
        for interval in (found.loss.ips, found.loss.self_normalised, found.loss.doubly_robust):
            # A 95% interval is allowed to miss, but not by much.
            assert interval.low - 0.02 <= truth <= interval.high + 0.02 < interval.low + 0.4


def test_a_reranker_is_judged_by_its_choices():
    """The log draws the three candidates in the ratio 6 : 3 : 2, and the first is the best."""
    model = train_reference(Spec(task="rerank", settings=LearningSettings(bits=4)), [])
    given = Input(candidates=[Candidate(name, {name: 1.0}) for name in "abc"])
    outputs = [output for output, _ in model.explore([given] * 1000, new_random(0))]
    log = [[Judgement(Decision("x", 0, given, y), y.ranking[0] / 2) for y in outputs]]
    sampled, best = (evaluate(model, log, answers).loss for answers in ("sampled", "best"))
    assert sampled.effective_events == pytest.approx(1000)
    assert sampled.doubly_robust.estimate == pytest.approx(3.5 / 11, abs=0.02)
    assert best.doubly_robust.estimate == pytest.approx(0, abs=1e-3)


def test_a_model_unlike_those_that_served_is_refused():
    model = reference("chunk", "el")
    log = logged(model, chat("chunk")[:400], honest_user("chunk", "loss"), seed=0)
    with pytest.raises(NoSupportError, match="too unlike those that served"):
        evaluate(build_learner(model.spec), log)


@pytest.mark.parametrize(
    ("task", "kind"), [("tag", "marks"), ("tag", "corrections"), ("parse", "marks")]
)
def test_bounds_hold_the_true_accuracy_and_are_no_wider_than_the_doubt(task, kind):
    model, stream = reference(task), chat(task)[:400]
    candidate = taught(model, 100)
    log = logged(model, stream, honest_user(task, kind), seed=0)
    found = evaluate(candidate, log)
    bounds, answers = found.bounds, candidate.task.answers
    differing = sum(
        answers(candidate.exploit([it.decision.input])[0])[at] != answers(it.decision.output)[at]
        for batch in log
        for it in batch
        for at, verdict in enumerate(it.verdicts)
        if verdict == WRONG
    )
    assert bounds.lower - 1e-9 <= true_accuracy(candidate, stream) <= bounds.upper + 1e-9
    assert bounds.upper - bounds.lower == pytest.approx(100 * differing / bounds.tokens)
    assert (differing > 0) == (kind == "marks")
    assert found.loss is None


def test_unjudged_tokens_are_left_out_and_unknown_labels_count_against_the_model():
    shown = Decision("x", 0, Input(list("abcd")), Output(["NEW", "NOUN", "NOUN", "NOUN"]))
    feedback, bounds = Feedback("x", right=[0, 1], wrong=[2]), AccuracyBounds()
    task = reference().task
    bounds.add(task, task.judge(shown, feedback), Output(["NOUN", "NOUN", "VERB", "VERB"]))
    assert bounds == AccuracyBounds(tokens=3, right=1, in_doubt=1, shown_right=2)


def test_the_command_prints_both_and_passes_over_what_a_snapshot_learned(stepped, capsys):
    loop = stepped(reference(learner="el"))
    loop.play(chat()[:300], honest_user("tag"))
    snapshot = loop.state / "snapshots" / f"{loop.parameter_server.snapshot()}.model"
    command = ["estimate", "--state", str(loop.state), "--model", str(snapshot)]
    assert main(command) == 2
    assert "already learned all" in capsys.readouterr().err

    loop.play(chat()[300:500], honest_user("tag"))
    assert main([*command, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["events"] == 200
    assert found["loss"]["ips"]["estimate"] == pytest.approx(found["loss"]["shown"], abs=1e-4)
    assert found["accuracy"]["lower"] < found["accuracy"]["upper"]
    assert main(command) == 0
    assert "doubly robust" in capsys.readouterr().out


def test_an_exported_model_is_not_scored_on_what_it_learned(stepped, tmp_path, capsys):
    loop, model = stepped(), tmp_path / "model"
    loop.play(chat()[:100], honest_user("tag"))
    model.write_bytes(loop.control.export(loop.parameter_server.snapshot()))
    command = ["estimate", "--state", str(loop.state), "--model", str(model), "--json"]
    assert main(command) == 2
    assert "already learned all" in capsys.readouterr().err
    loop.play(chat()[100:130], honest_user("tag"))
    assert main(command) == 0
    assert json.loads(capsys.readouterr().out)["events"] == 30


def test_the_command_refuses_a_log_with_neither_samples_nor_marks(stepped, tmp_path, capsys):
    loop, model = stepped(reference(learner="el"), control_share=0), tmp_path / "model"
    loop.play(chat()[:20], honest_user("tag", "loss"))
    write_model(model, reference())
    command = ["estimate", "--state", str(loop.state), "--model", str(model)]
    assert main(command) == 2
    assert "Error: no estimate:" in capsys.readouterr().err
    assert main([*command, "--answers", "sampled"]) == 2
    assert "only el, pr and ce" in capsys.readouterr().err
    write_model(model, reference("chunk", "el"))
    assert main(command) == 2
    assert "the loop does tag" in capsys.readouterr().err
