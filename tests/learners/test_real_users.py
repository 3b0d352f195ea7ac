"""`marginal` against users who are partial, mistaken or hostile, on the generated corpus."""

from functools import cache

import pytest
from msgspec.structs import replace

from simulators.support.learning import learn
from simulators.support.standard import run
from streaming_bls import Model
from streaming_bls.corpora.generated import generate
from streaming_bls.errors import EventError
from streaming_bls.events.decision import Input
from streaming_bls.events.feedback import Feedback
from streaming_bls.learners import with_settings
from streaming_bls.learners.reference import train_reference
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.simulation import SimulationSettings
from streaming_bls.simulation.crowd import joined, staged
from streaming_bls.simulation.local import simulate
from streaming_bls.simulation.sentence_scores import score_policy
from streaming_bls.spec import Spec
from tests.support.search import decide, reference, same_state, stream


@cache
def held_out(task):
    return generate("chat", task, 500, seed=7)


@cache
def _adapted(task):
    learner = reference(task)
    simulate(learner, stream(task), SimulationSettings(feedback="corrections"))
    return learner


def adapted(task, **settings):
    return with_settings(_adapted(task), LearningSettings(**settings))


def score_after(learner, sentences=1500, **users):
    task, settings = learner.spec.task, SimulationSettings(**users)
    examples = staged(generate("chat", task, sentences, seed=3), task, settings)
    simulate(learner, examples, settings, score_reference=False)
    return score(learner)


def score(learner):
    return score_policy(learner, held_out(learner.spec.task)).score


@pytest.mark.parametrize(
    "users",
    [{"feedback": "removals"}, {"feedback": "additions"}, {"feedback": "spans", "clicks": True}],
    ids=str,
)
def test_users_who_say_only_part_of_the_truth_do_not_wear_a_model_down(users):
    assert score_after(reference("chunk"), **users) > score(reference("chunk")) - 1


@pytest.mark.parametrize("feedback", ["removals", "marks"])
def test_spans_do_not_spread_when_half_the_wrong_ones_are_overlooked(
    feedback, data_folder, monkeypatch
):
    """Entities are sparse, as the generated corpus's chunks are not."""
    monkeypatch.setenv("STREAMING_BLS_DATA", str(data_folder))
    report = run("ner", feedback=feedback, miss=0.5, in_flight=128)
    assert report.score > report.reference_score - 5


def test_saying_that_only_spans_were_reviewed_teaches():
    after = score_after(reference("chunk"), feedback="removals", reviewed="spans")
    assert after > score(reference("chunk")) + 2


@pytest.mark.parametrize("sentences", [None, [*range(20, 10_000, 20)]], ids=["whole", "split"])
def test_one_event_of_wrong_corrections_does_little_harm(sentences):
    text = joined(stream("tag"), 10_000)
    text.input.sentences = sentences
    losses = []
    for safeguards in (True, False):
        learner = adapted("tag", safeguards=safeguards)
        simulate(learner, [text], SimulationSettings(vandal=10_000), score_reference=False)
        losses.append(score(adapted("tag")) - score(learner))
    assert losses[0] < 1 and losses[1] > 20


@pytest.mark.parametrize("counted", [True, False], ids=["today's", "format 1"])
def test_five_slips_do_not_outweigh_a_common_word(counted):
    learner = adapted("tag")
    if not counted:
        learner.lexicon.support.values[:] = 0
    model, with_the = Model(learner), [it for it in held_out("tag") if "the" in it.input.tokens]
    for example in with_the[:5]:
        tokens = example.input.tokens
        model.learn(model.predict(tokens), corrections={tokens.index("the"): "VERB"})
    tags = [
        model.predict(each.input.tokens).labels[each.input.tokens.index("the")]
        for each in with_the[5:]
    ]
    assert tags.count("DET") >= 0.98 * len(tags)


