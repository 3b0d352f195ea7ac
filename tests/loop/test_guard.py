"""The guard in a whole loop."""
# ruff: noqa: F811

import os
import random
from itertools import count

import pytest

from simulators.support import broken_clients as clients
from simulators.support.stepped_loop import honest_user, inverted_user
from streaming_bls.corpora.generated import generate
from streaming_bls.events.decision import Decision, Output
from streaming_bls.events.feedback import Feedback
from streaming_bls.loop.log.journal import read_journal
from streaming_bls.loop.log.records import Restore, encode_record
from streaming_bls.loop.parameter_server.guard_checks import RateCheck
from streaming_bls.loop.state.guard import Guard
from streaming_bls.loop.state.signs import Answered
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.simulation import UserSettings
from streaming_bls.simulation.sentence_scores import score_policy
from streaming_bls.storage.model_file import decode_model, encode_model
from tests.support.data_plane import weights
from tests.support.serving import LocalLoop, metric, teach, wait_for, wait_until_served
from tests.support.trust import chat, reference, stepped  # noqa: F401

HONEST = honest_user("tag")
CONTROLLED = {"control_share": 0.25, "control_after": 0}


def play(loop, user=HONEST, batches=3, until=None):
    """Batches of 50, of sentences that the loop has not seen."""
    seeds, decisions = vars(loop).setdefault("seeds", count(100)), []
    for _ in range(40 if until else batches):
        decisions += loop.play(generate("chat", loop.learner.spec.task, 50, next(seeds)), user)
        if until and until():
            return decisions
    assert until is None, loop.guard
    return decisions


def sending(loop, client):
    task, chance = loop.learner.task, random.Random(0)
    return lambda seen, example: client(task, seen, task.answers(example), chance)


def served_score(loop):
    return score_policy(loop.predictor.learner, chat(loop.learner.spec.task)[:200]).score


def held(loop):
    play(loop, batches=10)
    play(loop, inverted_user, until=lambda: loop.guard.holding)
    return loop


def diverge(loop):
    loop.control.retune(LearningSettings(plain=True, learning_rate=100))


def serves_control(loop, model):
    control = [decision for decision in play(loop, lambda *shown: None) if decision.control]
    best = model.exploit([decision.input for decision in control])
    return control and [decision.output for decision in control] == best


@pytest.mark.parametrize(
    ("task", "bug"),
    [
        ("tag", clients.shifted_answers),
        ("tag", clients.random_answers),
        ("chunk", clients.inverted_marks),
    ],
)
def test_a_bug_is_held_off_by_default_and_leaves_no_trace_once_mended(stepped, task, bug):
    loop = stepped(reference(task))
    play(loop, sending(loop, clients.working), batches=20)
    level = served_score(loop)
    for _ in range(3):
        play(loop, sending(loop, bug), batches=2)
        assert loop.guard.holding and served_score(loop) > level - 3
    assert score_policy(loop.learner, chat(task)[:200]).score < level - 5
    play(loop, sending(loop, clients.working), until=lambda: not loop.guard.holding)
    assert (loop.guard.alarms, loop.guard.rollbacks) == ([], 1)
    assert served_score(loop) == score_policy(loop.learner, chat(task)[:200]).score > level - 3


def test_a_bug_from_the_first_event_is_held_off(stepped):
    loop = stepped()
    first = served_score(loop)
    play(loop, inverted_user, batches=2)
    assert loop.guard.holding and served_score(loop) == first


def test_without_holding_there_are_only_alarms(stepped):
    loop = stepped(guard_hold=False)
    play(loop, inverted_user, batches=6)
    assert "shift" in loop.guard.alarms and not loop.guard.holding
    assert served_score(loop) < 50
    assert loop.guard.rollbacks == 0


def test_resuming_accepts_what_was_learned_in_a_hold(stepped):
    loop = held(stepped())
    play(loop, inverted_user)
    hidden, version = weights(loop.learner), loop.parameter_server.status().policy_version
    loop.control.resume()
    loop.settle()
    assert (loop.guard.holding, loop.guard.trusted_version) == (False, version)
    assert weights(loop.learner) == hidden
    assert served_score(loop) == score_policy(loop.learner, chat()[:200]).score


