"""The memory that makes a correction stick without letting it spread.

One step of learning often leaves a corrected token wrong, and a larger step would harm the rest. So
a correction is also kept under the words around it, and a corrected name under its own words. Both
are read when a policy answers. Learning never sees them, and so goes on until they are needless.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.borrowing import borrow
from streaming_bls.compiled import Held, inlined, inner, kernel
from streaming_bls.events.judgement import CORRECTED, REMOVED, RIGHT, WRONG
from streaming_bls.features.hashing import mix
from streaming_bls.features.lexicon import Lexicon, sightings
from streaming_bls.features.phrases import (
    MAX_PHRASE_TOKENS,
    NO_ROW,
    PHRASE_WIDTH,
    VALUE,
    Phrases,
    claim,
    extended,
    find,
    match,
)
from streaming_bls.features.words import FORM, LOWER, SUFFIX, Words, word_row
from streaming_bls.tasks.evidence import UNKNOWN_VALUE, Marks, Pins
from streaming_bls.weights.state import State
from streaming_bls.weights.table import Table, touch

_BITS, _PROBES = 18, 4  # A new entry that finds no free row takes one over from an older one.
_CONTEXT = 3  # Words on each side.
_NEAR = 8  # Tokens this near a correction are held as they were confirmed, lest it change them.
# What each kind of entry adds to a log probability. That of a name is learned: it rises when a name
# is corrected again, and falls when a remembered one is faulted. It rises more slowly, since a
# second correction is often of an answer that was given before the first was learned.
_OF_CORRECTION, _OF_CONFIRMATION, _OF_NAME = 40.0, 4.0, 5.0
_NAME_RISE, _NAME_FALL, _MOST_OF_NAME = 0.1, 0.2, 8.0
_COMMON_FROM = 6  # Sightings.
_CONTEXT_SEED = 1 << 40


class Memory(NamedTuple):
    """Under a context, a value is negative if it was only confirmed."""

    table: Table
    entries: NDArray[np.int64]  # How many were ever made.
    name_weight: NDArray[np.float64]
    following: NDArray[np.int32]  # For each label, that of a phrase's next token. Empty for trees.
    outside: int  # The label of what lies between spans, or -1.


def new_memory(state: State, following: NDArray[np.int32], outside: int) -> Memory:
    table = state.table("corrections", 1 << _BITS, PHRASE_WIDTH, served=True)
    entries = state.array("corrections_made", np.zeros(1, np.int64), served=True)
    name_weight = state.array("name_weight", np.array([_OF_NAME]), served=True)
    return Memory(table, entries, name_weight, following, outside)


@kernel
def hold_memory(memory: Memory) -> Held[Memory]:
    return Held(memory)


def recall(memory: Held[Memory], words: Words, tenants: NDArray[np.uint32]) -> Pins:
    """What is remembered of a batch."""
    return Pins(*_recall(memory, *words, tenants))


@kernel
def _recall(
    held: Held[Memory],
    attributes: NDArray[np.uint32],
    starts: NDArray[np.int32],
    tenants: NDArray[np.uint32],
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    memory, words = borrow(held), Words(attributes, starts)
    phrases, tokens = Phrases(memory.table.values, _PROBES), len(attributes) - 2
    named, weights = np.empty(tokens, np.int32), np.empty(tokens, np.float32)
    for token in range(tokens):
        named[token], weights[token] = UNKNOWN_VALUE, 0
    if len(memory.following):
        names = match(phrases, words, tenants)
        pin_matches(names, memory.following, memory.name_weight[0], Pins(named, weights))
    for sentence, tenant in enumerate(tenants):
        for token in range(starts[sentence], starts[sentence + 1]):
            row = find(phrases, _context(memory, words, sentence, token, tenant))
            value = 0 if row == NO_ROW else int(phrases.values[row, VALUE])
            if value:
                named[token] = abs(value) - 1
                weights[token] = _OF_CORRECTION if value > 0 else _OF_CONFIRMATION
    return named, weights


@kernel
def pin_matches(
    matches: NDArray[np.int32], following: NDArray[np.int32], weight: float, pins: Pins
) -> None:
    for start, end, label in matches:
        for token in range(start, end):
            pins.named[token] = label if token == start else following[label]
            pins.weights[token] = weight


@inner
def memorise(memory: Memory, words: Words, marks: Marks, sentence: int, tenant: int) -> None:
    """Keep a sentence's corrections, and forget what its marks go against."""
    first, end = words.starts[sentence], words.starts[sentence + 1]
    held = first  # The tokens before this one have been dealt with.
    for token in range(first, end):
        verdict = marks.verdicts[token]
        if verdict == WRONG and memory.entries[0]:
            _forget(memory, _context(memory, words, sentence, token, tenant))
        elif verdict in (CORRECTED, REMOVED):
            _keep(memory, _context(memory, words, sentence, token, tenant), marks.named[token] + 1)
            for near in range(
                max(min(held, token + 1), token - _NEAR), min(token + _NEAR + 1, end)
            ):
                # A span that was added ends where it does, though the gap after it is unjudged.
                ends_span = near == token + 1 and marks.shown[near] == memory.outside >= 0
                if marks.verdicts[near] == RIGHT or (ends_span and not marks.verdicts[near]):
                    key = _context(memory, words, sentence, near, tenant)
                    row = find(Phrases(memory.table.values, _PROBES), key)
                    if row == NO_ROW or memory.table.values[row, VALUE] != marks.named[near] + 1:
                        _keep(memory, key, -marks.named[near] - 1)
                held = near + 1