@pytest.mark.parametrize("task", ["tag", "chunk", "parse"])
def test_a_correction_sticks_and_a_later_mark_frees_it(task):
    learner, stuck = reference(task), []
    for example in stream(task)[:80]:
        (decision,) = decide(learner, [example.input])
        pairs = zip(*map(learner.task.answers, (example, decision.output)), strict=True)
        if fixes := {at: gold for at, (gold, shown) in enumerate(pairs) if gold != shown}:
            learn(learner, [(decision, Feedback("0", corrections=fixes))])
            (again,) = decide(learner, [example.input])
            stuck.append(learner.task.answers(again.output) == learner.task.answers(example))
            last = example, min(fixes)
    assert len(stuck) > 10 and sum(stuck) >= 0.95 * len(stuck)

    (given, position), pinned = (last[0].input, last[1]), []
    for _ in range(2):
        pinned.append(learner.answering([given]).base.pins.weights[position])
        learn(learner, [(decide(learner, [given])[0], Feedback("0", wrong=[position]))])
    assert pinned[0] > 10 > pinned[1]


def entities():
    sentences = [("Ann Lee met Bob in Rome", "B-PER I-PER O B-PER O B-LOC")] * 5
    examples = [
        replace(stream("chunk")[0], input=Input(text.split()), labels=labels.split())
        for text, labels in [*sentences, *[("we saw a thing in town today", "O " * 7)] * 20]
    ]
    return Model(train_reference(Spec(task="chunk"), examples))


def test_a_corrected_name_is_known_in_another_text():
    model = entities()
    assert not model.predict("today zorp qix saw a thing").spans
    model.learn(
        model.predict("we saw zorp qix in town"), add=[{"start": 7, "end": 15, "label": "PER"}]
    )
    assert model.predict("today zorp qix saw a thing").labels[1:4] == ["B-PER", "I-PER", "O"]


def test_text_outside_the_reviewed_ranges_teaches_nothing():
    read, learners = stream("tag")[0], []
    for unread in stream("tag")[1:3]:
        given = joined([read, unread], len(read.labels) + len(unread.labels)).input
        given.sentences = [len(read.labels)]
        learners.append(Model(learner := reference("tag")))
        shown = learners[-1].predict(given.tokens, sentences=given.ranges)
        learners[-1].learn(shown, reviewed=[{"token_start": 0, "token_end": len(read.labels)}])
        learners[-1] = learner
    assert same_state(*learners) and not same_state(learners[0], reference("tag"))


def test_tenants_who_disagree_each_get_their_own_labels():
    users = SimulationSettings(feedback="corrections", tenants=2)
    examples, learner = staged(generate("chat", "tag", 2400, seed=3), "tag", users), adapted("tag")
    simulate(learner, examples[:2000], users)
    assert min(score_policy(learner, examples[2000 + at :: 2]).score for at in range(2)) > 95


def test_a_blank_tagger_varies_its_guesses_unless_asked_not_to_learn():
    model = Model.train(task="tag", labels=[*"ABCDEFGHIJKL"])
    assert len({model.predict(["word"]).labels[0] for _ in range(30)}) > 5
    assert len({model.predict(["word"], learn=False).labels[0] for _ in range(30)}) == 1


ANN = {"start": 0, "end": 7}


@pytest.mark.parametrize(
    ("feedback", "reason"),
    [
        ({"confirm": [ANN], "remove": [ANN]}, "both confirmed and edited"),
        ({"confirm": [ANN], "wrong": [0]}, "contradicts itself"),
        ({"confirm": [{"start": 8, "end": 11}]}, "was not shown"),
        ({"reviewed": [{"start": 90, "end": 99}]}, "covers no token"),
        ({"reviewed": [{"token_start": 0, "token_end": 9}]}, "past the end"),
        ({"reviewed": "all"}, "reviewed"),
        ({"reviewed": "spans", "complete": True}, "`complete`"),
        ({"part": "a", "wrong": [], "complete": True}, "`complete`"),
        ({"part": "", "wrong": []}, "part"),
        ({"reviewer": "x" * 257, "wrong": []}, "reviewer"),
    ],
)
def test_contradictory_or_unfit_fields_are_refused_with_a_reason(feedback, reason):
    model = entities()
    with pytest.raises(EventError, match=reason):
        model.learn(model.predict("Ann Lee met Bob in Rome"), feedback)
