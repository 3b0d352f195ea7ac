"""A rename changes the names in the answers, and nothing else."""

import random

import msgspec
import pytest
from msgspec.structs import replace

from simulators.support.learning import learn
from simulators.support.stepped_loop import honest_user
from streaming_bls.editing import check_rename, listed_rules, with_edits_of, with_names, with_rules
from streaming_bls.errors import SettingsError
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.prediction import Request, Shown
from streaming_bls.loop.log.decisions import encode_decisions
from tests.support.trust import chat, reference, stepped

__all__ = ["stepped"]
KINDS = [("tag", "marginal"), ("chunk", "marginal"), ("chunk", "el"), ("parse", "marginal")]


def names_of(learner):
    return sorted({*map(learner.task.name_of, learner.task.labels)} - {"O"})


def answers(learner, task):
    return [each.labels for each in learner.exploit([it.input for it in chat(task)[:60]])]


def shown_for(learner, examples):
    decisions = [
        learner.read(learner.task.request_for(each.input), str(at), 0)
        for at, each in enumerate(examples)
    ]
    learner.decide(decisions, None)
    return decisions


@pytest.mark.parametrize(("task", "name"), KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_any_run_of_renames_and_merges_only_renames_the_answers(task, name, seed):
    draw, learner = random.Random(seed), reference(task, name)
    wanted = answers(learner, task)
    for turn in range(5):
        old = draw.choice(names := names_of(learner))
        new = draw.choice([f"new {turn}", *(each for each in names[:2] if each != old)])
        check_rename(learner, old, new)
        changes = learner.task.relabelling(old, new)
        learner = with_names(learner, [(old, new)])
        wanted = [[changes.get(label, label) for label in each] for each in wanted]
        assert answers(learner, task) == wanted
        assert old not in names_of(learner)
    # As after a rollback, or under a replay.
    assert answers(with_edits_of(learner, reference(task, name)), task) == wanted


@pytest.mark.parametrize(("task", "kind"), [("tag", "corrections"), ("chunk", "spans")])
def test_feedback_under_the_old_name_teaches_what_it_would_have(task, kind):
    plain, examples, user = reference(task), chat(task)[:150], honest_user(task, kind)
    old = names_of(plain)[0]
    renamed = with_names(reference(task), [(old, "new")])
    events = [(y, user(y, x)) for y, x in zip(shown_for(plain, examples), examples, strict=True)]
    learn(plain, events)
    learn(renamed, events)
    assert (renamed.policy.values == plain.policy.values).all()
    assert not (plain.policy.values == reference(task).policy.values).all()


def test_a_mark_reaches_the_weights_of_a_merged_label():
    plain, merged = reference(), with_names(reference(), [("NOUN", "VERB")])
    outputs = enumerate(shown_for(plain, chat()[:60]))
    nouns = {at: it.output.labels.index("NOUN") for at, it in outputs if "NOUN" in it.output.labels}
    for learner in (plain, merged):
        shown = shown_for(learner, chat()[:60])
        learn(learner, [(shown[at], Feedback("x", wrong=[token])) for at, token in nouns.items()])
    assert (merged.policy.values == plain.policy.values).all()
    assert not (plain.policy.values == reference().policy.values).all()


def test_a_rule_with_an_old_name_is_told_the_new_one():
    with pytest.raises(SettingsError, match=r"was renamed.*'N'"):
        with_rules(with_names(reference(), [("NOUN", "N")]), {"book": "NOUN"})


def test_rules_and_other_systems_outputs_follow_a_rename():
    learner = with_names(with_rules(reference(), {"Zorp": "NOUN"}), [("NOUN", "THING")])
    assert listed_rules(learner)["Zorp"].label == "THING"
    decision = learner.read(Request(tokens=["Zorp"], shown=Shown(["NOUN"])), "x", 0)
    learner.decide([decision], None)
    assert decision.output.labels == decision.own.labels == ["THING"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("missing", "X", "has no label 'missing'"),
        ("O", "X", "between spans"),
        ("A", "O", "between spans"),
        ("A", "A", "no other name"),
        ("A", "B-X", "no other name"),
        ("A", " X", "printable"),
        ("gone", "X", "has no label"),
        ("A", "gone", "was renamed"),
    ],
)
def test_a_rename_that_cannot_be_is_refused(old, new, cause):
    learner = reference("chunk")
    first, second = names_of(learner)[:2]
    learner = with_names(with_names(learner, [(first, "A"), (second, "gone")]), [("gone", "B")])
    with pytest.raises(SettingsError, match=cause):
        check_rename(learner, old, new)
    check_rename(learner, "B", "gone")
    assert "gone" in names_of(with_names(learner, [("B", "gone")]))


def test_a_loop_learns_what_was_in_flight_and_keeps_the_name_through_a_rollback(stepped):
    loop, examples, user = stepped(), chat()[:80], honest_user("tag", "corrections")
    decisions = [replace(it, id=f"d{it.id}") for it in shown_for(loop.learner, examples)]
    loop.log.append("decisions", encode_decisions(decisions))
    loop.control.rename(loop.learner, "NOUN", "THING")
    loop.settle()
    events = [*map(user, decisions, examples)]
    assert any("NOUN" in (each.corrections or {}).values() for each in events)
    loop.log.append("feedback", [msgspec.json.encode(events)])
    loop.settle()
    status = loop.parameter_server.status()
    assert (status.counts.learned, status.statistics.skipped) == (80, 0)
    loop.control.rollback("0")
    loop.settle()
    loop.restart()
    labels = loop.predictor.learner.task.labels
    assert "THING" in labels and "NOUN" not in labels


@pytest.mark.parametrize("task", ["tag", "chunk"])
def test_a_labels_counts_follow_a_rename_and_a_merge(stepped, task):
    loop = stepped(reference(task))
    loop.play(chat(task)[:60], honest_user(task))
    before = loop.parameter_server.status().statistics
    for old in (olds := names_of(loop.learner)[:2]):
        loop.control.rename(loop.learner, old, "new")
        loop.settle()
    after, name_of = loop.parameter_server.status().statistics, loop.learner.task.name_of
    for field in ("label_judged", "label_wrong", "spans_judged", "spans_wrong"):
        was, now = getattr(before, field), getattr(after, field)
        assert sum(was.values()) == sum(now.values()) and {*map(name_of, now)}.isdisjoint(olds)
    assert "new" in map(name_of, after.label_judged)