def test_discarding_goes_on_from_the_trusted_policy_and_holds_again_if_need_be(stepped):
    loop = held(stepped())
    trusted = served_score(loop)
    loop.control.resume(discard=True)
    loop.settle()
    assert (loop.guard.holding, loop.guard.alarms) == (False, [])
    assert score_policy(loop.learner, chat()[:200]).score == trusted
    play(loop, inverted_user, until=lambda: loop.guard.holding)


def test_an_operator_s_command_voids_a_restart_that_it_overtakes(stepped):
    loop = held(stepped())
    hidden = weights(loop.learner)
    trusted = loop.parameter_server.applier.loop_state.guard.trusted.name
    loop.control.resume()
    loop.log.append("journal", [encode_record(Restore("late", trusted, "guard", True, -1))])
    loop.settle()
    assert weights(loop.learner) == hidden


def test_a_rule_reaches_the_policy_that_a_hold_serves(stepped):
    loop = held(stepped())
    given = chat()[0].input
    loop.control.edit(loop.learner, [], {given.tokens[0]: "PUNCT"})
    loop.settle()
    assert loop.guard.holding
    assert loop.predictor.learner.exploit([given])[0].labels[0] == "PUNCT"


def test_a_diverging_rate_is_held_off_until_it_is_mended(stepped):
    loop = stepped(reference(learner="el"))
    play(loop, batches=8)
    level = served_score(loop)
    diverge(loop)
    play(loop, until=lambda: loop.guard.holding)
    for _ in range(10):
        play(loop, batches=1)
        assert loop.guard.holding and served_score(loop) > level - 3
    assert loop.guard.raised["worse"] > 1 and loop.learner.spec.settings.learning_rate == 100
    rate = reference(learner="el").spec.settings.learning_rate
    loop.control.retune(LearningSettings(plain=False, learning_rate=rate))
    play(loop, until=lambda: not loop.guard.holding)
    assert served_score(loop) > level - 3


def test_a_recent_snapshot_is_trusted_serves_the_control_group_and_outlives_pruning(stepped):
    loop = stepped(keep_snapshots=2, **CONTROLLED)
    play(loop, batches=20)
    version = loop.parameter_server.status().policy_version
    assert version - 9 <= loop.guard.trusted_version <= version - 4
    assert not any(loop.guard.raised.values())
    for _ in range(4):
        loop.play(chat()[:1], HONEST)
        loop.parameter_server.snapshot()
    assert serves_control(loop, decode_model(loop.control.export("trusted"), "trusted").learner)


@pytest.mark.parametrize(("lost", "holds"), [((), None), (("VP",), False), (("NP", "VP"), True)])
def test_upheld_spans_that_vanish_raise_an_alarm_and_hold_if_most_do(lost, holds):
    model, events = reference("chunk"), []
    for example in chat("chunk")[:400]:
        upheld, kept = example.labels, ["O" if it[2:] in lost else it for it in example.labels]
        decision = Decision("x", 0, example.input, Output(upheld))
        judgement = model.task.judge(decision, Feedback("x", wrong=[]))
        events.append(Answered(judgement, live=Output(kept), trusted=Output(upheld)))
    finding = RateCheck().check(events, Guard(), model.task)
    assert (finding and finding.holds) is holds


def test_the_control_group_begins_after_some_events(stepped):
    loop = stepped(control_share=0.25, control_after=100)
    assert not any(decision.control for decision in play(loop, batches=2))
    assert 70 < sum(decision.control for decision in play(loop, batches=8)) < 130


def test_a_share_of_zero_sends_no_trusted_policy(stepped):
    loop = stepped(control_share=0, control_after=0)
    assert not any(decision.control for decision in play(loop))
    assert loop.predictor.replica.trusted is None


