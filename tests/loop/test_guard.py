"""The guard in a whole loop."""

import os
from itertools import cycle, islice

import pytest

from simulators.support.stepped_loop import honest_user, inverted_user
from streaming_bls.loop.control import Control
from streaming_bls.loop.log.journal import read_journal
from streaming_bls.loop.log.records import Pause, Restore
from streaming_bls.loop.parameter_server.output_rates import OutputRates
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.simulation import UserSettings
from streaming_bls.storage.model_file import decode_model, encode_model
from tests.support.data_plane import weights
from tests.support.serving import LocalLoop, metric, teach, wait_for
from tests.support.trust import chat, reference, stepped  # noqa: F401

HONEST = honest_user("tag")
QUICK = {"control_share": 0.25, "control_after": 0}


@pytest.fixture
def guarded(stepped):  # noqa: F811
    return lambda model=None, **settings: stepped(model, **QUICK | settings)


def play(loop, user=HONEST, batches=3, until=None):
    stream, decisions = cycle(chat()), []
    for _ in range(40 if until else batches):
        decisions += loop.play(list(islice(stream, 50)), user)
        if until and until():
            return decisions
    assert until is None, loop.guard
    return decisions


def promote(loop):
    """Gives the name of the snapshot that has become trusted. A short trial can fail by chance."""
    before = loop.guard.trusted_version
    for _ in range(5):
        play(loop)
        name = loop.parameter_server.snapshot()
        play(loop, until=lambda: loop.guard.candidate_version)
        play(loop, until=lambda: not loop.guard.candidate_version)
        if loop.guard.trusted_version != before:
            return name
    raise AssertionError(f"no snapshot became trusted: {loop.guard}")


def diverge(loop):
    loop.control.retune(LearningSettings(plain=True, learning_rate=100))


def serves_control(loop, model):
    control = [decision for decision in play(loop) if decision.control]
    best = model.exploit([decision.input for decision in control])
    return control and [decision.output for decision in control] == best


def commands(loop, kind):
    return [entry.body for entry in read_journal(loop.log) if isinstance(entry.body, kind)]


def test_the_first_model_serves_the_control_group_once_that_has_begun(guarded):
    loop = guarded(control_after=100)
    assert not any(decision.control for decision in play(loop, batches=2))
    assert 70 < sum(decision.control for decision in play(loop, batches=8)) < 130
    assert serves_control(loop, reference())


def test_a_share_of_zero_loads_no_trusted_policy(guarded):
    loop = guarded(control_share=0)
    assert not any(decision.control for decision in play(loop))
    assert loop.predictor.replica.trusted is None


def test_a_snapshot_that_passes_its_trial_is_trusted_and_outlives_pruning(guarded):
    loop = guarded(guard_trial=40, keep_snapshots=2)
    name = promote(loop)
    for _ in range(4):
        play(loop, batches=1, user=lambda *shown: None)
        loop.play(chat()[:1], HONEST)
        loop.parameter_server.snapshot()
    assert loop.control.export("trusted") == loop.control.export(name)
    assert serves_control(loop, decode_model(loop.control.export(name), name).learner)


def test_a_snapshot_of_a_worse_policy_is_not_trusted(guarded, monkeypatch):
    monkeypatch.setattr(OutputRates, "observe", lambda *_: None)  # Its alarm would end the trial.
    loop = guarded(reference(learner="el"), guard_trial=40, guard_tolerance=1)
    diverge(loop)
    play(loop)
    loop.parameter_server.snapshot()
    play(loop, until=lambda: loop.guard.candidate_version)
    play(loop, until=lambda: not loop.guard.candidate_version)
    assert (loop.guard.trusted_version, loop.guard.alarms) == (0, [])


def test_a_diverging_learner_raises_an_alarm_that_a_rollback_lifts(guarded):
    loop = guarded(reference(learner="el"))
    diverge(loop)
    play(loop, until=lambda: "worse" in loop.guard.alarms)
    play(loop)
    assert (loop.guard.alarms, loop.guard.rollbacks, loop.paused) == (["rates", "worse"], 0, False)
    loop.control.rollback("trusted")
    loop.settle()
    assert loop.guard.alarms == []
    assert loop.learner.spec.settings.learning_rate == 100


def test_with_leave_it_rolls_back_to_the_trusted_snapshot(guarded):
    loop = guarded(reference(learner="el"), guard_rollback=True, guard_trial=60)
    trusted = weights(decode_model(loop.control.export(promote(loop)), "trusted").learner)
    diverge(loop)
    play(loop, until=lambda: loop.guard.rollbacks)
    assert weights(loop.learner) == trusted
    play(loop, batches=6)
    assert (loop.guard.alarms, loop.guard.rollbacks) == ([], 1)


def test_exploration_is_not_held_against_the_live_policy(guarded):
    model = reference(learner="el")
    model.descent.scale[0] /= 100  # The best outputs stay, and the sampled ones are noise.
    loop = guarded(model)
    loop.control.retune(LearningSettings(learning_rate=1e-9))
    play(loop, batches=12)
    statistics = loop.parameter_server.status().statistics
    assert statistics.recent_loss > statistics.recent_control_loss + 0.2
    assert loop.guard.comparisons > 50
    assert loop.guard.alarms == []


