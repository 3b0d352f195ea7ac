"""The places where users' spans overruled the tokeniser: inside a token, or at a sentence's end.

A place is remembered under the characters around it, so that a corrected span comes back on the
same text. Once it has been met in two such contexts, the word before it is enough, unless it lies
between two letters or digits that are alike, where it may be a slip of the mouse.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined, kernel
from streaming_bls.events.decision import Input
from streaming_bls.events.judgement import CORRECTED, RIGHT, Judgement
from streaming_bls.features.hashing import mix
from streaming_bls.features.phrases import NO_ROW, PHRASE_WIDTH, VALUE, Phrases, claim, find
from streaming_bls.features.words import CASELESS
from streaming_bls.scores.spans import OUTSIDE
from streaming_bls.text.boundaries import Text, new_text
from streaming_bls.text.cutting import in_code_points
from streaming_bls.weights.state import State
from streaming_bls.weights.table import Table, touch

_BITS, _PROBES = 17, 4
_WORD, _CONTEXT = 6, 12  # Characters before a place, and on each side of it.
_GENERAL_FROM = 2
_SPACE, _LOWER, _UPPER = map(ord, " xX")


class EdgeMemory(NamedTuple):
    table: Table
    entries: NDArray[np.int64]  # How many were ever made.


def new_edges(state: State) -> EdgeMemory:
    table = state.table("edges", 1 << _BITS, PHRASE_WIDTH, served=True)
    return EdgeMemory(table, state.array("edges_made", np.zeros(1, np.int64), served=True))


def known_labels(judgement: Judgement) -> list[str]:
    """A token that is not known to lie in a span is given as outside."""
    judged = zip(judgement.decision.output.labels or (), judgement.verdicts, strict=False)
    return [
        judgement.named.get(token, shown) if verdict in (RIGHT, CORRECTED) else OUTSIDE
        for token, (shown, verdict) in enumerate(judged)
    ]


def memorise_edges(edges: EdgeMemory, given: Input, labels: Sequence[str]) -> None:
    """Keep each place that the labels need: a span goes on over it, or has an edge there."""
    if not (given.text and labels):
        return
    text, starts = new_text(given.text, []), [start for start, _ in in_code_points(given)]
    for token in given.overruled or ():
        if not labels[token - 1] == labels[token] == OUTSIDE:
            _keep(edges, text, starts[token])
    # A word is not enough if this very text has it elsewhere and does not need the edge there.
    as_split = {*starts} - {starts[first] for first in given.sentences or ()}
    for place in {*_recall(edges.table.values, text).tolist()} - as_split:
        _doubt(edges, text, place)


def recall_edges(edges: EdgeMemory, given: Input) -> list[tuple[int, int]]:
    """Spans that would cut or join a text just where that is remembered."""
    offsets, spans = given.offsets or [], []
    if edges.entries[0] and offsets:
        for place in _recall(edges.table.values, new_text(given.text or "", [])).tolist():
            token = bisect_left(offsets, (place + 1,)) - 1
            start, end = offsets[token]
            if start < place < end or (token > 0 and place == start):
                spans.append((place if start < place else offsets[token - 1][0], end))
    return spans


@kernel
def _keep(edges: EdgeMemory, text: Text, place: int) -> None:
    phrases, context = Phrases(edges.table.values, _PROBES), _context_key(text, place)
    if find(phrases, context) == NO_ROW:
        touch(edges.table, claim(phrases, context))
        row = claim(phrases, _word_key(text, place))
        phrases.values[row, VALUE] += not _is_inside_a_word(text, place)
        touch(edges.table, row)
        edges.entries[0] += 1


@kernel
def _doubt(edges: EdgeMemory, text: Text, place: int) -> None:
    row = claim(Phrases(edges.table.values, _PROBES), _word_key(text, place))
    edges.table.values[row, VALUE] = 0
    touch(edges.table, row)


@kernel
def _recall(values: NDArray[np.float32], text: Text) -> NDArray[np.int32]:
    phrases, places, count = Phrases(values, _PROBES), np.empty(len(text.codes), np.int32), 0
    for place in range(1, len(text.codes)):
        row = find(phrases, _word_key(text, place)) if text.codes[place] > _SPACE else NO_ROW
        if row != NO_ROW and (
            values[row, VALUE] >= _GENERAL_FROM
            or find(phrases, _context_key(text, place)) != NO_ROW
        ):
            places[count], count = place, count + 1
    return places[:count]


@inlined
def _is_inside_a_word(text: Text, place: int) -> bool:
    before, after = text.characters[text.codes[place - 1], 1], text.characters[text.codes[place], 1]
    return after < CASELESS and (before == after or (before == _UPPER and after == _LOWER))


@inlined
def _word_key(text: Text, place: int) -> np.uint64:
    """The folded end of the word before a place, and the shape of the character after it."""
    end = place
    while end and text.codes[end - 1] <= _SPACE:
        end -= 1
    key = mix(np.uint64(end < place), text.characters[text.codes[place], 1])
    for at in range(end - 1, max(end - _WORD, 0) - 1, -1):
        if text.codes[at] <= _SPACE:
            break
        key = mix(key, text.characters[text.codes[at], 0])
    return key


@inlined
def _context_key(text: Text, place: int) -> np.uint64:
    key = np.uint64(_CONTEXT + min(place, _CONTEXT))
    for at in range(max(place - _CONTEXT, 0), min(place + _CONTEXT, len(text.codes))):
        key = mix(key, text.codes[at])
    return key
