"""The checks that every learner passes, on every kind of task that it does."""

import math
import random
from collections import Counter

import msgspec
import pytest

from simulators.support.learning import learn
from streaming_bls.events.decision import Decision
from streaming_bls.learners import LEARNERS, build_learner
from streaming_bls.scores import Tally
from streaming_bls.settings.simulation import SimulationSettings
from streaming_bls.simulation.local import feedback_kinds
from streaming_bls.simulation.user import SimulatedUser
from streaming_bls.storage.model_file import decode_model, encode_model
from streaming_bls.tasks import metric_for
from streaming_bls.weights.state import all_finite
from tests.support.search import decide, is_tree, randomised, reference, same_state, stream

SEARCH_LEARNERS = ["marginal", "dagger", "bls", "lols", "pg"]
CASES = [
    *(("chunk", name, {}) for name in LEARNERS),
    *(("parse", name, {}) for name in SEARCH_LEARNERS),
    *(("classify", name, {}) for name in SEARCH_LEARNERS),
    ("tag", "marginal", {"explorer": "boltzmann", "epsilon": 0.5}),
    ("tag", "bls", {"exploit": "past", "beta": 0.5, "explorer": "epsilon"}),
    ("tag", "bls", {"exploit": "averaged", "local_costs": True, "epsilon": 0.5}),
    ("tag", "bls", {"explorer": "thompson", "deviation": "uncertainty"}),
]


@pytest.fixture(params=CASES, ids=lambda case: "-".join(map(str, [*case[:2], *case[2].values()])))
def fresh(request):
    task, name, settings = request.param
    return lambda: reference(task, name, **settings)


def judge(learner, start, end):
    """Show part of the stream, and give the events as the log would hand them back."""
    task, examples = learner.spec.task, stream(learner.spec.task)[start:end]
    settings = SimulationSettings()
    user = SimulatedUser(task, feedback_kinds(learner.spec, settings), settings, start)
    events = []
    for example, shown in zip(
        examples, decide(learner, [it.input for it in examples], start), strict=True
    ):
        decision = msgspec.msgpack.decode(msgspec.msgpack.encode(shown), type=Decision)
        feedback = user.judge(
            shown.id, example, shown.output, shown.second, shown.output.confidence
        )
        learner.check_feedback(decision, feedback)
        events.append((decision, feedback))
    return events


def run(learner, start, end):
    for first in range(start, end, 10):
        learn(learner, judge(learner, first, first + 10))
    return learner


def test_the_same_seed_gives_the_same_result(fresh):
    learner = run(fresh(), 0, 100)
    assert same_state(learner, run(fresh(), 0, 100))
    assert not same_state(learner, fresh())


def test_predicting_changes_nothing(fresh):
    learner, examples = fresh(), stream(fresh().spec.task)
    inputs = [example.input for example in examples[:50]]
    before = msgspec.msgpack.encode(inputs)
    decide(learner, inputs)
    assert learner.exploit(inputs) == [learner.exploit([given])[0] for given in inputs]
    assert same_state(learner, fresh())
    assert msgspec.msgpack.encode(inputs) == before


def test_saving_and_resuming_equals_not_stopping(fresh):
    stopped = run(fresh(), 0, 50)
    resumed = decode_model(encode_model(stopped.spec, stopped.state.export()), "snapshot").learner
    assert same_state(run(resumed, 50, 100), run(fresh(), 0, 100))


def test_the_weights_do_not_depend_on_batching(fresh):
    at_once, singly = fresh(), fresh()
    events = judge(at_once, 0, 70)
    learn(at_once, events)
    for event in events:
        learn(singly, [event])
    assert same_state(at_once, singly)


def test_deltas_keep_a_server_equal_to_the_learner(fresh):
    learner = fresh()
    server = build_learner(learner.spec, learner.state.whole_policy())
    for start in (0, 40):
        server.state.apply(run(learner, start, start + 40).state.take_delta())
    inputs = [example.input for example in stream(learner.spec.task)[200:]]
    assert decide(server, inputs) == decide(learner, inputs)


