"""Features of candidates' text, crossed with a request's context.

A feature that all candidates share changes no choice, so the context counts only through products
with what each candidate has: its text as a whole, its words, and its own features.
"""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.encoders.encoder import Encoder
from streaming_bls.events.decision import Input
from streaming_bls.events.prediction import Candidate
from streaming_bls.tasks.rerank import words_of

# The length of each group of values. AdaGrad steps all weights alike, so these set their paces.
_WHOLE, _WORDS, _FEATURES, _OVERLAP, _VECTOR, _SIMILARITY = 4.0, 0.8, 1.0, 1.0, 0.4, 2.0
_PAIRS = 0.4
_ALONE = 0.1  # What holds in any context moves slowly, or early luck would bury a candidate.
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
SIMILARITY = "\0similarity"  # The NUL keeps these names apart from those of a request.


class Group(NamedTuple):
    """Features by their hashes."""

    hashes: NDArray[np.uint64]
    values: NDArray[np.float64]

    def crossed(self, other: "Group") -> "Group":
        mixed = np.add.outer(self.hashes * _MULTIPLIER, other.hashes) * _MULTIPLIER
        return Group(mixed.ravel() >> np.uint64(32), np.outer(self.values, other.values).ravel())


def text_features(given: Input, encoder: Encoder | None) -> Iterator[Group]:
    """The features of each candidate."""
    candidates, context = given.candidates or [], given.context
    asked = words_of(context) if isinstance(context, str) else []
    words = _lowered(asked)
    if isinstance(context, dict):
        single = _group("context", context, 1.0, context.values())
    else:
        single = _group("context", dict.fromkeys(words), 1.0)
    pairs = _group("context", dict.fromkeys(map(" ".join, pairwise(words))), _PAIRS)
    question = _sentence_vector(encoder, asked) if encoder and asked else None
    for candidate, features in zip(candidates, _scaled_features(candidates), strict=True):
        said = words_of(candidate.text or "")
        own = dict.fromkeys(_lowered(said))
        whole = _group("whole", [candidate.text or candidate.id], _WHOLE)
        parts = _group("word", own, _WORDS)
        shared = len(own.keys() & words) / max(1, len(own) * len(words)) ** 0.5
        groups = [
            *(each._replace(values=_ALONE * each.values) for each in (whole, parts)),
            whole.crossed(single),
            whole.crossed(pairs),
            parts.crossed(single),
            features.crossed(single),
        ]
        groups.append(_named("\0overlap", _OVERLAP * shared))
        if encoder and question is not None:
            axes = np.arange(len(question), dtype=np.uint64)
            groups.append(whole.crossed(Group(axes, _VECTOR * question)))
            products = question * _sentence_vector(encoder, said) if said else 0 * question
            groups.append(_named(SIMILARITY, _SIMILARITY * products.sum()))
        yield Group(*map(np.concatenate, zip(*groups, strict=True)))


def hash_of(name: str) -> int:
    return zlib.crc32(name.encode(errors="surrogatepass"))


def _named(name: str, value: float) -> Group:
    return Group(np.array([hash_of(name)], np.uint64), np.array([value]))


def _lowered(words: Sequence[str]) -> list[str]:
    return [word.casefold() for word in words]


def _group(
    kind: str, names: Iterable[str], length: float, values: Iterable[float] | None = None
) -> Group:
    """Features whose values, 1 unless given, are scaled to a Euclidean `length`."""
    hashes = np.array([hash_of(f"\0{kind} {name}") for name in names], np.uint64)
    found = np.ones(len(hashes)) if values is None else np.fromiter(values, float)
    return Group(hashes, found * (length / (np.linalg.norm(found) or 1)))


def _scaled_features(candidates: Sequence[Candidate]) -> Iterator[Group]:
    """Each feature from 0 to 1 over the candidates, so that its unit does not matter."""
    values: dict[str, list[float]] = {}
    for candidate in candidates:
        for name, value in candidate.features.items():
            values.setdefault(name, []).append(value)
    bounds = {}
    for name, found in values.items():
        found += [0.0] * (len(found) < len(candidates))
        origin = min(found) if len(found) == len(candidates) and 0 not in found else 0.0
        bounds[name] = origin, max(found) - min(found) or np.inf
    most = max(1, *(len(candidate.features) for candidate in candidates))
    for candidate in candidates:
        scaled = [
            (it - bounds[name][0]) / bounds[name][1] for name, it in candidate.features.items()
        ]
        hashes = _group("feature", candidate.features, 1.0).hashes
        yield Group(hashes, np.array(scaled) * (_FEATURES / most**0.5))


def _sentence_vector(encoder: Encoder, words: list[str]) -> NDArray[np.float64]:
    mean = encoder.encode([words])[0].mean(axis=0, dtype=float)
    return mean / (np.linalg.norm(mean) or 1)