@inner
def memorise_names(
    memory: Memory, words: Words, marks: Marks, lexicon: Lexicon, sentence: int, tenant: int
) -> None:
    if not (memory.entries[0] and len(memory.following)):
        return
    first, last = words.starts[sentence], words.starts[sentence + 1]
    for start in range(first, last):
        key, faulted = np.uint64(tenant), False
        for token in range(start, _name_end(memory, marks.shown, start, last)):
            key = extended(key, words.attributes[token])
            faulted |= marks.verdicts[token] in (WRONG, CORRECTED, REMOVED)
        if faulted:
            _reweigh_names(memory, key, marks.shown[start], -_NAME_FALL)
            _forget(memory, key)
    for start in range(first, last):
        end, corrected, known = _name_end(memory, marks.named, start, last), False, True
        for token in range(start, end):
            corrected |= marks.verdicts[token] == CORRECTED
            known &= marks.verdicts[token] in (RIGHT, CORRECTED)
        if corrected and known and not _is_common(words, lexicon, start, end):
            key = np.uint64(tenant)
            for token in range(start, end):
                key = extended(key, words.attributes[token])
                touch(memory.table, claim(Phrases(memory.table.values, _PROBES), key))
            _reweigh_names(memory, key, marks.named[start], _NAME_RISE)
            _keep(memory, key, marks.named[start] + 1)


@inlined
def _is_common(words: Words, lexicon: Lexicon, start: int, end: int) -> bool:
    """A common name's label depends on its context, so it is left to the weights. A new model has
    counted no words, but in any language the commonest are short and have no capital."""
    word, common = words.attributes[start], True
    is_short = word[SUFFIX + 3] == word[SUFFIX + 4]  # Its last four characters are its last five.
    for token in range(start, end):
        common &= sightings(lexicon, words.attributes[token]) >= _COMMON_FROM
    return common or (end == start + 1 and is_short and word[FORM] == word[LOWER])


@inlined
def _reweigh_names(memory: Memory, key: np.uint64, label: int, step: float) -> None:
    """Take a step, if this name was remembered with this label."""
    row = find(Phrases(memory.table.values, _PROBES), key)
    if row != NO_ROW and memory.table.values[row, VALUE] == label + 1:
        memory.name_weight[0] = min(max(memory.name_weight[0] + step, 0.0), _MOST_OF_NAME)


@inlined
def _name_end(memory: Memory, labels: NDArray[np.int32], start: int, last: int) -> int:
    """The end of the span, or of the tagged word, that begins at `start`; if none does, `start`."""
    label = labels[start]
    if label < 0 or (memory.outside >= 0 and memory.following[label] == label):
        return start
    end = start + 1
    while memory.outside >= 0 and end < last and labels[end] == memory.following[label]:
        end += 1
    return end if end - start <= MAX_PHRASE_TOKENS else start


@inlined
def _context(memory: Memory, words: Words, sentence: int, token: int, tenant: int) -> np.uint64:
    first, end = words.starts[sentence], words.starts[sentence + 1]
    key = mix(_CONTEXT_SEED, tenant)
    if not len(memory.following):  # A head is a number, and holds only in a sentence of this shape.
        key = mix(mix(key, token - first), end - first)
    for near in range(token - _CONTEXT, token + _CONTEXT + 1):
        key = extended(key, words.attributes[word_row(words.attributes, first, end, near)])
    return key


@inlined
def _keep(memory: Memory, key: np.uint64, value: int) -> None:
    row = claim(Phrases(memory.table.values, _PROBES), key)
    memory.table.values[row, VALUE] = value
    memory.entries[0] += 1
    touch(memory.table, row)


@inlined
def _forget(memory: Memory, key: np.uint64) -> None:
    row = find(Phrases(memory.table.values, _PROBES), key)
    if row != NO_ROW:
        memory.table.values[row, VALUE] = 0
        touch(memory.table, row)
