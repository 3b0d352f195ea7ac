"""`classify` in one process: its answers, its feedback, and what pins or shifts them."""

import random
from zlib import crc32

import numpy as np
import pytest

from streaming_bls import Model
from streaming_bls.corpora.generated import generate
from streaming_bls.editing import with_labels, with_names, with_rules
from streaming_bls.errors import EventError, SettingsError
from streaming_bls.features.bags import features_of
from streaming_bls.limits import MAX_TEXT_LENGTH
from streaming_bls.tasks.classify import bags_of
from tests.support.hub import small_tagger
from tests.support.search import same_state
from tests.text.test_spans_keep_their_characters import drawn_text

TEXT = "my pkg is late lol"


def records(domain, count):
    examples = generate(domain, "classify", count)
    return [{"text": each.input.tokens[0], "label": each.labels[0]} for each in examples]


def trained(**settings):
    return Model.train(records("news", 100), task="classify", bits=16, **settings)


def play(model, stream, **fields):
    for record in stream:
        shown = model.predict(record["text"], **fields)
        model.learn(shown, loss=float(shown.label != record["label"]))
    return model


def test_an_answer_is_a_label_and_the_likeliest_five_classes():
    model = trained(labels=["spam", "other", "praise"])
    for answer in model.predict_many(each["text"] for each in records("chat", 50)):
        first, *rivals = chances = [each.probability for each in answer.classes]
        assert (answer.classes[0].label, [first]) == (answer.label, answer.confidence)
        assert len({each.label for each in answer.classes}) == 5
        assert rivals == sorted(rivals, reverse=True) and sum(chances) <= 1 + 1e-9
        assert answer.labels is answer.tokens is None


@pytest.mark.parametrize("seed", range(3))
def test_no_class_passes_the_best_answer_however_it_is_calibrated_or_merged(seed):
    draw, model = random.Random(seed), Model.train(task="classify", labels=[*"abcd"], bits=10)
    texts = [" ".join(draw.choices("uvwxyz", k=4)) for _ in range(200)]
    for shown in model.predict_many(texts[:100]):
        model.learn(shown, label=draw.choice("abcd"))
    for each in (model, Model(with_names(model._learner, [draw.sample("abcd", 2)]))):
        for answer in each.predict_many(texts[100:], learn=False):
            chances = [it.probability for it in answer.classes]
            assert chances == sorted(chances, reverse=True) and sum(chances) <= 1 + 1e-9


def test_the_classes_are_the_softmax_of_the_weights_in_the_texts_bag():
    model = trained()
    for text in (each["text"] for each in records("chat", 20)):
        parts = model.explain(text).contributions
        bias = next(part.scores for part in parts if part.name == "bias")
        rows = model._learner.policy.values[bags_of([text], 16).rows].sum(axis=0)
        scores = np.array([bias[label] + rows[at] for at, label in enumerate(model.labels)])
        wanted = dict(zip(model.labels, np.exp(scores) / np.exp(scores).sum(), strict=True))
        found = {each.label: each.probability for each in model.predict(text).classes}
        assert found == pytest.approx(wanted, abs=1e-3)


@pytest.mark.parametrize("learner", ["marginal", "dagger", "bls", "pg"])
def test_right_or_wrong_is_enough_to_learn_a_new_domain(learner):
    model, chat = trained(learner=learner), records("chat", 2_000)
    before = model.evaluate(chat[:300]).score
    assert play(model, chat[300:]).evaluate(chat[:300]).score > before + 15


def test_each_way_to_say_a_thing_teaches_the_same():
    shown = trained().predict(TEXT).label
    other = min(set(trained().labels) - {shown})
    for events in (
        [{"loss": 0}, {"label": shown}, {"wrong": []}, {"loss": 0, "label": shown}],
        [{"loss": 1}, {"wrong": [0]}],
        [{"label": other}, {"loss": 1, "label": other}, {"corrections": {0: other}}],
    ):
        models = [trained() for _ in events]
        for model, event in zip(models, events, strict=True):
            model.learn(model.predict(TEXT), event)
        assert all(same_state(models[0]._learner, each._learner) for each in models)
        assert not same_state(models[0]._learner, trained()._learner)


def test_a_correction_holds_at_once_and_may_bring_in_a_class():
    model = trained(new_labels=1)
    model.learn(model.predict(TEXT), label="spam")
    assert model.predict(TEXT).label == "spam"
    model = Model(with_labels(model._learner, ["praise"]))
    model.learn(model.predict("well done"), label="praise")
    assert [model.predict(text).label for text in (TEXT, "well done")] == ["spam", "praise"]


