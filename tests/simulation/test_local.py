import io
import json
from functools import cache

import numpy as np
import pytest

from streaming_bls.corpora.generated import generate
from streaming_bls.events.decision import Input, Output
from streaming_bls.events.example import Example
from streaming_bls.learners import with_settings
from streaming_bls.learners.reference import train_reference
from streaming_bls.policies.calibration import packed
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.simulation import SimulationSettings
from streaming_bls.simulation.local import simulate
from streaming_bls.simulation.sentence_scores import SentenceScores, score_policy
from streaming_bls.spec import Spec
from streaming_bls.storage.model_file import encode_model
from streaming_bls.training import labels_in

STREAM = generate("chat", "tag", 600)


@pytest.fixture(scope="module")
def fresh():
    @cache
    def reference(learner):
        spec = Spec(task="tag", settings=LearningSettings(learner=learner, bits=14))
        return train_reference(spec, generate("news", "tag", 200), labels_in(STREAM))

    return lambda learner=None, **changes: with_settings(
        reference(learner), LearningSettings(**changes)
    )


def weights(learner):
    return encode_model(learner.spec, learner.state.export())


def played_by(learner, stream=STREAM, **settings):
    played = io.BytesIO()
    report = simulate(learner, stream, SimulationSettings(**settings), played=played)
    return report, [json.loads(line) for line in played.getvalue().splitlines()]


def test_the_report_scores_what_was_played(fresh):
    report, responses = played_by(fresh(learner="bls"), passes=2)
    wrong = [
        np.array(response["labels"]) != example.labels
        for response, example in zip(responses, STREAM * 2, strict=True)
    ]
    summary = report.summary()
    assert summary["score"] == pytest.approx(100 * (1 - np.concatenate(wrong).mean()))
    assert summary["cumulative_loss"] == pytest.approx(sum(each.mean() for each in wrong))
    assert summary["reference_score"] == score_policy(fresh("bls"), STREAM).score
    assert (summary["sentences"], summary["learned"]) == (1200, 1200)
    assert summary["tokens"] == len(np.concatenate(wrong))


def test_an_output_is_scored_before_it_is_learned_from(fresh):
    hard = STREAM[int(score_policy(fresh(), STREAM).losses.argmax())]
    report, _ = played_by(fresh(), [hard], passes=50)
    assert report.counts[0].tolist() == report.reference_counts[0].tolist()
    assert report.shown.losses[-1] < report.shown.losses[0]


def test_the_seed_fixes_every_choice(fresh):
    runs = [
        played_by(fresh(learner="bls", seed=seed), noise=0.1, shuffle=True) for seed in (1, 1, 2)
    ]
    assert runs[0][1] == runs[1][1] != runs[2][1]
    assert weights(runs[0][0].learner) == weights(runs[1][0].learner)


@pytest.mark.parametrize("in_flight", [1, 2, 7, 100, 300])
def test_in_flight_is_how_stale_the_policy_is(fresh, in_flight):
    learner, learned, unlearned = fresh(), [], []
    explore, learn = learner.explore, learner.learn
    shown = 0

    def counting_explore(inputs, random):
        nonlocal shown
        shown += len(inputs)
        unlearned.append(shown - len(learned))
        return explore(inputs, random)

    learner.explore = counting_explore
    learner.learn = lambda events: learned.extend(events) or learn(events)
    played_by(learner, in_flight=in_flight)
    assert max(unlearned) == in_flight
    assert [each.decision.input for each in learned] == [each.input for each in STREAM]


def test_without_feedback_nothing_is_learned(fresh):
    report, _ = played_by(fresh(), drop=1.0)
    assert weights(report.learner) == weights(fresh())
    assert report.score == report.reference_score


def test_the_dev_set_chooses_weights_from_before_the_harm(fresh):
    dev = generate("news", "tag", 100, seed=1)
    settings = SimulationSettings(feedback="corrections", dev_every=200)
    vandalised = [Example(each.input, each.labels[::-1]) for each in STREAM]
    report = simulate(learner := fresh(), vandalised, settings, dev=dev)
    assert list(report.dev_scores) == [0, 200, 400, 600]
    assert score_policy(report.learner, dev).score == max(report.dev_scores.values())
    assert score_policy(learner, dev).score == report.dev_scores[600] < report.dev_scores[0]


def test_in_shadow_mode_the_loop_overtakes_the_system_shown(fresh):
    report = simulate(fresh(), STREAM, shadow=fresh())
    assert report.score == report.reference_score
    assert report.summary()["own_score"] > report.score + 1


def test_the_oracle_explorer_deviates_to_better_actions_than_chance(fresh):
    oracle, chance = (
        played_by(fresh("bls", explorer=explorer, epsilon=1.0), drop=1.0)[0]
        for explorer in ("oracle", "epsilon")
    )
    assert oracle.score > oracle.reference_score > chance.score


def test_calibration_error_is_the_gap_in_each_bin_of_confidence():
    sentence_scores = SentenceScores("tag")
    gold = Example(Input([*"abcd"]), [*"AAAA"])
    sentence_scores.add(
        [0], [gold], [Output([*"AxAA"], packed_confidence=packed(np.array([1, 0.9, 0.2, 0.2])))]
    )
    assert sentence_scores.calibration_error == pytest.approx((0.9 + 1.6) / 4)
