import itertools
import math

import numpy as np
import pytest
from numba import njit

from simulators.support.learning import learn
from streaming_bls.corpora.generated import generate
from streaming_bls.errors import EventError
from streaming_bls.events.decision import Input
from streaming_bls.events.feedback import Feedback
from streaming_bls.learners import build_learner, with_settings
from streaming_bls.learners.marginal.noise import flip_rate
from streaming_bls.learners.marginal.ratings import count_distribution, leave_one_out
from streaming_bls.policies.calibration import packed
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.simulation import SimulationSettings
from streaming_bls.simulation.local import simulate
from streaming_bls.simulation.sentence_scores import score_policy
from tests.support.search import blank, decide, marks, reference, same_state, stream

TASKS = ["tag", "chunk", "parse"]


def play(learner, shadow=None, sentences=1_500, **user):
    examples = stream(learner.spec.task, sentences)
    return simulate(learner, examples, SimulationSettings(in_flight=32, **user), shadow=shadow)


def share_of_errors_mended(report):
    return (report.summary()["final_score"] - report.reference_score) / (
        100 - report.reference_score
    )


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    ("user", "least"),
    [
        ({}, 0.6),
        ({"feedback": "corrections"}, 0.6),
        ({"noise": 0.1}, 0.5),
        ({"miss": 0.3}, 0.4),
        ({"judged": 0.3}, 0.4),
        ({"feedback": "mixed"}, 0.5),
        ({"feedback": "loss"}, 0.2),
        ({"feedback": "loss", "loss_levels": 5}, 0.05),
    ],
    ids=str,
)
def test_it_learns_from_every_kind_of_user(task, user, least):
    assert share_of_errors_mended(play(reference(task), **user)) > least


@pytest.mark.parametrize("task", TASKS)
def test_it_learns_in_time_from_thumbs_that_are_nearly_all_down(task):
    thumbs = {"feedback": "loss", "loss_levels": 2, "loss_rounding": "up"}
    assert share_of_errors_mended(play(reference(task), sentences=5_000, **thumbs)) > 0.03


@pytest.mark.parametrize("task", TASKS)
def test_it_learns_from_feedback_on_another_systems_output(task):
    report = play(reference(task), shadow=reference(task, seed=1, epochs=1))
    assert report.own.score > report.reference_score + 2


@pytest.mark.parametrize("task", ["tag", "chunk"])
def test_passing_over_settled_tokens_changes_nothing_while_confidence_is_fresh(task):
    learner = play(reference(task, safeguards=False)).learner  # Those read the confidences too.
    twin = build_learner(learner.spec, learner.state.export())
    for example in stream(task, 300):
        [decision] = decide(learner, [example.input])
        feedback = marks(learner, example, decision)
        learn(learner, [(decision, feedback)])
        decision.output.packed_confidence = b""
        learn(twin, [(decision, feedback)])
    assert np.abs(learner.policy.values - twin.policy.values).max() < 1e-4


def test_a_token_that_was_shown_as_certain_is_passed_over_only_if_it_is_confirmed():
    learner = blank("tag", "AB")
    [decision] = decide(learner, [Input(["word"])])
    decision.output.packed_confidence = packed(np.ones(1))
    assert learn(learner, [(decision, Feedback("0", wrong=[]))]).updates == 0
    assert learn(learner, [(decision, Feedback("0", wrong=[0]))]).updates == 1


@pytest.mark.parametrize("noise", [0.0, 0.1, 0.2])
def test_the_flip_rate_is_estimated(noise):
    learner = play(reference("tag"), noise=noise).learner
    assert njit(lambda tallies: flip_rate(tallies))(learner.tallies) == pytest.approx(
        max(noise - 0.015, 0),
        abs=0.04,  # Less the allowance for the policy's own errors.
    )


