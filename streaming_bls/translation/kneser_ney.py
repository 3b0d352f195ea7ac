"""Estimating an n-gram model with interpolated modified Kneser-Ney (Chen and Goodman 1998)."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.translation.arrays import Doubles, pack_words
from streaming_bls.translation.language_model import END, MARKERS, START, UNKNOWN, NGrams
from streaming_bls.translation.trie import ROOT

Numbers = NDArray[np.int64]
NEVER = -99.0  # ARPA's stand-in for the log of 0.
_SMALL_TEXT_DISCOUNTS = np.array([0.0, 0.5, 1.0, 1.5])


class _Level(NamedTuple):
    """The n-grams of one length. `context` and `suffix` index the level below."""

    context: Numbers
    word: Numbers
    suffix: Numbers
    occurrences: Numbers


def estimate_ngrams(sentences: Iterable[Sequence[str]], order: int) -> NGrams:
    numbers = {marker: number for number, marker in enumerate(MARKERS)}
    text = []
    for sentence in sentences:
        words = (numbers.setdefault(word, len(numbers)) for word in sentence)
        text += [START, *(word if word > END else UNKNOWN for word in words), END]
    levels = _count(np.array(text), len(numbers), order)

    probabilities, backoffs = [np.array([1 / (len(numbers) - 1)])], []
    for level, above in zip(levels, [*levels[1:], None], strict=True):
        counts = level.occurrences
        if above is not None:
            # Only an n-gram that begins a sentence has no word before it; it keeps its own count.
            continued = np.bincount(above.suffix, minlength=len(counts))
            counts = np.where(continued > 0, continued, counts)
        if level is levels[0]:
            counts = np.where(level.word == START, 0, counts)
        discounts = _discounts(counts)[np.minimum(counts, 3)]
        totals = np.bincount(level.context, counts, len(probabilities[-1]))
        freed = np.bincount(level.context, discounts, len(totals))
        backoffs.append(np.divide(freed, totals, out=np.ones(len(totals)), where=totals > 0))
        lower = backoffs[-1][level.context] * probabilities[-1][level.suffix]
        probabilities.append((counts - discounts) / totals[level.context] + lower)
    backoffs.append(np.ones(len(probabilities[-1])))

    log_probability = np.log10(np.concatenate(probabilities)).astype(np.float32)
    backoff = np.log10(np.concatenate(backoffs)).astype(np.float32)
    log_probability[ROOT] = backoff[ROOT] = 0.0
    log_probability[START + 1] = NEVER
    firsts = np.cumsum([0, *map(len, probabilities)])
    contexts = [level.context + first for level, first in zip(levels, firsts, strict=False)]
    return NGrams(
        pack_words(numbers),
        np.concatenate([[0], *contexts]).astype(np.int32),
        np.concatenate([[0], *(level.word for level in levels)]).astype(np.int32),
        log_probability,
        backoff,
    )


def _count(text: Numbers, vocabulary: int, order: int) -> list[_Level]:
    empty = np.zeros(vocabulary, np.int64)
    levels = [_Level(empty, np.arange(vocabulary), empty, np.bincount(text, minlength=vocabulary))]
    ending_at = text  # The n-gram that ends at each position, or -1 if it would cross a sentence.
    for _ in range(1, order):
        ends = np.flatnonzero((text[1:] != START) & (ending_at[:-1] >= 0)) + 1
        if not ends.size:
            break
        keys, first, found, occurrences = np.unique(
            ending_at[ends - 1] * vocabulary + text[ends],
            return_index=True,
            return_inverse=True,
            return_counts=True,
        )
        suffix = ending_at[ends[first]]
        levels.append(_Level(keys // vocabulary, keys % vocabulary, suffix, occurrences))
        ending_at = np.full(len(text), -1)
        ending_at[ends] = found
    return levels


def _discounts(counts: Numbers) -> Doubles:
    """What an n-gram gives up if it was seen 0, 1, 2, or more times."""
    seen = np.bincount(np.minimum(counts, 5), minlength=6)[1:5]
    if not seen.all():
        return _SMALL_TEXT_DISCOUNTS
    times = np.arange(1, 4)
    discounts = times - (times + 1) * seen[0] / (seen[0] + 2 * seen[1]) * seen[1:] / seen[:-1]
    return np.concatenate(([0.0], discounts)) if (discounts > 0).all() else _SMALL_TEXT_DISCOUNTS
