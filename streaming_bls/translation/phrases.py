"""Word-aligned text as arrays, its phrase pairs, and their lexical weights (Koehn et al. 2003)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streaming_bls.compiled import kernel
from streaming_bls.translation.aligned import AlignedPair
from streaming_bls.translation.arrays import Doubles, Ints, starts_of
from streaming_bls.translation.grammar import MAX_SPAN

# A phrase pair is a row of positions in the whole text.
SOURCE_START, SOURCE_STOP, TARGET_START, TARGET_STOP = range(4)
_MAX_TARGET_SPAN = 15


class Bitext(NamedTuple):
    """All the sentences end to end, as word numbers. A link is a position on each side."""

    source: Ints
    target: Ints
    sentence_start: Ints  # In `source`.
    links: Ints


def number_words(pairs: Sequence[AlignedPair]) -> tuple[Bitext, list[str]]:
    numbers: dict[str, int] = {}
    source = [numbers.setdefault(word, len(numbers)) for pair in pairs for word in pair.source]
    target = [numbers.setdefault(word, len(numbers)) for pair in pairs for word in pair.target]
    source_start = starts_of([len(pair.source) for pair in pairs])
    target_start = starts_of([len(pair.target) for pair in pairs])
    links = np.array([link for pair in pairs for link in pair.links], np.int32).reshape(-1, 2)
    offsets = np.column_stack((source_start, target_start))[:-1]
    links += np.repeat(offsets, [len(pair.links) for pair in pairs], axis=0)
    text = Bitext(np.array(source, np.int32), np.array(target, np.int32), source_start, links)
    return text, list(numbers)


def tight_phrases(text: Bitext) -> Ints:
    """The pairs that no link leaves and whose ends are all linked, ordered by source span."""
    sources, targets = text.links.T
    return _tight_phrases(
        text.sentence_start,
        _extents(sources, targets, len(text.source)),
        _extents(targets, sources, len(text.target)),
    )


def stray_words(text: Bitext, phrases: Ints) -> Ints:
    """A pair for each link of the words that are never a phrase alone, lest they go unknown."""
    alone = phrases[phrases[:, SOURCE_STOP] - phrases[:, SOURCE_START] == 1, SOURCE_START]
    sources, targets = text.links[~np.isin(text.source[text.links[:, 0]], text.source[alone])].T
    return np.column_stack((sources, sources + 1, targets, targets + 1))


def lexical_costs(text: Bitext, phrases: Ints) -> Doubles:
    """For each pair, -log10 of the lexical weight of its target, and of its source."""
    sources, targets = text.links.T
    forward = _running_cost(text.source[sources], text.target, targets)
    backward = _running_cost(text.target[targets], text.source, sources)
    return np.column_stack(
        (
            forward[phrases[:, TARGET_STOP]] - forward[phrases[:, TARGET_START]],
            backward[phrases[:, SOURCE_STOP]] - backward[phrases[:, SOURCE_START]],
        )
    )


def _running_cost(given: Ints, words: Ints, linked: Ints) -> Doubles:
    """Sums of -log10 p(word | the words linked to it), up to each position of `words`."""
    unlinked = np.flatnonzero(np.bincount(linked, minlength=len(words)) == 0)
    positions = np.concatenate((linked, unlinked), dtype=np.int64)
    conditions = np.concatenate((given + 1, np.zeros_like(unlinked)), dtype=np.int64)
    _, pair, together = np.unique(
        conditions << 32 | words[positions], return_inverse=True, return_counts=True
    )
    probability = together[pair] / np.bincount(conditions)[conditions]
    mean = np.bincount(positions, probability) / np.bincount(positions)
    return np.concatenate(([0.0], np.cumsum(-np.log10(mean))))


def _extents(positions: Ints, others: Ints, size: int) -> Ints:
    """The range that each position's links cover on the other side; its stop is 0 if none do."""
    starts, stops = np.full(size, np.iinfo(np.int32).max, np.int32), np.zeros(size, np.int32)
    np.minimum.at(starts, positions, others)
    np.maximum.at(stops, positions, others + 1)
    return np.column_stack((starts, stops))


@kernel
def _tight_phrases(sentence_start: Ints, of_source: Ints, of_target: Ints) -> Ints:
    phrases, count = np.empty((len(of_source) * MAX_SPAN, 4), np.int32), 0
    for sentence in range(len(sentence_start) - 1):
        end = sentence_start[sentence + 1]
        for start in range(sentence_start[sentence], end):
            low, high = of_source[start, 0], of_source[start, 1]
            if not high:
                continue
            for stop in range(start + 1, min(start + MAX_SPAN, end) + 1):
                low, high = min(low, of_source[stop - 1, 0]), max(high, of_source[stop - 1, 1])
                if high - low > _MAX_TARGET_SPAN:
                    break
                tight = of_source[stop - 1, 1] > 0
                for position in range(low, high):
                    tight &= start <= of_target[position, 0] and of_target[position, 1] <= stop
                if tight:
                    phrases[count, SOURCE_START], phrases[count, SOURCE_STOP] = start, stop
                    phrases[count, TARGET_START], phrases[count, TARGET_STOP] = low, high
                    count += 1
    return phrases[:count].copy()
