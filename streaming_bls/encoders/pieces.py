"""Splitting words into an encoder's pieces, and long sentences into overlapping windows."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, pre_tokenizers

# The rest of a longer word is dropped, so that a text costs in proportion to its words.
MAX_WORD_PIECES = 32
_MAX_WORD_LENGTH = 256
_REMEMBERED_WORDS = 50_000


class Window(NamedTuple):
    """One run of the encoder. It answers for some of its words; the others are their context."""

    ids: NDArray[np.int64]  # One row of pieces, with the special ones around them.
    firsts: NDArray[np.int64]  # The first piece of each word that it answers for.
    sizes: NDArray[np.int64]  # And how many pieces that word has, which may be none.

    def pooling(self) -> NDArray[np.float32]:
        """The matrix that turns pieces' vectors into each word's mean."""
        places = np.arange(self.ids.shape[1]) - self.firsts[:, None]
        sizes = self.sizes[:, None]
        return np.divide((places >= 0) & (places < sizes), np.maximum(sizes, 1), dtype=np.float32)


class Splitter:
    """`length` is the most pieces that the encoder takes at once."""

    def __init__(self, tokenizer_json: str, length: int) -> None:
        self._tokenizer = tokenizer = Tokenizer.from_str(tokenizer_json)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # A user's "[SEP]" is text like any other.
        if isinstance(tokenizer.pre_tokenizer, pre_tokenizers.ByteLevel):
            tokenizer.pre_tokenizer.add_prefix_space = True  # Or each word would continue the last.
        probe = tokenizer.encode("a")
        own = [at for at, sequence in enumerate(probe.sequence_ids) if sequence is not None]
        self._before, self._after = probe.ids[: own[0]], probe.ids[own[-1] + 1 :]
        self._room = length - len(self._before) - len(self._after)
        self._most = min(MAX_WORD_PIECES, self._room // 4)
        self._known: dict[str, tuple[int, ...]] = {}

    def pieces(self, words: Sequence[str]) -> list[tuple[int, ...]]:
        """Those of each word. The words that are new go to the tokenizer together."""
        known = self._known
        if len(known) > _REMEMBERED_WORDS:
            known = self._known = {}
        if new := [*set(words).difference(known)]:
            cut = [word[:_MAX_WORD_LENGTH] for word in new]
            split = self._tokenizer.encode(cut, is_pretokenized=True, add_special_tokens=False)
            found: list[list[int]] = [[] for _ in new]
            for word, piece in zip(split.word_ids, split.ids, strict=True):
                assert word is not None  # Only special tokens have none.
                found[word].append(piece)
            known.update(zip(new, [tuple(own[: self._most]) for own in found], strict=True))
        return [*map(known.__getitem__, words)]

    def alone(self) -> NDArray[np.int64]:
        """A row for each piece of the vocabulary: it, between the special ones."""
        pieces = range(self._tokenizer.get_vocab_size())
        return np.array([[*self._before, piece, *self._after] for piece in pieces], np.int64)

    @property
    def first_place(self) -> int:
        return len(self._before)

    def windows(self, words: Sequence[str]) -> Iterator[Window]:
        """Windows that answer for each word once, in order."""
        pieces = self.pieces(words)
        starts = np.array([0, *accumulate(map(len, pieces))])
        context, first = self._room // 8, 0
        while first < len(words):
            low = int(starts.searchsorted(starts[first] - context))
            high = end = int(starts.searchsorted(starts[low] + self._room, "right")) - 1
            if high < len(words):
                end = int(starts.searchsorted(starts[high] - context, "right")) - 1
            ids = np.array([[*self._before, *chain(*pieces[low:high]), *self._after]], np.int64)
            places = starts[first : end + 1] - starts[low] + len(self._before)
            yield Window(ids, places[:-1], places[1:] - places[:-1])
            first = end

    def common_words(self) -> list[str]:
        """The pieces that are words by themselves. Most vocabularies list frequent ones first."""
        tokenizer = self._tokenizer
        texts = (tokenizer.decode([id_]).strip() for id_ in range(tokenizer.get_vocab_size()))
        return [text for text in texts if len(text) > 1 and text.isalpha()]