def test_exploration_is_not_held_against_the_live_policy(stepped):
    model = reference(learner="el")
    model.descent.scale[0] /= 100  # The best outputs stay, and the sampled ones are noise.
    loop = stepped(model, **CONTROLLED)
    loop.control.retune(LearningSettings(learning_rate=1e-9))
    play(loop, batches=12)
    statistics = loop.parameter_server.status().statistics
    assert statistics.recent_loss > statistics.recent_control_loss + 0.2
    assert loop.guard.comparisons > 50
    assert loop.guard.alarms == []


def test_both_groups_show_pairs_whose_first_output_is_the_best(stepped):
    loop = stepped(reference(learner="pr"), **CONTROLLED)
    decisions = play(loop, honest_user("tag", "pairs"))
    assert all(decision.second is not None for decision in decisions)
    assert not any(decision.output.explored for decision in decisions if decision.control)
    assert loop.guard.comparisons > 10


def test_marks_on_some_tokens_count(stepped):
    loop = stepped(**CONTROLLED)
    play(loop, honest_user("tag", habits=UserSettings(judged=0.3)))
    assert loop.guard.comparisons > 10


def test_restarts_change_neither_the_guard_nor_its_orders(stepped, monkeypatch):
    monkeypatch.setattr(RateCheck, "check", lambda *_: None)  # Its sums are in no snapshot.

    def story(restart):
        loop, states = stepped(guard_trial=60), []
        for user in [HONEST] * 6 + [inverted_user] * 2 + [HONEST] * 12:
            play(loop, user, batches=1)
            if restart:
                loop.restart()
            states.append((loop.guard, served_score(loop), hash(weights(loop.learner))))
        return states, sum(isinstance(entry.body, Restore) for entry in read_journal(loop.log))

    states, restores = story(restart=True)
    assert states[7][0].trusted_version > 0 and states[7][0].holding
    assert restores == 1 and not states[-1][0].holding
    for state, calm in zip(states, story(restart=False)[0], strict=True):
        assert state == calm


def test_an_imported_model_is_trusted_and_kept(stepped):
    loop = stepped(retention=0, window=0.001, grace=0, **CONTROLLED)
    imported = reference(learner="el")
    loop.control.import_model(encode_model(imported.spec, imported.state.export()))
    loop.settle()
    (kept,) = (loop.state / "snapshots" / "restored").iterdir()
    os.utime(kept, (0, 0))
    for _ in range(2):
        loop.settle()
        loop.parameter_server.snapshot()
    loop.restart()
    assert kept.exists()
    assert loop.predictor.replica.trusted.spec == imported.spec


def test_learning_goes_on_without_the_trusted_file(stepped, caplog):
    loop = stepped()
    play(loop, until=lambda: loop.guard.trusted_version)
    loop.parameter_server.snapshot()
    name = loop.parameter_server.applier.loop_state.guard.trusted.name
    (loop.state / "snapshots" / f"{name}.model").unlink()
    loop.restart()
    learned = loop.parameter_server.status().counts.learned
    play(loop, batches=1)
    assert loop.parameter_server.status().counts.learned == learned + 50
    assert caplog.text.count("cannot reach the trusted policy") == 1


def test_a_served_loop_holds_and_says_so(tmp_path):
    settings = LogSettings(batch_interval=0.01, **CONTROLLED)
    with LocalLoop(reference(), tmp_path, settings) as loop:
        client, tokens = loop.client, chat()[0].input.tokens
        for seed in range(4):
            teach(client, generate("chat", "tag", 90, seed))
            wait_until_served(client, 90 * (seed + 1))
        wait_for(lambda: client.status()["gain"])
        assert metric(client, "gain", score="accuracy", bound="upper") > 0
        assert metric(client, "control_predictions_total") > 10
        assert metric(client, "guard_holding") == 0
        good = client.predict(tokens=tokens, learn=False).labels

        def is_held():
            for _ in range(30):
                client.feedback(client.predict(tokens=tokens), wrong=[*range(len(tokens))])
            return client.status()["guard"]["holding"]

        wait_for(is_held)
        assert metric(client, "guard_holding") == metric(client, "guard_alarm", kind="shift") == 1
        wait_for(lambda: client.predict(tokens=tokens, learn=False).labels == good)
