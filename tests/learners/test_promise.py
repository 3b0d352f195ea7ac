"""True feedback makes no model worse. `python -m simulators truthful_users` is the long form."""

from functools import cache

import pytest

from simulators.support.truthful_corpora import as_record
from simulators.truthful.draws import Corpus, Draw, draw
from simulators.truthful.one_event import single_events
from simulators.truthful.play import Player
from streaming_bls import Model
from streaming_bls.corpora import read_examples
from streaming_bls.corpora.generated import generate
from streaming_bls.spec import Spec


def generated(task):
    def records(domain, count, seed):
        return [as_record(each, task) for each in generate(domain, task, count, seed=seed)]

    training = records("news", 200, 1) + records("chat", 30, 2)
    return Corpus(task, training, records("chat", 500, 3), records("chat", 300, 4), None)


CORPORA = {task: generated(task) for task in ("tag", "chunk", "parse")}


@cache
def player(name):
    return Player(CORPORA[name])


@pytest.fixture(scope="module")
def entities(data_folder):
    """They are sparse, as the generated corpus's chunks are not."""
    examples = read_examples(data_folder / "wikigold" / "wikigold.conll.txt", Spec(task="chunk"))
    records = [as_record(each, "chunk") for each in examples]
    return Player(Corpus("chunk", records[0::3], records[1::3], records[2::3], None))


def assert_no_harm(curve):
    assert curve[-1] > curve[0] - 2 and min(curve) > curve[0] - 4


STILL_HARMFUL = pytest.mark.xfail(reason="removals alone, a part each, wear a weak model down")


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[STILL_HARMFUL] * (seed == 31)) for seed in range(40)]
)
def test_no_truthful_user_makes_a_model_worse(seed):
    habits = draw(seed, CORPORA)
    assert_no_harm(player(habits.corpus).play(habits))


@pytest.mark.parametrize("seed", range(20))
def test_nor_a_model_of_entities(entities, seed):
    assert_no_harm(entities.play(draw(seed, CORPORA)._replace(start=("good", "base")[seed % 2])))


@pytest.mark.parametrize("task", CORPORA)
def test_a_confirmed_answer_of_another_system_teaches_as_its_corrections_would(task):
    habits = Draw(task, "blank", delay=32, seed=1)
    confirmed, corrected = (
        player(task).play(habits._replace(kind=it)) for it in ("shown", "edits")
    )
    assert confirmed[-1] > corrected[-1] - 2 > corrected[0] + 20


@pytest.mark.parametrize("start", ["good", "base"])
def test_no_one_event_costs_much_and_a_true_one_holds(entities, start):
    trials = [*single_events(entities, Draw("", start), 16)]
    assert min(change for is_true, change, _ in trials if is_true) > -1
    assert min(change for _, change, _ in trials) > -1.5
    assert all(holds for is_true, _, holds in trials if is_true)


def test_removals_alone_rid_a_model_of_a_type_and_keep_the_others(entities):
    model, texts = entities.start(Draw("")), entities.texts("stream", Draw(""))

    def counts():
        answers = model.predict_many([it for it, _ in entities.texts("held_out", Draw(""))])
        labels = [span.label for answer in answers for span in answer.spans]
        return labels.count("ORG"), len(labels) - labels.count("ORG")

    before = counts()
    for request, _ in texts * 2:
        answer = model.predict(request)
        spans = [it for it in answer.spans if it.label == "ORG"]
        if edits := [{"token_start": it.token_start, "token_end": it.token_end} for it in spans]:
            model.learn(answer, remove=edits)
    assert counts()[0] < 0.15 * before[0] and counts()[1] > 0.9 * before[1]


def test_the_span_bias_is_served_saved_and_explained(entities, tmp_path):
    entities.play(Draw("", misses=0, delay=32))
    model = entities._last
    model.save(tmp_path / "model")
    requests = [request for request, _ in entities.texts("held_out", Draw(""))]
    answers = [
        [it.labels for it in each.predict_many(requests, learn=False)]
        for each in (model, Model.load(tmp_path / "model"))
    ]
    assert answers[0] == answers[1]
    assert "span rate" in [it.name for it in model.explain(requests[0], 0).contributions]
