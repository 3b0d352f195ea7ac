"""Each kind of model goes round the loop: a request, its feedback, and a new policy."""

import pytest

from streaming_bls.learners.reference import train_reference
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.spec import Spec
from streaming_bls.translation.resources import read_resources
from streaming_bls.warm_up import warm_learning
from tests.support.serving import LocalLoop, small_reference, wait_until_served
from tests.support.translation import write_tiny_system

CANDIDATES = [{"id": name, "features": {name: 1.0}} for name in "xyz"]
TAGGED = {"tokens": ["He", "runs"], "columns": [["PRON", "VERB"]]}


def ranker(folder):
    return train_reference(Spec(task="rerank", settings=LearningSettings(learner="pr")), [])


def translator(folder):
    system = write_tiny_system(folder, stream_sentences=1)
    resources = read_resources(system.grammar, system.language_model)
    return train_reference(Spec(task="translate"), [], resources=resources)


@pytest.mark.parametrize(
    ("make", "asked", "field", "said"),
    [
        (lambda _: small_reference("parse"), TAGGED, "heads", {"corrections": {0: 2}}),
        (lambda _: small_reference(learner="bls"), {"text": "He runs"}, "labels", {"wrong": [0]}),
        (
            lambda _: small_reference("classify"),
            {"text": "He runs"},
            "classes",
            {"label": "faults"},
        ),
        (ranker, {"candidates": CANDIDATES}, "pair", {"preferred": "b"}),
        (translator, {"text": "un mot"}, "translation", {"loss": 0.5}),
    ],
    ids=["parse", "bls", "classify", "pairs", "translate"],
)
def test_feedback_on_an_answer_is_learned(tmp_path, make, asked, field, said):
    learner = make(tmp_path)
    warm_learning(learner)
    with LocalLoop(learner, tmp_path / "state") as loop:
        seen = loop.client.predict(asked)
        assert getattr(seen, field)
        loop.client.feedback(seen, **said)
        assert wait_until_served(loop.client, 1)["feedback"]["learned"] == 1
        assert loop.parameter_server.status().statistics.skipped == 0
        assert loop.client.predict(asked).policy_version > seen.policy_version
