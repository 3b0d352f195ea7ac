"""What a search learner reads beside hashed features: an encoder's vectors and a base's output."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from streaming_bls.encoders.encoder import Encoder
from streaming_bls.events.decision import Input
from streaming_bls.features.vectors import NO_VECTORS, Vectors, new_vectors
from streaming_bls.features.words import Words, describe_words
from streaming_bls.policies.base_scores import NO_BASE, BaseScores
from streaming_bls.tasks.evidence import UNKNOWN_VALUE, new_evidence
from streaming_bls.tasks.tag import TagTask
from streaming_bls.tasks.tokens import TokenTask

_MARGIN = 3.0  # What the output of a base in a request gains, in log probability.
_LEAST_CONFIDENCE = 0.1  # However unsure a base is, its output is still the first answer.
_LOGIT_SHARE = 0.35  # A classifier is too sure of itself outside the text that it learned from.
_PACE_OVER_CLASSIFIER = 0.6  # Its vectors have less to add, once its logits are in the score.
_FARTHEST_HEAD = 6
_SCRAMBLER = np.uint32(0x9E3779B1)


class Pretrained:
    """`sharpness` turns the policy's scores into log probabilities."""

    def __init__(
        self, task: TokenTask, encoder: Encoder | None, hashed_rows: int, sharpness: float
    ) -> None:
        self._encoder, self._sharpness, self._vectors = encoder, sharpness, NO_VECTORS
        if encoder is not None:
            pace = _PACE_OVER_CLASSIFIER if task.spec.base == "classifier" else 1.0
            slots = [slot._replace(pace=slot.pace * pace) for slot in task.vector_slots]
            self._vectors = new_vectors(slots, encoder.spec.dimensions, hashed_rows)
        self.dense_rows = len(self._vectors.slots) * self._vectors.of_words.shape[1]

    def read(self, task: TokenTask, inputs: Sequence[Input]) -> tuple[Words, Vectors, BaseScores]:
        """Under a base, the words gain its output as an attribute."""
        words, vectors, logits = describe_words(inputs), self._vectors, None
        if self._encoder is not None and inputs:
            encoded = task.encoded(self._encoder, inputs)
            of_words, logits = np.hsplit(encoded, [self._encoder.spec.dimensions])
            vectors = vectors._replace(of_words=np.ascontiguousarray(of_words))
        if task.spec.base is None or not inputs:
            return words, vectors, NO_BASE
        if task.spec.base == "request":
            values, base = self._from_requests(task, inputs, words.starts)
        else:
            assert isinstance(task, TagTask) and logits is not None
            scores = task.classifier_scores(logits, words.starts) * (_LOGIT_SHARE / self._sharpness)
            values, base = scores.argmax(axis=1), _of_labels(task, scores)
        attribute = np.append(values + 1, [-1, -2]).astype(np.uint32) * _SCRAMBLER
        return Words(np.column_stack([words.attributes, attribute]), words.starts), vectors, base

    def _from_requests(
        self, task: TokenTask, inputs: Sequence[Input], starts: NDArray[np.int32]
    ) -> tuple[NDArray[np.integer], BaseScores]:
        """Each token's label, or the way to its head, and the scores that they give."""
        named = np.concatenate([_named(task, each) for each in inputs])
        confidences = np.fromiter(chain.from_iterable(map(_confidences, inputs)), np.float32)
        known = named != UNKNOWN_VALUE
        weights = known * confidences.clip(_LEAST_CONFIDENCE) * (_MARGIN / self._sharpness)
        width = task.system.masks.shape[1]
        if task.labels_words:
            return named, _of_labels(task, (named[:, None] == np.arange(width)) * weights[:, None])
        numbers = np.arange(1, len(named) + 1) - np.repeat(starts[:-1], np.diff(starts))
        ways = (named - numbers).clip(-_FARTHEST_HEAD, _FARTHEST_HEAD) * (named > 0)
        heads, costs = new_evidence(named, weights), np.empty(width, np.float32)
        base = NO_BASE._replace(given=True, heads=heads, costs=costs)
        return np.where(known, ways + _FARTHEST_HEAD, UNKNOWN_VALUE), base


def _of_labels(task: TokenTask, scores: NDArray[np.float32]) -> BaseScores:
    padded = np.zeros((len(scores), task.system.masks.shape[1]), np.float32)
    padded[:, : scores.shape[1]] = scores
    return NO_BASE._replace(given=True, of_labels=padded)


def _named(task: TokenTask, given: Input) -> NDArray[np.int32]:
    if given.base is None or not (answers := task.answers(given.base)):
        return np.full(len(given.tokens), UNKNOWN_VALUE, np.int32)
    return task.encode(answers)


def _confidences(given: Input) -> list[float]:
    return (given.base and given.base.confidence) or [1.0] * len(given.tokens)
