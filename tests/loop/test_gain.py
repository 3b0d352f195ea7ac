"""The gain over the first model, against the gold labels that the loop never saw."""

import pytest

from simulators.support.stepped_loop import honest_user
from streaming_bls.corpora.generated import generate
from streaming_bls.events.decision import Decision
from streaming_bls.judging import Judge
from streaming_bls.learners.reference import train_reference
from streaming_bls.loop.state.gain import Gain
from streaming_bls.loop.state.signs import Answered
from streaming_bls.scores import Tally
from tests.support.trust import chat, reference


def gain_and_truth(task, kind, answers=300):
    model, examples = reference(task), chat(task)[:answers]
    served = model.exploit([each.input for each in examples])
    firsts = train_reference(model.spec, generate("news", task, 30)).exploit(
        [each.input for each in examples]
    )
    user, gain = honest_user(task, kind), Gain()
    decisions = [Decision("x", 0, it.input, out) for it, out in zip(examples, served, strict=True)]
    events = [(it, user(it, example)) for it, example in zip(decisions, examples, strict=True)]
    judgements = Judge().judge(model.task, events)
    gain.observe(model.task, [*map(Answered, judgements, served, served, firsts)])
    truths = []
    for outputs in (served, firsts):
        tally = Tally(metric := model.task.metric)
        for example, output in zip(examples, outputs, strict=True):
            tally.add(example, output)
        truths.append({metric.name: tally.score} | metric.extras(tally.counts))
    return gain.status, *truths


@pytest.mark.parametrize(
    ("task", "kind"), [("tag", "corrections"), ("chunk", "corrections"), ("chunk", "spans")]
)
def test_complete_feedback_gives_the_task_s_own_scores(task, kind):
    status, served, first = gain_and_truth(task, kind)
    assert status.scores.keys() == served.keys() and served != first
    for name, score in status.scores.items():
        assert (score.served, score.first) == pytest.approx((served[name], first[name]), abs=0.01)
        assert score.low < served[name] - first[name] < score.high


@pytest.mark.parametrize(("task", "kind"), [("tag", "marks"), ("chunk", "removals")])
def test_the_interval_covers_what_partial_feedback_leaves_open(task, kind):
    status, served, first = gain_and_truth(task, kind)
    ((name, score),) = status.scores.items()
    assert score.low < served[name] - first[name] < score.high
    assert (name == "precision") == ("cannot show recall" in (status.note or ""))


def test_there_is_none_before_300_answers():
    assert gain_and_truth("tag", "corrections", 299)[0] is None
