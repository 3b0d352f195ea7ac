"""Extracting hierarchical rules from word-aligned text, and scoring them (Chiang 2007).

An occurrence of a rule is three phrase pairs: the whole, and the two that become its gaps. Rules
are counted by the hashes of their sides, and only those that are kept are ever spelt out.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined, inner, kernel
from streaming_bls.features.hashing import mix
from streaming_bls.translation.aligned import AlignedPair
from streaming_bls.translation.arrays import Ints, starts_of, wide
from streaming_bls.translation.grammar import GAP, SECOND_GAP, GrammarRule
from streaming_bls.translation.phrases import (
    SOURCE_START,
    SOURCE_STOP,
    TARGET_START,
    Bitext,
    lexical_costs,
    number_words,
    stray_words,
    tight_phrases,
)

FEATURES = ("EgivenF", "FgivenE", "LexEgivenF", "LexFgivenE", "Rarity")
MAX_SOURCE_SYMBOLS, MAX_TARGET_SYMBOLS = 5, 7
SHORT_PHRASE = 3  # Source words. A rule this short, with no gap, is kept however rare it is.
_NO_GAP = -1  # The last phrase pair, which is empty.
_END = -3  # Pads a side that is spelt out.


def extract_rules(
    pairs: Sequence[AlignedPair], *, min_count: int, translations: int
) -> Iterator[GrammarRule]:
    """The rules, by source side, with at most `translations` for each. Features are costs."""
    text, words = number_words(pairs)
    tight = tight_phrases(text)
    phrases = np.concatenate((tight, stray_words(text, tight), [[0] * 4]), dtype=np.int32)
    linked_before = starts_of(np.bincount(text.links[:, 0], minlength=len(text.source)))
    strays = np.full((len(phrases) - len(tight) - 1, 3), _NO_GAP, np.int32)
    strays[:, 0] = np.arange(len(tight), len(phrases) - 1)
    occurrences = np.concatenate((_occurrences(tight, linked_before), strays))

    sources, targets, places = _hashes(text, phrases, occurrences)
    # Gaps of several widths give the same rule at the same place, which counts once.
    distinct = _groups(places)[0]
    occurrences, sources, targets = occurrences[distinct], sources[distinct], targets[distinct]
    rules, _, counts = _groups(sources * np.uint64(3) + targets)
    source_counts, target_counts = _frequencies(sources)[rules], _frequencies(targets)[rules]
    occurrences, sources = occurrences[rules], sources[rules]

    whole, first, second = occurrences.T
    short = phrases[whole, SOURCE_STOP] - phrases[whole, SOURCE_START] <= SHORT_PHRASE
    kept = np.flatnonzero((counts >= min_count) | (short & (first == _NO_GAP)))
    lexical = lexical_costs(text, phrases)
    costs = np.column_stack(
        (
            np.log10(source_counts[kept] / counts[kept]),
            np.log10(target_counts[kept] / counts[kept]),
            np.abs(lexical[whole[kept]] - lexical[first[kept]] - lexical[second[kept]]),
            1 / counts[kept],
        )
    )
    best = _best_of_each(sources[kept], costs[:, 0] + costs[:, 2:4].sum(axis=1) / 10, translations)

    symbols: list[str | int] = [*words, 2, 1]  # Gaps have negative numbers.
    sides = _spell_all(text, phrases, occurrences[kept[best]])
    for (source, target), values in zip(sides, costs[best].round(4), strict=True):
        yield GrammarRule(
            tuple(symbols[symbol] for symbol in source.tolist() if symbol != _END),
            tuple(symbols[symbol] for symbol in target.tolist() if symbol != _END),
            dict(zip(FEATURES, values.tolist(), strict=True)),
        )


def _groups(keys: NDArray[np.uint64]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first index of each distinct key, all the indices by key, and each key's count."""
    order = np.argsort(keys)
    ordered = keys[order]
    starts = np.flatnonzero(
        np.concatenate((ordered[:1] == ordered[:1], ordered[1:] != ordered[:-1]))
    )
    return np.minimum.reduceat(order, starts), order, np.diff(starts, append=len(keys))