def test_feedback_may_come_late_and_out_of_order(fresh):
    def score(learner):
        tally, examples = Tally(metric_for(learner.spec.task)), stream(learner.spec.task)
        for example, output in zip(
            examples, learner.exploit([it.input for it in examples]), strict=True
        ):
            tally.add(example, output)
        return tally.score

    prompt, late = fresh(), fresh()
    for _ in range(3):
        run(prompt, 0, 300)
        for start in (0, 100, 200):
            events = judge(late, start, start + 100)
            learn(late, random.Random(start).sample(events, len(events)))
    assert not same_state(late, fresh())
    # lols wanders off with prompt feedback too, so it is held to nothing more.
    assert late.spec.settings.learner == "lols" or score(late) > score(prompt) - 10


@pytest.mark.parametrize("log_probability", [-700.0, -math.inf])
def test_weights_stay_finite_under_extreme_importance_weights(fresh, log_probability):
    learner = fresh()
    events = judge(learner, 0, 60)
    for decision, _ in events:
        for output in filter(None, (decision.output, decision.second)):
            output.log_probability = log_probability
    learn(learner, events * 5)
    assert all_finite(learner.state.export())


def test_every_output_is_well_formed_under_exploration(fresh):
    learner = run(fresh(), 0, 50)
    for decision, _ in judge(learner, 50, 300):
        output = decision.output
        assert len(output.labels) == len(output.confidence) == len(decision.input.tokens)
        assert all(0 <= confidence <= 1 for confidence in output.confidence)
        if learner.spec.task == "parse":
            assert is_tree(output.heads) and output.heads.count(0) == 1
        if learner.spec.task == "chunk":
            pairs = zip(["O", *output.labels], output.labels, strict=False)
            assert all(before[1:] == label[1:] for before, label in pairs if label[0] == "I")


@pytest.mark.parametrize("task", ["chunk", "parse"])
def test_weights_whose_sums_overflow_still_give_legal_outputs(task):
    learner = randomised(reference(task), spread=6e37)
    for decision, feedback in judge(learner, 0, 30):
        learn(learner, [(decision, feedback)])
        assert is_tree(decision.output.heads or []) and decision.output.labels[0][0] != "I"


def test_a_decision_of_a_model_with_other_labels_does_no_harm(fresh):
    learner = fresh()
    events = judge(learner, 0, 20)
    for decision, _ in events:
        decision.output.labels[0] = "B-rolled-back"
    learn(learner, events)
    assert all_finite(learner.state.export())


@pytest.mark.parametrize(
    ("task", "name", "settings"),
    [
        ("chunk", "bls", {"explorer": "epsilon"}),
        ("chunk", "bls", {"temperature": 0.4, "deviation": "uncertainty"}),
        ("tag", "bls", {"explorer": "thompson", "temperature": 0.6}),
        ("parse", "bls", {"temperature": 0.4, "deviation": "uncertainty"}),
        ("parse", "lols", {}),
        ("chunk", "pg", {"explorer": "boltzmann", "temperature": 3.0}),
        ("chunk", "el", {"epochs": 1}),
    ],
)
def test_logged_probabilities_match_the_observed_frequencies(task, name, settings):
    learner, draws = reference(task, name, **settings), 8_000
    given = min((example.input for example in stream(task)), key=lambda it: abs(len(it.tokens) - 4))
    seen, logged = Counter(), {}
    for decision in decide(learner, [given] * draws):
        output = decision.output
        if output.explored:
            key = output.step, *learner.task.answers(output), *(output.derivation or ())
            seen[key] += 1
            share = learner.spec.settings.epsilon or 1
            logged[key] = share * output.step_probability * math.exp(output.log_probability)
    assert len(seen) > len(given.tokens)
    for key, chance in logged.items():
        assert abs(seen[key] - draws * chance) < 4.5 * math.sqrt(draws * chance) + 2
