"""The application: it streams a corpus, and keeps its own record of what was acknowledged."""

import random
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from itertools import cycle, islice

import msgspec
from kafka import KafkaProducer
from kafka.errors import KafkaError

from streaming_bls.client import Client, UnavailableError
from streaming_bls.errors import EventError
from streaming_bls.events.example import Example
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.prediction import Request
from streaming_bls.loop.log.kafka_internals import start_client
from streaming_bls.scores import Tally
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.simulation import UserSettings
from streaming_bls.simulation.user import SimulatedUser
from streaming_bls.spec import Spec
from streaming_bls.tasks import metric_for

_PERIOD_S = 0.2
_REPEATED = 0.1  # The share of events sent again, at any time up to the end.
_TIMEOUT_S = 10


class Traffic:
    """One thread predicts at a steady rate, with one retry; another sends until acknowledged."""

    def __init__(
        self,
        url: str,
        log: LogSettings,
        spec: Spec,
        stream: Sequence[Example],
        rate: float,
        seed: int,
        sending: threading.Lock,
    ) -> None:
        self.shown: list[Example] = []
        self.tally = Tally(metric_for(spec.task))
        self.sent: dict[str, Feedback] = {}
        self.promised: set[str] = set()  # Logged, and its feedback acknowledged.
        self.unanswered = 0  # Calls to predict that failed twice.
        self._logged: set[str] = set()
        self._unsent: deque[list[Feedback]] = deque()
        self._url, self._log, self._may_send = url, log, sending
        self._stream, self._batch = cycle(stream), max(1, round(rate * _PERIOD_S))
        self._user = SimulatedUser(spec.task, ["marks"], UserSettings(), seed)
        self._random = random.Random(seed)
        self._stop = threading.Event()
        self._predicting = threading.Thread(target=self._predict, daemon=True)
        self._sending = threading.Thread(target=self._send, daemon=True)

    def start(self) -> None:
        self._predicting.start()
        self._sending.start()

    def finish(self) -> bool:
        """Stop predicting. True once all feedback has been acknowledged."""
        self._stop.set()
        return not self._sending.is_alive() and not self._unsent

    def _predict(self) -> None:
        client = Client(self._url, timeout=_TIMEOUT_S, retries=1)
        examples: list[Example] = []
        next_s = time.monotonic()
        while not self._stop.wait(max(0.0, next_s - time.monotonic())):
            next_s = time.monotonic() + _PERIOD_S
            examples = examples or list(islice(self._stream, self._batch))
            inputs = [example.input for example in examples]
            try:
                answers = client.predict(
                    [Request(tokens=each.tokens, columns=each.columns or None) for each in inputs]
                )
            except UnavailableError:
                self.unanswered += 1
                continue
            events = []
            for example, answer in zip(examples, answers, strict=True):
                assert not isinstance(answer, EventError), answer
                self.tally.add(example, answer)
                event = self._user.judge(answer.id, example, answer)
                assert event is not None
                events.append(event)
                self.sent[answer.id] = event
                if answer.logged:
                    self._logged.add(answer.id)
            self.shown += examples
            self._unsent.append(events)
            examples = []

    def _send(self) -> None:
        """On Kafka, half goes straight to the topic, spread over its partitions."""
        client = Client(self._url, timeout=_TIMEOUT_S, retries=0)
        producer = self._log.kafka and start_client(  # One that makes no topic by itself.
            KafkaProducer,
            bootstrap_servers=self._log.kafka,
            enable_idempotence=False,
            reconnect_backoff_max_ms=500,
            max_block_ms=1000 * _TIMEOUT_S,
            request_timeout_ms=500 * _TIMEOUT_S,
            delivery_timeout_ms=900 * _TIMEOUT_S,
        )
        earlier: list[Feedback] = []
        while self._unsent or self._predicting.is_alive():
            time.sleep(_PERIOD_S / 2)
            if not (batches := list(islice(self._unsent.copy(), 50))):
                continue
            fresh = [event for batch in batches for event in batch]
            repeats = sum(self._random.random() < _REPEATED for _ in fresh) if earlier else 0
            events = fresh + self._random.choices(earlier, k=repeats)
            with self._may_send, suppress(UnavailableError, KafkaError):
                if producer and self._random.random() < 0.5:
                    topic, encode = f"{self._log.name}.feedback", msgspec.json.encode
                    for sent in [producer.send(topic, encode(e), e.id.encode()) for e in events]:
                        sent.get(_TIMEOUT_S)
                else:
                    refusals = [e for e in client.feedback(events) if isinstance(e, EventError)]
                    assert not refusals, refusals
                self.promised |= {event.id for event in fresh if event.id in self._logged}
                earlier += fresh
                for _ in batches:
                    self._unsent.popleft()
        if producer:
            producer.close()