def _frequencies(keys: NDArray[np.uint64]) -> Ints:
    _, order, counts = _groups(keys)
    frequencies = np.empty(len(keys), np.int32)
    frequencies[order] = np.repeat(counts, counts)
    return frequencies


def _best_of_each(groups: NDArray[np.uint64], costs: np.ndarray, limit: int) -> np.ndarray:
    order = np.lexsort((costs, groups))
    ranks = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return order[ranks < limit]


@kernel
def _occurrences(phrases: Ints, linked_before: Ints) -> Ints:
    """Gaps never touch on the source side, and leave at least one linked word."""
    found = [np.int32(0)][:0]
    for whole in range(len(phrases)):
        start, stop = phrases[whole, SOURCE_START], phrases[whole, SOURCE_STOP]
        low = high = whole
        while low > 0 and phrases[low - 1, SOURCE_START] == start:
            low -= 1
        while high < len(phrases) and phrases[high, SOURCE_START] < stop:
            high += 1
        gaps = [_NO_GAP]
        gaps += [gap for gap in range(low, high) if phrases[gap, SOURCE_STOP] <= stop]
        for first in gaps:
            for second in gaps:
                if _is_rule(phrases, linked_before, whole, first, second):
                    found.extend((np.int32(whole), np.int32(first), np.int32(second)))
    return np.array(found).reshape(-1, 3)


@inlined
def _is_rule(phrases: Ints, linked_before: Ints, whole: int, first: int, second: int) -> bool:
    if second != _NO_GAP and (
        first == _NO_GAP or phrases[first, SOURCE_STOP] >= phrases[second, SOURCE_START]
    ):
        return False
    source = target = links = 0
    for phrase, sign in ((whole, 1), (first, -1), (second, -1)):
        if phrase != _NO_GAP:
            start, stop = phrases[phrase, SOURCE_START], phrases[phrase, SOURCE_STOP]
            width = phrases[phrase, TARGET_START + 1] - phrases[phrase, TARGET_START]
            source += sign * (stop - start) + (sign < 0)
            target += sign * width + (sign < 0)
            links += sign * (linked_before[stop] - linked_before[start])
    return links > 0 and source <= MAX_SOURCE_SYMBOLS and target <= MAX_TARGET_SYMBOLS


@kernel
def _hashes(text: Bitext, phrases: Ints, occurrences: Ints) -> NDArray[np.uint64]:
    """Of each occurrence's source side, its target side, and both with its first word's place."""
    hashes = np.zeros((3, len(occurrences)), np.uint64)
    sides = np.empty((2, MAX_TARGET_SYMBOLS), np.int32)
    for index, occurrence in enumerate(occurrences):
        _spell(text, phrases, occurrence, sides)
        for side in range(2):
            digest = np.uint64(side)
            for symbol in sides[side]:
                digest = mix(digest, wide(symbol))
            hashes[side, index] = digest
        place = phrases[occurrence[0], SOURCE_START]
        if sides[0, 0] == GAP:
            place = phrases[occurrence[1], SOURCE_STOP]
        hashes[2, index] = mix(mix(hashes[0, index], hashes[1, index]), wide(place))
    return hashes


@kernel
def _spell_all(text: Bitext, phrases: Ints, occurrences: Ints) -> Ints:
    sides = np.empty((len(occurrences), 2, MAX_TARGET_SYMBOLS), np.int32)
    for index, occurrence in enumerate(occurrences):
        _spell(text, phrases, occurrence, sides[index])
    return sides


@inner
def _spell(text: Bitext, phrases: Ints, occurrence: Ints, sides: Ints) -> None:
    whole, first, second = occurrence[0], occurrence[1], occurrence[2]
    for side, (words, start) in enumerate(((text.source, 0), (text.target, TARGET_START))):
        position = phrases[whole, start]
        for slot in range(MAX_TARGET_SYMBOLS):
            if position == phrases[whole, start + 1]:
                sides[side, slot] = _END
            elif first != _NO_GAP and position == phrases[first, start]:
                sides[side, slot], position = GAP, phrases[first, start + 1]
            elif second != _NO_GAP and position == phrases[second, start]:
                sides[side, slot], position = SECOND_GAP, phrases[second, start + 1]
            else:
                sides[side, slot], position = words[position], position + 1
