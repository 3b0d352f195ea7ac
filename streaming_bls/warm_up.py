"""Compiling or loading a learner's kernels before a request has to wait for them."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import asdict, replace
from numba.core import event

from streaming_bls.errors import EventError
from streaming_bls.events.decision import Decision
from streaming_bls.events.explanation import ExplainRequest
from streaming_bls.events.feedback import Feedback
from streaming_bls.explaining import explain
from streaming_bls.features.tenants import tenant_keys
from streaming_bls.features.words import describe_words
from streaming_bls.learners import build_learner
from streaming_bls.learners.search.learner import SearchLearner
from streaming_bls.overrides.corrections import recall
from streaming_bls.protocols import Predicting
from streaming_bls.tasks.tokens import TokenTask
from streaming_bls.weights.random import new_random
from streaming_bls.weights.state import constant_tensors

_FEW_BITS = 8
_FEEDBACK = (
    Feedback("warm", loss=0.5),
    Feedback("warm", wrong=[0]),
    Feedback("warm", wrong=[]),
    Feedback("warm", preferred="b"),
)


def warm_predicting(learner: Predicting) -> Decision:
    """Predict once with exploration and once without, and explain."""
    request = learner.task.sample_request()
    learner.tokeniser.split("One small step. And another.")
    decision = learner.read(request, "warm", 0)
    learner.decide([decision], None)
    learner.decide([decision], new_random(0))
    learner.task.respond([decision], logged=False)
    with suppress(EventError):
        learner.decide([learner.read(replace(request, threshold=0.5), "warm", 0)], None)
    if isinstance(learner, SearchLearner):  # For when it comes to remember a correction.
        inputs = [decision.input]
        recall(learner.held_corrections, describe_words(inputs), tenant_keys(inputs))
    if isinstance(learner.task, TokenTask):
        explain(learner, ExplainRequest(**asdict(request), position=0), 0)
    return decision


def warm_learning(learner: Predicting) -> None:
    """Predict and learn once, with a blank learner of the same kind."""
    spec, constants = learner.spec, learner.state.constants
    # A grammar's features were hashed into the table when it was read.
    if spec.settings.bits is not None and learner.task.structure != "forest":
        spec = replace(spec, settings=replace(spec.settings, bits=_FEW_BITS))
    blank = build_learner(spec, constant_tensors(constants))
    decision = warm_predicting(blank)
    for feedback in _FEEDBACK:
        with suppress(EventError):
            blank.check_feedback(decision, feedback)
            blank.learn([blank.task.judge(decision, feedback)])


@contextmanager
def compilation_progress(report: Callable[[str], object]) -> Iterator[None]:
    """Report each kernel that has to be compiled. Those found in the cache pass in silence."""
    with event.install_listener("numba:compile", _CompilationListener(report)):
        yield


class _CompilationListener(event.Listener):
    def __init__(self, report: Callable[[str], object]) -> None:
        self._report = report
        self._depth = self._kernels = 0
        self._began = 0.0

    def on_start(self, started: event.Event) -> None:
        if self._depth == 0:
            if self._kernels == 0:
                self._report("Compiling kernels; later starts will find them in the cache")
            self._kernels, self._began = self._kernels + 1, time.monotonic()
        self._depth += 1

    def on_end(self, ended: event.Event) -> None:
        self._depth -= 1
        if self._depth == 0:
            name = ended.data["dispatcher"].py_func.__name__.strip("_")
            self._report(f"  {self._kernels}. {name} ({time.monotonic() - self._began:.1f} s)")
