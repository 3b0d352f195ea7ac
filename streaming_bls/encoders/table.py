"""An encoder with no network: a table has a vector for each piece, and a word gets their mean.

It knows words that the training text lacks, but nothing of their context.
"""

import io
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, chain, pairwise

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import kernel
from streaming_bls.encoders.encoder import GRAPH, Encoded, Encoder, Sentence

_STEPS = 127


class TableEncoder(Encoder):
    """Its constant `GRAPH` is the table."""

    is_slow = False

    def encode(self, sentences: Sequence[Sequence[str]]) -> list[Encoded]:
        vectors = self.encode_joined(sentences)
        return [
            vectors[first:end]
            for first, end in pairwise(accumulate(map(len, sentences), initial=0))
        ]

    def encode_joined(self, sentences: Sequence[Sequence[str]]) -> Encoded:
        pieces = self.splitter.pieces([*chain.from_iterable(sentences)])
        return word_means(*self._table, pieces)

    def run(self, sentence: Sentence) -> Encoded:
        return self.encode_joined([sentence])

    def lacks(self, sentence: Sentence) -> bool:
        return False

    @cached_property
    def _table(self) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
        file = io.BytesIO(self.files[GRAPH].data)
        return np.load(file), np.load(file)


def in_8_bits(vectors: NDArray[np.float32]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Each row, and its scale."""
    scales = (np.abs(vectors).max(axis=1).clip(1e-9) / _STEPS).astype(np.float32)
    return np.rint(vectors / scales[:, None]).astype(np.int8), scales


def table_file(vectors: NDArray[np.float32]) -> bytes:
    file = io.BytesIO()
    for array in in_8_bits(vectors):
        np.save(file, array)
    return file.getvalue()


def word_means(
    table: NDArray[np.int8], scales: NDArray[np.float32], pieces: Sequence[Sequence[int]]
) -> Encoded:
    """A word with no pieces gets zeros."""
    ids = np.fromiter(chain.from_iterable(pieces), np.int32)
    return _means(table, scales, ids, np.fromiter(map(len, pieces), np.int32, len(pieces)))


@kernel
def _means(
    table: NDArray[np.int8],
    scales: NDArray[np.float32],
    ids: NDArray[np.int32],
    sizes: NDArray[np.int32],
) -> Encoded:
    vectors, first = np.zeros((len(sizes), table.shape[1]), np.float32), 0
    for word, size in enumerate(sizes):
        vector = vectors[word]
        for piece in ids[first : first + size]:
            row, share = table[piece], scales[piece] / np.float32(size)
            for at in range(len(row)):
                vector[at] += share * np.float32(row[at])
        first += size
    return vectors
