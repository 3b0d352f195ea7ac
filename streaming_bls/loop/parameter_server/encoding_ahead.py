"""Encoder workers, and handing them judged sentences before the parameter server needs them.

A vector depends on its sentence alone, so who encodes it changes nothing. Whatever a worker fails
to deliver, the parameter server encodes itself.
"""

import logging
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from streaming_bls.encoders.encoder import Encoded, Encoder, Sentence, in_parts
from streaming_bls.learners.base import Learner
from streaming_bls.loop.log.decisions import decode_decision
from streaming_bls.loop.log.journal import Entry
from streaming_bls.loop.log.records import Batch
from streaming_bls.loop.protocol import EncoderWorkerStatus, Health
from streaming_bls.settings.log import LogSettings
from streaming_bls.spec import EncoderSpec
from streaming_bls.storage.model_file import read_encoder
from streaming_bls.storage.snapshots import SnapshotStore

_CALL_WORDS = 256  # Small enough to share out one batch, and large enough to be worth a call.
_CALLS_A_WORKER = 2
_WAIT_S = 30.0
logger = logging.getLogger(__name__)


class Workers(Protocol):
    count: int

    def submit(self, spec: EncoderSpec, sentences: list[Sentence]) -> Future[list[Encoded]]: ...


class EncoderWorker:
    """Holds nothing but the encoder that it was last asked for, which it reads from the store."""

    def __init__(self, settings: LogSettings, state: Path) -> None:
        self._store = SnapshotStore(settings, state)
        self._encoder: Encoder | None = None
        self._sentences = 0

    def encode(self, spec: EncoderSpec, sentences: list[Sentence]) -> list[Encoded]:
        self._encoder = encoder = read_encoder(spec, self._store.read)
        self._sentences += len(sentences)
        return [encoder.run(sentence) for sentence in sentences]

    def run(self, stop: threading.Event) -> None:
        stop.wait()

    def status(self) -> EncoderWorkerStatus:
        return EncoderWorkerStatus(self._sentences)

    def health(self) -> Health:
        return Health()


class EncodingAhead:
    """The sentences of some journal entries, encoded in order, a bounded number at a time."""

    def __init__(self, workers: Workers, learner: Learner, entries: Iterable[Entry]) -> None:
        assert learner.encoder is not None
        self._workers, self._encoder = workers, learner.encoder
        sentences = [*dict.fromkeys(filter(self._encoder.lacks, _sentences(learner, entries)))]
        self._awaited, self._thread = set(sentences), threading.get_ident()
        self._unsent = deque(sentences[part] for part in in_parts(sentences, _CALL_WORDS))
        self._sent: deque[tuple[list[Sentence], Future[list[Encoded]]]] = deque()

    def fetch(self, sentence: Sentence) -> None:
        """Wait until the encoder's cache has this sentence, if it is one of those to come."""
        while sentence in self._awaited and threading.get_ident() == self._thread:
            try:
                while self._unsent and len(self._sent) <= _CALLS_A_WORKER * self._workers.count:
                    part = self._unsent.popleft()
                    self._sent.append((part, self._workers.submit(self._encoder.spec, part)))
                part, call = self._sent.popleft()
                self._awaited.difference_update(part)
                self._encoder.remember(part, call.result(_WAIT_S))
            except Exception as error:  # A worker's own error, or the cluster's.
                logger.warning("an encoder worker failed, so the learner encodes: %r", error)
                self._awaited.clear()


def _sentences(learner: Learner, entries: Iterable[Entry]) -> Iterator[Sentence]:
    for entry in entries:
        for joined in entry.body.joined if isinstance(entry.body, Batch) else ():
            with suppress(ValueError):  # Applying it will report that.
                yield from map(
                    tuple, learner.task.sentences_of(decode_decision(joined.decision).input)
                )
