"""A real loop on the embedded log, with no threads and no Ray, so that a seed fixes its run."""

import time
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import msgspec
from msgspec.structs import replace

from streaming_bls.corpora.generated import generate
from streaming_bls.events.decision import Decision
from streaming_bls.events.example import Example, Taught
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.replies import Forgetting, GuardStatus, Retraining
from streaming_bls.learners.base import Learner
from streaming_bls.learners.reference import train_reference
from streaming_bls.loop.control import Control
from streaming_bls.loop.ingestor.ingestor import Ingestor
from streaming_bls.loop.log import open_log
from streaming_bls.loop.log.decisions import encode_decisions
from streaming_bls.loop.log.journal import journal_end
from streaming_bls.loop.log.names import Whose, digest
from streaming_bls.loop.parameter_server.parameter_server import ParameterServer
from streaming_bls.loop.prediction_server.predictor import Predictor
from streaming_bls.loop.prediction_server.replica import Replica
from streaming_bls.loop.protocol import RetrainOrder
from streaming_bls.loop.startup import prepare_loop
from streaming_bls.loop.state.checks import Checks
from streaming_bls.offline.jobs import run_job
from streaming_bls.settings.learning import LearningSettings, TaskName
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.simulation import UserKind, UserSettings
from streaming_bls.settings.training import TrainingSettings
from streaming_bls.simulation.user import SimulatedUser
from streaming_bls.spec import Spec

_JOB_POLL_S = 0.05

User = Callable[[Decision, Example], Feedback | None]


class SteppedLoop:
    def __init__(self, model: Learner, settings: LogSettings, state: Path, seed: int = 0) -> None:
        settings = replace(settings, snapshot_interval=1e9)  # The caller says when, not the clock.
        prepare_loop(settings, state, model)
        self.settings, self.state = settings, state
        self.log, self.control = open_log(settings, state), Control(settings, state)
        self.predictor = Predictor(Replica(), settings.share, seed)
        self._start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for part in (self.ingestor, self.parameter_server, self.log):
            part.close()

    @property
    def learner(self) -> Learner:
        learner = self.parameter_server.applier.learner
        assert isinstance(learner, Learner)
        return learner

    @property
    def guard(self) -> GuardStatus:
        return self.parameter_server.applier.loop_state.guard.status(self.settings)

    @property
    def checks(self) -> Checks:
        return self.parameter_server.applier.loop_state.checks

    @property
    def paused(self) -> bool:
        return self.parameter_server.applier.loop_state.gate.paused_ms is not None

    def play(
        self, examples: Sequence[Example], user: User, subject: str | None = None
    ) -> list[Decision]:
        """Serve one batch, and learn from what the user says of it."""
        request_for = self.learner.task.request_for
        requests = [replace(request_for(each.input), subject=subject) for each in examples]
        decisions = [each for each in self.predictor.decide(requests) if isinstance(each, Decision)]
        events = [user(*shown) for shown in zip(decisions, examples, strict=True)]
        self.log.append("decisions", encode_decisions(decisions))
        if sent := [each for each in events if each]:
            self.log.append("feedback", [msgspec.json.encode(sent)])
        self.settle()
        return decisions

    def settle(self) -> None:
        """Step until the predictor has all that follows from the log, the guard's orders too."""
        while True:
            self.ingestor.step(heartbeat=True)
            end = journal_end(self.log)
            self.parameter_server.step()
            while self.parameter_server.applier.loop_state.cursor.offset < end:
                self.parameter_server.step()
            self.parameter_server.snapshot_writer.wait()
            self.parameter_server.step()
            if journal_end(self.log) == end:
                break
        if update := self.parameter_server.update_for(self.predictor.replica.held, 0):
            self.predictor.replica.apply(update)

    def forget(self, name: str, whose: Whose = "subject") -> Forgetting:
        self.control.forget(key := digest(whose, name))
        while True:
            self.settle()
            found = (self.parameter_server.forgetting([key]) or {})[key]
            if found.done or found.error:
                return found
            time.sleep(_JOB_POLL_S)

    def retrain(self, taught: Sequence[Taught] = (), out: bool = False, **flags: Any) -> Retraining:
        rebuilds = self.parameter_server.rebuilds
        order = RetrainOrder(uuid.uuid4().hex, TrainingSettings(**flags), [*taught], out)
        rebuilds.retrain(order)
        while (found := rebuilds.follow(order.id)).state == "running":
            time.sleep(_JOB_POLL_S)
            self.settle()
        self.settle()
        return found

    def restart(self) -> None:
        """As after a kill: nothing is saved first."""
        self.ingestor.close()
        self.parameter_server.close()
        self._start()

    def _start(self) -> None:
        self.ingestor = Ingestor(self.settings, self.state)
        rebuilder = partial(run_job, self.settings, self.state)
        self.parameter_server = ParameterServer(self.settings, self.state, rebuilder=rebuilder)
        self.ingestor.recover()
        self.parameter_server.recover()
        self.settle()


def generated_reference(task: TaskName, settings: LearningSettings) -> Learner:
    """Trained on generated news, and on enough chat to be fit to serve a stream of it."""
    labels = {label for example in generate("chat", task, 300) for label in example.labels or ()}
    examples = generate("news", task, 200) + generate("chat", task, 40, seed=999)
    return train_reference(Spec(task=task, settings=settings), examples, labels)


def honest_user(
    task: TaskName,
    kind: UserKind = "marks",
    habits: UserSettings = UserSettings(),  # noqa: B008
    seed: int = 0,
) -> User:
    user = SimulatedUser(task, [kind], habits, seed)
    return lambda shown, example: user.judge(shown.id, example, shown.output, shown.second)


def inverted_user(decision: Decision, example: Example) -> Feedback:
    """A client with a bug, which crosses out the labels that are right."""
    pairs = enumerate(zip(decision.output.labels or (), example.labels or (), strict=True))
    return Feedback(decision.id, wrong=[at for at, (shown, gold) in pairs if shown == gold])
