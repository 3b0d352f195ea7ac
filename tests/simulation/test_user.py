from collections import Counter

import msgspec
import numpy as np
import pytest

from streaming_bls.errors import SettingsError
from streaming_bls.events.decision import Input, Output
from streaming_bls.events.decoding import decode_feedback
from streaming_bls.events.example import Example
from streaming_bls.policies.calibration import packed
from streaming_bls.settings.simulation import UserSettings
from streaming_bls.simulation.user import SimulatedUser, choose_kinds

GOLD = Example(Input([*"abcdefghij"]), [*"ABCDEFGHIJ"])
CONFIDENCES = np.array([0.9, 0.1, 0.9, 0.2, 0.9, 0.9, 0.9, 0.9, 0.8, 0.9])
SHOWN = Output([*"AxCDEFGHxx"], packed_confidence=packed(CONFIDENCES))
WRONG = [1, 8, 9]
EVERY_KIND = ("marks", "loss", "corrections")


def events(count=1, task="tag", gold=GOLD, shown=SHOWN, second=None, **changes):
    """What the user says, as the loop would read it."""
    settings = UserSettings(**changes)
    kinds = choose_kinds(task, "some", ("pairs",) if second else EVERY_KIND, settings)
    user = SimulatedUser(task, kinds, settings, seed=0)
    said = [user.judge("id", gold, shown, second, shown.confidence) for _ in range(count)]
    return [decode_feedback(msgspec.json.encode(event)) for event in said if event is not None]


def share(tokens, said):
    return sum(token in event.wrong for event in said for token in tokens) / len(tokens) / len(said)


def test_marks_come_with_the_loss_and_without_the_answer():
    [event] = events()
    assert (event.wrong, event.loss, event.corrections) == (WRONG, 0.3, None)


def test_corrections_give_labels_or_heads():
    assert events(feedback="corrections")[0].corrections == {1: "B", 8: "I", 9: "J"}
    tree = Example(Input([*"abc"]), ["x", "root", "y"], [2, 0, 2])
    shown = Output(["z", "root", "y"], [2, 0, 1])
    assert events(1, "parse", tree, shown, feedback="corrections")[0].corrections == {2: 2}


def test_a_perfect_output_is_confirmed_by_every_kind():
    perfect = Output(GOLD.labels)
    for event in events(30, shown=perfect, feedback="mixed"):
        assert event.loss == 0 and not event.names_errors


def test_span_edits_turn_the_output_into_the_gold_one():
    gold = Example(Input([*"abcd"]), ["B-X", "I-X", "O", "B-Y"])
    [event] = events(1, "chunk", gold, Output(["B-X", "O", "O", "B-Y"]), feedback="spans")
    assert [(span.token_start, span.token_end) for span in event.remove] == [(0, 1)]
    assert [(span.token_start, span.token_end, span.label) for span in event.add] == [(0, 2, "X")]


@pytest.mark.parametrize(
    ("levels", "rounding", "loss"),
    [(5, "nearest", 0.25), (5, "up", 0.5), (2, "nearest", 0), (2, "up", 1), (11, "up", 0.3)],
)
def test_a_rating_has_few_levels(levels, rounding, loss):
    [event] = events(loss_levels=levels, loss_rounding=rounding)
    assert (event.loss, event.wrong) == (pytest.approx(loss), None)


def test_noise_flips_marks_both_ways_and_the_loss_does_not_tell():
    said = events(2000, noise=0.1)
    assert share(WRONG, said) == pytest.approx(0.9, abs=0.02)
    assert share([0, 2, 3], said) == pytest.approx(0.1, abs=0.02)
    assert {event.loss for event in said} == {None}


def test_a_user_who_misses_errors_invents_none():
    said = events(2000, miss=0.3)
    assert share(WRONG, said) == pytest.approx(0.7, abs=0.02)
    assert share([0, 2, 3], said) == 0
    assert all(event.judges_all and event.loss is None for event in said)


def test_a_share_of_tokens_is_judged_and_the_rest_is_left_open():
    said = events(2000, judged=0.25)
    assert sum(len(event.wrong + event.right) for event in said) == pytest.approx(5000, rel=0.02)
    assert not any(event.judges_all or {*event.right} & {*WRONG} for event in said)


def test_the_least_confident_tokens_are_judged():
    [event] = events(judged=0.2, judged_by="confidence")
    assert (event.wrong, event.right, event.loss) == ([1], [3], None)


def test_a_mixed_stream_has_every_kind_and_some_silence():
    said = events(15_000, feedback="mixed", drop=0.4)
    kinds = Counter((event.wrong is not None, event.corrections is not None) for event in said)
    assert list(kinds.values()) == pytest.approx([3000] * 3, rel=0.07)


def test_of_a_pair_the_user_scores_both_or_prefers_one():
    better = Output(GOLD.labels)
    assert events(second=better)[0].losses == {"a": 0.3, "b": 0}
    assert events(second=better, feedback="preferences")[0].preferred == "b"
    assert events(second=SHOWN, feedback="preferences") == []


@pytest.mark.parametrize(
    ("task", "changes", "message"),
    [
        ("tag", {"feedback": "pairs"}, "it can from marks, loss, corrections$"),
        ("rerank", {"feedback": "marks"}, "it can from loss$"),
        ("tag", {"feedback": "marks", "loss_levels": 5}, "--loss-levels needs"),
        ("tag", {"feedback": "loss", "judged": 0.5}, "--judged need"),
    ],
)
def test_feedback_that_cannot_work_is_refused(task, changes, message):
    with pytest.raises(SettingsError, match=message):
        choose_kinds(task, "some", EVERY_KIND, UserSettings(**changes))
