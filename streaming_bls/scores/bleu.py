"""BLEU (Papineni et al. 2002) over tokens, from counts that add up across sentences."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

ORDER = 4
_ZERO_COUNT = 0.01


class References:
    """The references of one sentence, ready for scoring many hypotheses."""

    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        self._lengths = sorted(len(reference) for reference in references)
        self._allowed = [Counter(_ngrams(references[0], n)) for n in range(1, ORDER + 1)]
        for reference in references[1:]:
            for n, allowed in enumerate(self._allowed, 1):
                allowed |= Counter(_ngrams(reference, n))

    def count(self, hypothesis: Sequence[str]) -> tuple[int, ...]:
        """Its length, the closest reference's, the matches of each order, and their totals."""
        length = len(hypothesis)
        matches = []
        for n, allowed in enumerate(self._allowed, 1):
            found = [ngram for ngram in _ngrams(hypothesis, n) if ngram in allowed]
            if len(set(found)) == len(found):
                matches.append(len(found))
            else:
                matches.append(sum(min(times, allowed[g]) for g, times in Counter(found).items()))
        closest = min(self._lengths, key=lambda other: abs(other - length))
        return (length, closest, *matches, *(max(length - n, 0) for n in range(ORDER)))


def bleu_counts(hypothesis: Sequence[str], references: Sequence[Sequence[str]]) -> tuple[int, ...]:
    return References(references).count(hypothesis)


def corpus_bleu(counts: Sequence[float]) -> float:
    """BLEU from 0 to 100, as sacrebleu computes it with `tokenize="none"`."""
    matches, totals = counts[2 : 2 + ORDER], counts[2 + ORDER :]
    if not any(matches) or not all(totals):
        return 0.0
    precisions, stand_in = [], 1.0
    for matched, total in zip(matches, totals, strict=True):
        if not matched:
            stand_in /= 2
        precisions.append((matched or stand_in) / total)
    return 100 * _combine(precisions, counts[0], counts[1])


def sentence_bleu(counts: Sequence[float]) -> float:
    """BLEU from 0 to 1 with zero counts replaced by 0.01 (Sokolov et al. 2016).

    Orders longer than the hypothesis are left out, so a right answer of two words scores 1.
    """
    matches, totals = counts[2 : 2 + ORDER], counts[2 + ORDER :]
    if not any(matches):
        return 0.0
    precisions = [(m or _ZERO_COUNT) / t for m, t in zip(matches, totals, strict=True) if t]
    return _combine(precisions, counts[0], counts[1])


def _combine(precisions: list[float], length: float, reference_length: float) -> float:
    brevity = min(0.0, 1 - reference_length / length)
    return math.exp(brevity + sum(map(math.log, precisions)) / len(precisions))


def _ngrams(tokens: Sequence[str], n: int) -> Iterator[tuple[str, ...]]:
    return zip(*[tokens[skip:] for skip in range(n)], strict=False)
