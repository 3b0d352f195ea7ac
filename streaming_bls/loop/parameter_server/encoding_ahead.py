"""Encoder workers, and handing them judged sentences before the parameter server needs them.

A vector depends on its sentence alone, so who encodes it changes nothing. Whatever a worker fails
to deliver, the parameter server encodes itself.
"""

import logging
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Protocol

from streaming_bls.encoders.encoder import Encoded, Encoder, Sentence, in_parts
from streaming_bls.events.judgement import Judgement
from streaming_bls.loop.log.decisions import decode_decision
from streaming_bls.loop.log.journal import Entry
from streaming_bls.loop.log.records import Batch
from streaming_bls.loop.protocol import EncoderWorkerStatus, Health
from streaming_bls.protocols import Predicting
from streaming_bls.settings.log import LogSettings
from streaming_bls.spec import EncoderSpec
from streaming_bls.storage.model_file import read_encoder
from streaming_bls.storage.snapshots import SnapshotStore

_CALL_WORDS = 256  # Small enough to share out one batch, and large enough to be worth a call.
_CALLS_A_WORKER = 8  # In flight, so that they go on while a part is learned.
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
    """Brings the sentences of some journal entries into the encoder's cache, in order.

    One entry may hold more than the cache does, so it is learned a part at a time.
    """

    def __init__(self, workers: Workers, model: Predicting, entries: Iterable[Entry]) -> None:
        assert model.encoder is not None
        self._workers, self._encoder, self._task = workers, model.encoder, model.task
        self._entries = [(entry, [*_sentences(model, entry)]) for entry in entries]
        wanted = chain.from_iterable(sentences for _, sentences in self._entries)
        lacking = [*dict.fromkeys(filter(self._encoder.lacks, wanted))]
        self._awaited = set(lacking)
        self._unsent = deque(lacking[part] for part in in_parts(lacking, _CALL_WORDS))
        self._sent: deque[tuple[list[Sentence], Future[list[Encoded]]]] = deque()

    def __iter__(self) -> Iterator[Entry]:
        """Each entry, once its first part has come. That is all of most entries."""
        for entry, sentences in self._entries:
            self._wait_for(sentences[next(in_parts(sentences))])
            yield entry

    def parts(self, judgements: Sequence[Judgement]) -> Iterator[slice]:
        """Runs of an entry's judgements, each once its sentences have come."""
        read = [self._task.sentences_of(each.decision.input) for each in judgements]
        for part in in_parts([[*chain.from_iterable(each)] for each in read]):
            self._wait_for(map(tuple, chain.from_iterable(read[part])))
            yield part

    def _wait_for(self, sentences: Iterable[Sentence]) -> None:
        for sentence in sentences:
            while sentence in self._awaited:
                self._receive()

    def _receive(self) -> None:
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


def _sentences(model: Predicting, entry: Entry) -> Iterator[Sentence]:
    batch = entry.body if isinstance(entry.body, Batch) else Batch()
    for data in [joined.decision for joined in batch.joined] + batch.imitated:
        with suppress(ValueError):  # Applying it will report that.
            yield from map(tuple, model.task.sentences_of(decode_decision(data).input))
