"""`el`, `pr` and `ce` through the learner interface."""

import numpy as np
import pytest

from simulators.support.learning import learn
from streaming_bls.corpora.generated import generate
from streaming_bls.errors import EventError, SettingsError
from streaming_bls.events.decision import Decision, Output
from streaming_bls.events.feedback import Feedback
from streaming_bls.learners import build_learner, with_settings
from streaming_bls.learners.reference import train_reference
from streaming_bls.scores import Tally
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.spec import Spec
from streaming_bls.tasks import metric_for
from streaming_bls.weights.random import new_random
from streaming_bls.weights.state import all_finite
from tests.support.loglinear import CANDIDATES, SENTENCE, new_learner

every_learner = pytest.mark.parametrize("name", ["el", "pr", "ce"])


def decided(learner, given, random):
    decision = Decision("d", 0, given, Output())
    learner.decide([decision], random)
    return decision


def judged(decision, first, second):
    if decision.second is None:
        return decision, Feedback("d", loss=first)
    return decision, Feedback("d", losses={"a": first, "b": second})


def score(learner, examples):
    tally = Tally(metric_for(learner.spec.task))
    for example, output in zip(examples, learner.exploit([e.input for e in examples]), strict=True):
        tally.add(example, output)
    return tally.score


def reference(task, examples, labels=(), **settings):
    spec = Spec(task=task, settings=LearningSettings(bits=14, **settings))
    return train_reference(spec, examples, labels)


@pytest.mark.parametrize("task", ["tag", "chunk"])
@pytest.mark.parametrize("order", [1, 2])
def test_supervision_learns_the_task(task, order):
    learner = reference(task, generate("news", task, 300), learner="el", order=order, epochs=3)
    assert score(learner, generate("news", task, 100, seed=1)) > 85


@every_learner
def test_losses_alone_adapt_a_chunker(name):
    stream, test = generate("chat", "chunk", 4000), generate("chat", "chunk", 200, seed=1)
    labels = {label for example in stream for label in example.labels}
    learner = reference("chunk", generate("news", "chunk", 10), labels, learner=name)
    before, random, tally = score(learner, test), new_random(0), Tally(metric_for("chunk"))
    for example in stream:
        decision = decided(learner, example.input, random)
        outputs = decision.output, decision.second or decision.output
        learn(learner, [judged(decision, *(tally.add(example, output) for output in outputs))])
    assert score(learner, test) > before + 5


@every_learner
@pytest.mark.parametrize(("task", "given"), [("chunk", SENTENCE), ("rerank", CANDIDATES)])
def test_batching_and_resuming_change_nothing(name, task, given):
    whole, stopped = (new_learner(task, name, momentum=0.7, l2=0.3, decay="sqrt") for _ in "ab")
    random, losses = new_random(0), np.random.default_rng(0).random((60, 2))
    events = [judged(decided(whole, given, random), *pair) for pair in losses]
    learn(whole, events)
    for start in range(0, 60, 7):
        learn(stopped, events[start : start + 7])
        stopped = build_learner(stopped.spec, stopped.state.export())
    np.testing.assert_equal(stopped.state.export(), whole.state.export())
    assert whole.weights.any()


@every_learner
@pytest.mark.parametrize(("task", "given"), [("chunk", SENTENCE), ("rerank", CANDIDATES)])
@pytest.mark.parametrize("settings", [{}, {"plain": True}, {"momentum": 0.999, "l2": 1e12}])
def test_weights_stay_finite_at_the_largest_settings(name, task, given, settings):
    learner = new_learner(task, name, learning_rate=1e12, max_importance=1e6, **settings)
    random, losses = new_random(0), np.random.default_rng(0).integers(0, 2, (200, 2))
    for index, pair in enumerate(losses):
        decision = decided(learner, given, random)
        assert np.isfinite(
            [decision.output.log_probability, *(decision.output.confidence or ())]
        ).all()
        decision.output.log_probability -= 1e4 * (index % 2)
        assert np.isfinite(learn(learner, [judged(decision, *pair)]).squared_norm)
    assert all_finite(learner.state.export())


def test_complete_marks_are_a_loss_and_partial_ones_are_refused():
    by_marks, by_loss = new_learner("tag"), new_learner("tag")
    decision = decided(by_marks, SENTENCE, new_random(0))
    by_marks.check_feedback(decision, Feedback("d", wrong=[1]))
    learn(by_marks, [(decision, Feedback("d", wrong=[1]))])
    learn(by_loss, [(decision, Feedback("d", loss=1 / 3))])
    assert by_loss.weights.any()
    np.testing.assert_allclose(by_marks.weights, by_loss.weights, rtol=1e-6)
    with pytest.raises(EventError, match="needs the loss of the whole output"):
        by_marks.check_feedback(decision, Feedback("d", wrong=[1], complete=False))


def test_a_preference_counts_as_losses_of_0_and_1():
    by_preference, by_losses = new_learner("chunk", "pr"), new_learner("chunk", "pr")
    decision = decided(by_losses, SENTENCE, new_random(0))
    learn(by_preference, [(decision, Feedback("d", preferred="b"))])
    learn(by_losses, [judged(decision, 1.0, 0.0)])
    np.testing.assert_array_equal(by_preference.weights, by_losses.weights)
    assert by_preference.exploit([SENTENCE])[0].labels == decision.second.labels


def test_pr_refuses_a_single_loss_but_from_the_control_group():
    learner, loss = new_learner("tag", "pr"), Feedback("d", loss=0.5)
    with pytest.raises(EventError, match="send `preferred` or `losses`"):
        learner.check_feedback(decided(learner, SENTENCE, new_random(0)), loss)
    single = decided(learner, SENTENCE, None)
    with pytest.raises(EventError, match="showed one output"):
        learner.check_feedback(single, loss)
    single.control = True
    learner.check_feedback(single, loss)
    assert learn(learner, [(single, loss)]).updates == 0


def test_a_model_goes_on_with_another_objective():
    trained = reference("chunk", generate("news", "chunk", 20), learner="el", order=2)
    changed = with_settings(trained, LearningSettings(learner="pr", momentum=0.5))
    np.testing.assert_array_equal(changed.weights, trained.weights)


def test_a_setting_of_another_objective_is_refused():
    with pytest.raises(SettingsError, match="has no setting clip"):
        new_learner("tag", "el", clip=0.1)