def test_both_groups_show_pairs_whose_first_output_is_the_best(guarded):
    loop = guarded(reference(learner="pr"))
    decisions = play(loop, honest_user("tag", "pairs"))
    assert all(decision.second is not None for decision in decisions)
    assert not any(decision.output.explored for decision in decisions if decision.control)
    assert loop.guard.comparisons > 10


def test_marks_on_some_tokens_count(guarded):
    loop = guarded()
    play(loop, honest_user("tag", habits=UserSettings(judged=0.3)))
    assert loop.guard.comparisons > 10


def test_inverted_feedback_pauses_learning_and_is_undone(guarded):
    loop = guarded(guard_pause=True, guard_rollback=True)
    play(loop, batches=4)
    play(loop, inverted_user, until=lambda: loop.paused)
    play(loop, inverted_user)
    assert loop.guard.alarms == ["shift"]
    assert weights(loop.learner) == weights(reference())

    loop.control.resume(discard=True)
    loop.settle()
    assert (loop.guard.alarms, loop.paused) == ([], False)
    assert weights(loop.learner) == weights(reference())
    play(loop, inverted_user, until=lambda: loop.paused)
    assert loop.guard.raised["shift"] == 2


def test_resuming_without_discarding_accepts_the_new_level(guarded):
    loop = guarded(guard_pause=True)
    play(loop, batches=4)
    play(loop, inverted_user, until=lambda: loop.paused)
    loop.control.resume()
    play(loop, inverted_user, batches=6)
    assert (loop.guard.raised["shift"], loop.paused) == (1, False)


def test_alarms_lift_by_themselves_when_the_fault_is_over(guarded):
    loop = guarded(guard_trial=30)
    play(loop, batches=4)
    play(loop, inverted_user, until=lambda: "shift" in loop.guard.alarms)
    assert not loop.paused
    play(loop, until=lambda: not loop.guard.alarms)


def test_restarts_change_neither_the_guard_nor_its_orders(guarded):
    def story(restart):
        loop = guarded(guard_pause=True, guard_rollback=True, guard_trial=40)
        states = []
        for turn, user in enumerate([HONEST] * 8 + [inverted_user] * 4):
            loop.play(chat()[turn * 50 : turn * 50 + 50], user)
            if turn in (1, 8):
                loop.parameter_server.snapshot()
                loop.settle()
            if restart:
                loop.restart()
            states.append((loop.guard, loop.paused, hash(weights(loop.learner))))
        return states, len(commands(loop, Pause)), len(commands(loop, Restore))

    states, pauses, restores = story(restart=True)
    assert states[-1][0].trusted_version > 0
    assert (pauses, restores) == (1, 1)
    assert (states, pauses, restores) == story(restart=False)


def test_an_imported_model_is_trusted_and_kept(guarded):
    loop, imported = guarded(retention=0, window=0.001, grace=0), reference(learner="el")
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


def test_learning_goes_on_without_the_trusted_file(guarded, caplog):
    loop = guarded(guard_trial=40)
    name = promote(loop)
    loop.parameter_server.snapshot()
    (loop.state / "snapshots" / f"{name}.model").unlink()
    loop.restart()
    learned = loop.parameter_server.status().counts.learned
    play(loop, batches=1)
    assert loop.parameter_server.status().counts.learned == learned + 50
    assert caplog.text.count("cannot reach the trusted policy") == 1


def test_a_served_loop_reports_its_control_group_and_its_alarm(tmp_path):
    settings = LogSettings(batch_interval=0.01, **QUICK)
    with LocalLoop(reference(learner="el"), tmp_path, settings) as loop:
        client = loop.client

        def alarmed():
            teach(client, chat()[:100])
            return "worse" in client.status()["guard"]["alarms"]

        assert metric(client, "guard_alarm") == 0
        Control(settings, tmp_path).retune(LearningSettings(plain=True, learning_rate=100))
        wait_for(alarmed)
        assert metric(client, "guard_alarm", kind="worse") == 1
        assert metric(client, "guard_evidence", kind="worse") == 1
        assert metric(client, "control_predictions_total") > 10
        assert metric(client, "scored_feedback_total", group="control") > 10


def test_users_who_invert_a_classifiers_thumbs_raise_an_alarm(guarded):
    loop, texts = guarded(reference("classify")), cycle(chat("classify"))
    for _ in range(6):
        loop.play(list(islice(texts, 100)), honest_user("classify"))
    state = loop.parameter_server.applier.loop_state
    assert not loop.guard.alarms and sum(state.statistics.label_judged.values()) == 600
    assert state.curve.recent().error_rate is not None
    for _ in range(40):
        loop.play(list(islice(texts, 100)), inverted_user)
        if loop.guard.alarms:
            return
    pytest.fail(f"no alarm: {loop.guard}")