def test_the_longest_phrase_with_a_rule_decides():
    rules = {"invoice": "faults", "lost invoice": "account", "parcel": "billing"}
    model = Model(with_rules(trained()._learner, rules))
    texts = ["an invoice, twice", "a parcel and a lost invoice", "parcel invoice", "the courier"]
    labels = [each.label for each in model.predict_many(texts)]
    assert labels == ["faults", "account", "billing", "delivery"]
    assert model.explain(texts[0]).contributions[0].source == "rule"


def test_tenants_may_mean_different_things_by_the_same_words():
    model, swapped = trained(), {"billing": "faults", "faults": "billing"}
    for at, record in enumerate(records("chat", 1_200)):
        label = swapped.get(record["label"], record["label"]) if at % 2 else record["label"]
        model.learn(model.predict(record["text"], tenant="ab"[at % 2]), label=label)
    assert [model.predict("a refund", tenant=it).label for it in "ab"] == ["billing", "faults"]


def test_a_base_gives_the_first_answer_and_shown_is_what_is_judged():
    model = Model.train(task="classify", labels=["a", "b", "c"], base="request", bits=16)
    assert [model.predict(TEXT, base={"label": it}).label for it in "cb"] == ["c", "b"]
    model = Model.train(task="classify", labels=["a", "b", "c"], bits=16)
    model.learn(model.predict(TEXT, shown={"label": "c"}), loss=0)
    assert model.predict(TEXT).label == "c"


def test_an_explanation_adds_up_and_leads_with_the_telling_word():
    why = trained().explain("The bank sent the invoice again")
    assert (why.choice, why.contributions[0].value) == ("billing", "invoice")
    for label, score in why.scores.items():
        assert sum(it.scores[label] for it in why.contributions) == pytest.approx(score, abs=0.01)


def test_an_encoder_knows_words_that_no_example_had():
    small_tagger()  # Skips where the hub cannot be reached.
    texts = {"animals": "the dog chased a cat", "weather": "rain and wind tomorrow"}
    examples = [{"text": text, "label": label} for label, text in texts.items()]
    model = Model.train(examples, task="classify", encoder="small", bits=12)
    asked = ["puppies", "sunny skies", "kittens purr", "snowstorm"]
    assert [each.label for each in model.predict_many(asked)] == [*texts, *texts]


def test_a_bag_has_a_row_for_each_feature_and_a_long_text_takes_no_longer_a_step():
    short, long = (" ".join(it["text"] for it in records("chat", n)) for n in (10, 400))
    bags = bags_of([short, "Ünïcode 猫が好き", long], 18)
    assert np.diff(bags.starts)[0] == len(features_of(short))
    assert np.array_equal(
        bags_of(["ÜNÏCODE 猫が好き"], 18).rows, np.split(bags.rows, bags.starts)[2]
    )
    steps = np.add.reduceat(bags.paces, bags.starts[:-1])
    assert steps[2] < 1.2 * steps[0]


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"text": ""}, "the text is empty"),
        ({"text": " \n\u200b"}, "the text is empty"),
        ({"text": "a " * MAX_TEXT_LENGTH}, "the limit is"),
        ({"tokens": ["a"]}, "takes `text`, not `tokens`"),
        ({}, "needs `text`"),
        ({"text": "a", "shown": {"labels": ["a", "b"]}}, "needs one `label`"),
    ],
)
def test_a_request_that_cannot_be_answered_says_why(asked, cause):
    with pytest.raises(EventError, match=cause):
        trained().predict(asked)


def test_feedback_and_models_that_make_no_sense_are_refused():
    model = trained()
    shown = model.predict(TEXT)
    with pytest.raises(EventError, match="no label 'biling'") as refusal:
        model.learn(shown, label="biling")
    assert refusal.value.code == "unknown_label"
    with pytest.raises(EventError, match="contradict"):
        model.learn(shown, label=shown.label, loss=1)
    tagger = Model.train(task="tag", labels=["A", "B"], bits=8)
    with pytest.raises(EventError, match="`label` is for the task classify"):
        tagger.learn(tagger.predict("word"), label="A")
    with pytest.raises(SettingsError, match="only one class, 'a'"):
        Model.train([{"text": "x", "label": "a"}, {"text": "y", "label": "a"}], task="classify")
    with pytest.raises(SettingsError, match="these can: marginal"):
        trained(learner="el")


def test_bags_have_the_features_of_their_slow_twin():
    draw = random.Random(0)
    texts = [drawn_text(draw) + draw.choice(["", "the the 😀é", "x" * 40]) for _ in range(200)]
    bags = bags_of(texts, 32)
    for text, first, end in zip(texts, bags.starts, bags.starts[1:], strict=False):
        hashes = [crc32(f"{it.kind} {it.value}".encode()) for it in features_of(text)]
        assert bags.rows[first:end].tolist() == [it * 0x9E3779B1 % 2**32 for it in hashes]
