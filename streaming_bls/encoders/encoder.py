"""A frozen encoder at work: from sentences to their words' vectors.

Each sentence runs alone and on one thread, so its vectors depend on nothing but its words. That is
why the log keeps text only, why replay is exact, and why a cache changes no result.
"""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from streaming_bls.errors import SettingsError
from streaming_bls.spec import EncoderSpec

if TYPE_CHECKING:
    from streaming_bls.encoders.pieces import Splitter

GRAPH, TOKENIZER = "encoder.graph", "encoder.tokenizer"  # The names of a model's constants.
IDS, POOLING, VECTORS, LOGITS = "input_ids", "pooling", "vectors", "logits"
CACHE_BYTES = 48 * 2**20
_WORDS_AT_ONCE = 4_096

Sentence = tuple[str, ...]
Encoded = NDArray[np.float32]  # A row for each word: its vector, then a classifier's logits.
Files = Mapping[str, NDArray[np.uint8]]

# A policy, its reference and its trusted copy share one encoder, and so one cache.
_loaded: "WeakValueDictionary[str, Encoder]" = WeakValueDictionary()


class Encoder:
    """Any thread may use it. Get one with `load_encoder`."""

    is_slow = True  # Whether a sentence is worth a thread, a worker and a place in the cache.

    def __init__(self, spec: EncoderSpec, files: Files) -> None:
        self.spec, self.files = spec, {name: files[name] for name in (GRAPH, TOKENIZER)}
        self.cache_bytes = CACHE_BYTES
        self._cache: OrderedDict[Sentence, Encoded] = OrderedDict()
        self._cached_bytes = 0
        self._lock = threading.Lock()

    def encode(self, sentences: Sequence[Sequence[str]]) -> list[Encoded]:
        return [self._encoded(tuple(sentence)) for sentence in sentences]

    def encode_joined(self, sentences: Sequence[Sequence[str]]) -> Encoded:
        return np.concatenate(self.encode(sentences))

    def run(self, sentence: Sentence) -> Encoded:
        """Encode a sentence, whether or not the cache has it."""
        parts = []
        for window in self.splitter.windows(sentence):
            feed = {IDS: window.ids, POOLING: window.pooling()}
            vectors, *logits = self.session.run(None, feed)
            if logits:  # A word's are those of its first piece, or else of the whole window.
                of_words = np.atleast_2d(logits[0][0]).take(window.firsts, axis=0, mode="clip")
                vectors = np.hstack([vectors[0], of_words * (window.sizes > 0)[:, None]])[None]
            parts.append(vectors[0])
        return np.concatenate(parts)

    def lacks(self, sentence: Sentence) -> bool:
        return sentence not in self._cache

    def remember(self, sentences: Sequence[Sequence[str]], encoded: Sequence[Encoded]) -> None:
        """Take what another thread or process has encoded."""
        for sentence, vectors in zip(sentences, encoded, strict=True):
            self._keep(tuple(sentence), vectors)

    @cached_property
    def splitter(self) -> "Splitter":
        from streaming_bls.encoders.pieces import Splitter

        return Splitter(self.files[TOKENIZER].tobytes().decode(), self.spec.window)

    @cached_property
    def session(self) -> Any:
        return open_session(self.files[GRAPH].tobytes())

    def _encoded(self, sentence: Sentence) -> Encoded:
        if (encoded := self._cache.get(sentence)) is None:
            encoded = self.run(sentence)
        self._keep(sentence, encoded)
        return encoded

    def _keep(self, sentence: Sentence, encoded: Encoded) -> None:
        with self._lock:
            if sentence not in self._cache:
                self._cache[sentence] = encoded
                self._cached_bytes += _size(sentence, encoded)
            self._cache.move_to_end(sentence)
            while self._cached_bytes > self.cache_bytes:
                self._cached_bytes -= _size(*self._cache.popitem(last=False))


def in_parts(sentences: Sequence[Sequence[str]], words: int = _WORDS_AT_ONCE) -> Iterator[slice]:
    """Runs of at most so many words, or of one longer sentence. Words' vectors are large."""
    start = held = 0
    for at, sentence in enumerate(sentences):
        if held and held + len(sentence) > words:
            yield slice(start, at)
            start, held = at, 0
        held += len(sentence)
    yield slice(start, len(sentences))


def load_encoder(spec: EncoderSpec, files: Files) -> Encoder:
    """The encoder of a model. A process holds each once."""
    if (encoder := _loaded.get(spec.digest)) is None:
        if GRAPH not in files or digest_of(files) != spec.digest:
            raise SettingsError(f"its encoder, {spec.source}, is missing or damaged")
        from streaming_bls.encoders.table import TableEncoder

        encoder = _loaded[spec.digest] = (TableEncoder if spec.is_table else Encoder)(spec, files)
    return encoder


def loaded_encoder(spec: EncoderSpec) -> Encoder | None:
    return _loaded.get(spec.digest)


def digest_of(files: Files) -> str:
    digest = hashlib.sha256(files[GRAPH].data)
    digest.update(files[TOKENIZER].data)
    return digest.hexdigest()[:32]


def open_session(graph: bytes | str) -> Any:
    """`graph` is its bytes, or its path."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # It keeps a plan for each length of sentence.
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def _size(sentence: Sentence, encoded: Encoded) -> int:
    return encoded.nbytes + sum(map(len, sentence))
