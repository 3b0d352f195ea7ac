"""One simulator: an application that asks a loop for predictions, and that application's user."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count

import msgspec
from msgspec.structs import replace

from streaming_bls.client import Client
from streaming_bls.errors import EventError
from streaming_bls.events.decision import Output
from streaming_bls.events.example import Example
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.prediction import Prediction, Request, Shown
from streaming_bls.settings.learning import TaskName
from streaming_bls.settings.simulation import SimulationSettings, UserKind
from streaming_bls.simulation.crowd import Crowd
from streaming_bls.simulation.sentence_scores import SentenceScores
from streaming_bls.simulation.user import Seen, SimulatedUser
from streaming_bls.tasks import task_named

Producer = Callable[[list[Feedback]], None]

# Replicas share a port and each connection stays with one, so a simulator reconnects now and then.
_BATCHES_PER_CONNECTION = 16


@dataclass(frozen=True)
class Script:
    """All that a simulator needs to know."""

    url: str
    api_key: str | None = field(repr=False)
    task: TaskName
    stream: Sequence[Example]
    others: Sequence[Shown]  # In shadow mode, another system's output for each example.
    kinds: Sequence[UserKind]
    settings: SimulationSettings
    seed: int
    keeps_responses: bool
    answers_at_once: bool


@dataclass
class PlayedBatch:
    """What came of one batch of sentences."""

    start: int
    shown: SentenceScores
    own: SentenceScores | None
    responses: bytes
    events: int
    unlogged: int
    unsent: list[Feedback]
    seconds_since_sending: float


class Simulator:
    """`produce` takes feedback straight to the event log. Without it, feedback goes over HTTP."""

    def __init__(self, script: Script, number: int, produce: Producer | None = None) -> None:
        self._script, self._task = script, task_named(script.task)
        self._client = Client(script.url, script.api_key, retries=8)
        seed = script.seed + (number << 64)
        user = SimulatedUser(script.task, script.kinds, script.settings, seed)
        self._crowd = Crowd(user, script.stream, script.settings, seed)
        self._produce = produce or self._post
        self._batches = count(1)

    def play(self, start: int, indices: list[int]) -> PlayedBatch:
        """Show and judge the examples at `indices`, whose place in the run begins at `start`."""
        script = self._script
        examples = [script.stream[index] for index in indices]
        others = [script.others[index] for index in indices] if script.others else []
        requests = [self._task.request_for(example.input) for example in examples]
        for request, other in zip(requests, others, strict=False):
            request.shown = other
        predictions = self._predict(requests)
        answers = [*map(self._task.labelled, predictions)]
        seen: Sequence[Seen] = [Output(each.labels, each.heads) for each in others] or answers
        events = self._judge(examples, seen, predictions)
        sending = time.monotonic()
        if script.answers_at_once:
            self.send(events)
        return PlayedBatch(
            start,
            shown=self._score(start, examples, seen),
            own=self._score(start, examples, answers) if others else None,
            responses=_lines(predictions) if script.keeps_responses else b"",
            events=len(events),
            unlogged=sum(not prediction.logged for prediction in predictions),
            unsent=[] if script.answers_at_once else events,
            seconds_since_sending=time.monotonic() - sending,
        )

    def send(self, events: list[Feedback]) -> None:
        if events:
            self._produce(events)

    def score_served_policy(self, indices: Sequence[int]) -> SentenceScores:
        """Score the policy as it is, with nothing explored and nothing logged."""
        examples = [self._script.stream[index] for index in indices]
        requests = [replace(self._task.request_for(each.input), learn=False) for each in examples]
        answers = [*map(self._task.labelled, self._predict(requests))]
        return self._score(indices[0], examples, answers)

    def cpu_seconds(self) -> float:
        return time.process_time()

    def _predict(self, requests: list[Request]) -> list[Prediction]:
        if next(self._batches) % _BATCHES_PER_CONNECTION == 0:
            self._client.close()
        predictions = []
        for answer in self._client.predict(requests):
            if isinstance(answer, EventError):
                raise EventError(answer.code, f"the loop refuses a streamed sentence: {answer}")
            predictions.append(answer)
        return predictions

    def _judge(
        self, examples: list[Example], seen: Sequence[Seen], predictions: list[Prediction]
    ) -> list[Feedback]:
        events = (
            self._crowd.judge(
                each.id, example, shown, each.pair[1] if each.pair else None, each.confidence
            )
            for example, shown, each in zip(examples, seen, predictions, strict=True)
            if each.logged
        )
        return [event for each in events for event in each]

    def _post(self, events: list[Feedback]) -> None:
        for reply in self._client.feedback(events):
            if isinstance(reply, EventError):
                raise reply

    def _score(
        self, start: int, examples: list[Example], outputs: Sequence[Seen]
    ) -> SentenceScores:
        sentence_scores = SentenceScores(self._script.task)
        sentence_scores.add(range(start, start + len(examples)), examples, outputs)
        return sentence_scores


def _lines(predictions: list[Prediction]) -> bytes:
    return msgspec.json.Encoder().encode_lines(predictions)
