"""An ingestor and a parameter server on a real log, with the test as the application."""

import functools
import json
import time
import uuid
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from streaming_bls.corpora.generated import generate
from streaming_bls.events.prediction import Request
from streaming_bls.learners import build_learner
from streaming_bls.learners.reference import train_reference
from streaming_bls.loop.control import Control
from streaming_bls.loop.ingestor.ingestor import Ingestor
from streaming_bls.loop.log import open_log, sqlite
from streaming_bls.loop.log.decisions import encode_decisions
from streaming_bls.loop.log.event_log import LogUnavailableError
from streaming_bls.loop.log.journal import journal_end, read_journal
from streaming_bls.loop.log.records import Batch
from streaming_bls.loop.parameter_server.parameter_server import ParameterServer
from streaming_bls.loop.startup import prepare_loop
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.log import LogSettings
from streaming_bls.spec import Spec
from streaming_bls.storage.model_file import encode_model

STREAM = generate("chat", "tag", 300)


@functools.cache
def _reference():
    spec = Spec(task="tag", settings=LearningSettings(bits=12, epochs=1))
    labels = {label for example in STREAM for label in example.labels}
    return train_reference(spec, generate("news", "tag", 50), labels)


def reference():
    return build_learner(_reference().spec, _reference().state.export())


def weights(learner):
    return encode_model(learner.spec, learner.state.export())


class Plane:
    def __init__(self, settings, state, first_model=None):
        self.settings, self.state = settings, state
        self.model = reference()
        prepare_loop(settings, state, first_model or self.model)
        self.log, self.control = open_log(settings, state), Control(settings, state)
        self.ingestor = self.parameter_server = None
        self._served = 0
        self.restart_ingestor()
        self.restart_parameter_server()

    def restart_ingestor(self):
        """As after a kill: the old one gets no chance to save anything."""
        if self.ingestor is not None:
            self.ingestor.close()
        self.ingestor = Ingestor(self.settings, self.state)
        self.ingestor.recover()

    def restart_parameter_server(self):
        if self.parameter_server is not None:
            self.parameter_server.close()
        self.parameter_server = ParameterServer(self.settings, self.state)
        self.parameter_server.recover()

    def decide(self, decision_id=None, example=None):
        """A decision that is not yet logged, and the marks that it deserves."""
        example = example or STREAM[self._served % len(STREAM)]
        self._served += 1
        request = Request(tokens=example.input.tokens)
        decision = self.model.read(request, decision_id or uuid.uuid4().hex, 0)
        self.model.decide([decision], None)
        pairs = enumerate(zip(decision.output.labels, example.labels, strict=True))
        return decision, {"id": decision.id, "wrong": [at for at, (a, b) in pairs if a != b]}

    def log_decisions(self, *decisions):
        self.log.append("decisions", encode_decisions(decisions))

    def predict(self, decision_id=None, example=None):
        decision, marks = self.decide(decision_id, example)
        self.log_decisions(decision)
        return marks

    def send(self, *events):
        values = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in events]
        self.log.append("feedback", values)

    def teach(self, count):
        decisions, marks = zip(*(self.decide() for _ in range(count)), strict=True)
        self.log_decisions(*decisions)
        self.send(marks)
        self.step()

    def step(self):
        """Twice, since log time reaches a round through the heartbeat of the one before."""
        self.ingestor.step(heartbeat=True)
        self.ingestor.step(heartbeat=True)
        end = journal_end(self.log)
        while self.parameter_server.applier.loop_state.cursor.offset < end:
            self.parameter_server.step(1)

    def expect(self, **counts):
        """Step until the counts are these, and all others zero."""
        wanted = {"received": sum(counts.values()), **counts}
        deadline = time.monotonic() + 30
        while True:
            with suppress(LogUnavailableError):  # As `run` retries.
                self.step()
            found = self.parameter_server.status().counts
            nonzero = {name: n for name in found.__struct_fields__ if (n := getattr(found, name))}
            if nonzero == {name: n for name, n in wanted.items() if n}:
                return
            assert time.monotonic() < deadline, f"{nonzero} is not {wanted}"

    def joined(self):
        bodies = [entry.body for entry in read_journal(self.log)]
        return [each for body in bodies if isinstance(body, Batch) for each in body.joined]

    def rejected(self):
        with closing(self.log.reader("rejected")) as reader:
            pages = reader.read_to(*self.log.ends("rejected"))
            return [json.loads(record.value) for page in pages for record in page]

    @property
    def weights(self):
        return weights(self.parameter_server.applier.learner)

    def close(self):
        for part in (self.ingestor, self.parameter_server, self.log):
            part.close()


@pytest.fixture
def start(tmp_path):
    """Starts a plane, on SQLite unless it is given other settings."""
    planes = []

    def start(settings=None, **changes):
        state = tmp_path / f"state-{len(planes)}"
        planes.append(Plane(replace(settings or LogSettings(), **changes), state))
        return planes[-1]

    yield start
    for plane in planes:
        plane.close()


@pytest.fixture
def clock(monkeypatch):
    """The embedded log's clock. It begins a month ago and moves only when `now_s` is changed."""
    clock = SimpleNamespace(now_s=int(time.time()) - 30 * 86_400)
    stand_in = SimpleNamespace(time=lambda: clock.now_s, monotonic=time.monotonic, sleep=time.sleep)
    monkeypatch.setattr(sqlite, "time", stand_in)
    return clock
