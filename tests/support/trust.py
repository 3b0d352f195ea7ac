"""Stepped loops on the generated corpus, for the guard and the offline commands."""

from functools import cache

import pytest

from simulators.support.stepped_loop import SteppedLoop, generated_reference
from streaming_bls.corpora.generated import generate
from streaming_bls.learners import build_learner
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.log import LogSettings


@cache
def _reference(task, learner):
    return generated_reference(task, LearningSettings(learner=learner, bits=12, epochs=2))


def reference(task="tag", learner="marginal"):
    trained = _reference(task, learner)
    return build_learner(trained.spec, trained.state.export())


@cache
def chat(task="tag"):
    return generate("chat", task, 2000)


@pytest.fixture
def stepped(tmp_path):
    loops = []

    def start(model=None, **settings):
        state = tmp_path / f"state-{len(loops)}"
        loops.append(SteppedLoop(model or reference(), LogSettings(**settings), state))
        return loops[-1]

    yield start
    for loop in loops:
        loop.__exit__()
