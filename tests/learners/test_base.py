"""Starting from the output that a request brings."""

import pytest
from msgspec.structs import replace

from streaming_bls import Model
from streaming_bls.errors import EventError
from streaming_bls.events.decision import GivenOutput
from streaming_bls.learners.reference import train_reference
from streaming_bls.simulation.local import simulate
from streaming_bls.spec import Spec
from tests.support.search import reference, stream


@pytest.mark.parametrize("task", ["tag", "chunk", "parse"])
def test_the_first_answers_are_the_base_s_and_later_ones_are_better(task):
    base, examples = reference(task), stream(task)
    theirs = base.exploit([each.input for each in examples])
    given = [
        replace(each, input=replace(each.input, base=GivenOutput(output.labels, output.heads)))
        for each, output in zip(examples, theirs, strict=True)
    ]
    spec = Spec(task=task, columns=base.spec.columns, base="request")
    learner = train_reference(spec, [], base.spec.labels)
    ours = learner.exploit([each.input for each in given])
    assert [*map(learner.task.answers, ours)] == [*map(learner.task.answers, theirs)]
    report = simulate(learner, given)
    assert report.score > report.reference_score


def span(start, end, label="PER", **more):
    return {"start": start, "end": end, "label": label, **more}


def test_spans_come_back_as_they_were_given_and_a_base_is_optional():
    model = Model.train(task="chunk", labels=["PER", "LOC"], base="request")
    spans = [span(0, 7, confidence=0.0), span(11, 15, "LOC")]
    shown = model.predict("Ann Lee in Rome", base={"spans": spans})
    assert [(it.start, it.end, it.label) for it in shown.spans] == [(0, 7, "PER"), (11, 15, "LOC")]
    assert model.predict("Ann Lee in Rome").spans == []


@pytest.mark.parametrize(
    ("base", "reason"),
    [
        ({"labels": ["O"]}, "it has 1 for 4"),
        ({"spans": [span(40, 50)]}, "past the end"),
        ({"heads": [0, 1, 1, 1]}, "needs `labels`"),
    ],
)
def test_a_base_that_does_not_fit_is_refused(base, reason):
    model = Model.train(task="chunk", labels=["PER"], base="request")
    with pytest.raises(EventError, match=reason):
        model.predict("Ann Lee in Rome", base=base)


def test_a_model_without_a_base_refuses_one():
    with pytest.raises(EventError, match="--base request"):
        Model.train(task="tag", labels=["A"]).predict(["a"], base={"labels": ["A"]})


def test_a_label_that_the_model_lacks_is_left_out_and_the_rest_is_answered():
    model = Model.train(task="tag", labels=["A", "B"], base="request")
    answer = model.predict(["x", "y"], base={"labels": ["C", "B"]})
    assert answer.labels[1] == "B"
    assert [(it.reason, it.label, it.token_start) for it in answer.left_out] == [
        ("unknown_label", "C", 0)
    ]