def test_a_new_convention_is_not_taken_for_flipped_marks():
    learner, examples = reference("tag"), generate("news", "tag", 200, seed=5)
    decisions = decide(learner, [example.input for example in examples])
    stubborn = with_settings(learner, LearningSettings(learning_rate=1e-9))
    learn(
        stubborn,
        [
            (
                it,
                Feedback(
                    it.id, wrong=[at for at, tag in enumerate(it.output.labels) if tag == "DET"]
                ),
            )
            for it in decisions
        ],
    )
    crossed, seen = stubborn.tallies.overall
    assert crossed / seen > 0.08
    assert njit(lambda tallies: flip_rate(tallies))(stubborn.tallies) < 0.02


@pytest.mark.parametrize("task", TASKS)
def test_confidence_is_calibrated(task):
    assert play(reference(task)).shown.calibration_error < 0.03


def test_a_cold_start_learns_from_marks_alone():
    labels = {label for example in stream("tag") for label in example.labels}
    assert play(blank("tag", labels)).summary()["final_score"] > 85


def test_a_cold_start_works_through_many_labels():
    learner = blank("tag", [f"{number:02}" for number in range(80)])
    learner.cold[0] = 0  # With no help from varied guesses.
    assert teach(learner, "word", "79", Feedback("0", wrong=[0]), rounds=100)


def teach(learner, word, label, feedback, rounds):
    for _ in range(rounds):
        decision = decide(learner, [Input([word])])[0]
        if decision.output.labels == [label]:
            return True
        learner.check_feedback(decision, feedback)
        learn(learner, [(decision, feedback)])
    return False


def test_a_declared_label_that_the_reference_never_saw_is_discovered():
    learner = reference("tag", extra_labels=("SECTION",))
    assert teach(learner, "§", "SECTION", Feedback("0", wrong=[0]), rounds=40)


@pytest.mark.parametrize("name", ["marginal", "dagger"])
def test_a_correction_brings_in_a_new_label_up_to_the_bound(name):
    learner = play(reference("tag", name, new_labels=1)).learner
    before, server = score_policy(learner, stream("tag")).score, build_learner(learner.spec)
    assert teach(learner, "§", "SECTION", Feedback("0", corrections={0: "SECTION"}), rounds=10)
    assert not teach(learner, "¶", "PILCROW", Feedback("0", corrections={0: "PILCROW"}), rounds=10)
    assert score_policy(learner, stream("tag")).score > before - 0.2
    server.adopt(learner.spec)
    server.state.apply(learner.state.whole_policy())
    assert server.exploit([Input(["§"])])[0].labels == ["SECTION"]


def test_new_labels_are_off_unless_enabled():
    with pytest.raises(EventError, match="--new-labels"):
        teach(reference("tag"), "§", "SECTION", Feedback("0", corrections={0: "SECTION"}), rounds=1)


def test_a_new_span_type_arrives_the_same_however_events_are_batched():
    at_once, singly = (reference("chunk", new_labels=2) for _ in range(2))
    decisions = decide(at_once, [example.input for example in stream("chunk")[:6]])
    labels = ["O", "B-NEW", "O", "B-NEWER", "B-ONE-TOO-MANY", "B-NEW"]
    events = [
        (it, Feedback(it.id, corrections={0: label}))
        for it, label in zip(decisions, labels, strict=True)
    ]
    learn(at_once, events)
    for event in events:
        learn(singly, [event])
    assert at_once.spec.labels[-4:] == ("B-NEW", "I-NEW", "B-NEWER", "I-NEWER")
    assert same_state(at_once, singly)


@njit
def count(chances, left_out):
    counts, others = np.empty(len(chances) + 1), np.empty(len(chances))
    count_distribution(chances, counts)
    leave_one_out(counts, chances[left_out], others)
    return counts, others


def slow_count(chances):
    counts = np.zeros(len(chances) + 1)
    for happened in itertools.product([0, 1], repeat=len(chances)):
        counts[sum(happened)] += math.prod(np.where(happened, chances, 1 - chances))
    return counts


@pytest.mark.parametrize("left_out", range(6))
def test_the_count_of_errors_equals_enumeration(left_out):
    chances = np.array([0.0001, 0.2, 0.49, 0.5, 0.8, 0.9999])
    counts, others = count(chances, left_out)
    assert counts == pytest.approx(slow_count(chances))
    assert others == pytest.approx(slow_count(np.delete(chances, left_out)), abs=1e-12)
