"""A linear-chain CRF of first or second order, as a log-linear structure.

With K labels, a state is the last `order` labels read as a number in base K. A move goes from
the state (oldest, kept) to the state (kept, label); in the first order `kept` is empty, and so 0.
Parts form a matrix with a column for each state reached: a row for each token, then a row for
each `oldest` label, which holds the moves.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inner
from streaming_bls.policies.structure import Parts, PerPart, Rows
from streaming_bls.weights.lanes import LANES, load, prefetch, splat, store
from streaming_bls.weights.random import Random, draw

# A part counts as no more than this far below its best rival, so that under any weights some
# legal path keeps a mass that double precision can hold.
_LARGEST_GAP = 100.0

Cube = NDArray[np.float64]


class Chart(NamedTuple):
    forward: Cube  # [tokens read, kept, label]: each slice sums to 1.
    emissions: Cube  # [token, kept, label], divided by what normalises `forward` there.
    moves: Cube  # [oldest, kept, label], 0 where not allowed.


class Trellis(NamedTuple):
    """A row of weights has one for each label and, in the second order, then one for each state."""

    rows: NDArray[np.int32]  # The first K belong to the `oldest` labels.
    slots: NDArray[np.int32]  # [token, attribute]: indices into `rows`.
    allowed: NDArray[np.bool_]  # [oldest, kept, label]
    start: int  # The state before the first token.

    def score_parts(self, weights: Rows) -> PerPart:
        tokens, (labels, kept_count, _) = len(self.slots), self.allowed.shape
        sums = np.empty((tokens + labels, weights.shape[1]), np.float32)
        _sum_rows(self.rows, self.slots, weights, sums)
        scores = np.empty((len(sums), kept_count, labels))
        for position in range(len(sums)):
            for kept in range(kept_count):
                for label in range(labels):
                    score = sums[position, label]
                    if kept_count > 1:
                        score += sums[position, (kept + 1) * labels + label]
                    scores[position, kept, label] = score
        return scores.reshape(scores.size)

    def sum_features(self, amounts: PerPart, width: int) -> Rows:
        tokens, (labels, kept_count, _) = len(self.slots), self.allowed.shape
        by_state = amounts.reshape((tokens + labels, kept_count, labels))
        by_position = np.zeros((len(by_state), width), np.float32)
        for position in range(len(by_state)):
            for kept in range(kept_count):
                for label in range(labels):
                    amount = by_state[position, kept, label]
                    by_position[position, label] += amount
                    if kept_count > 1:
                        by_position[position, (kept + 1) * labels + label] = amount
        features = np.zeros((len(self.rows), width), np.float32)
        _spread_rows(self.slots, by_position, features)
        return features

    def inside(self, scores: PerPart) -> tuple[float, Chart]:
        tokens, (labels, kept_count, _) = len(self.slots), self.allowed.shape
        states = kept_count * labels
        masses = np.empty(len(scores))
        log_z = tokens * _exponentiate(scores, masses, tokens * states, len(scores))
        for token in range(tokens):
            log_z += _exponentiate(scores, masses, token * states, (token + 1) * states)
        by_state = masses.reshape((tokens + labels, kept_count, labels))
        forward = np.zeros((tokens + 1, kept_count, labels))
        forward[0, self.start // labels, self.start % labels] = 1.0
        chart = Chart(forward, by_state[:tokens], by_state[tokens:])
        by_move = forward.reshape((tokens + 1, labels, kept_count))
        return log_z + _run_forward(chart, by_move, self.allowed), chart

    def sample(self, chart: Chart, random: Random) -> Parts:
        tokens, (labels, kept_count, _) = len(self.slots), self.allowed.shape
        states = kept_count * labels
        forward = chart.forward.reshape((tokens + 1, states))
        parts, masses = np.empty(2 * tokens, np.int32), np.empty(labels)
        state = draw(forward[tokens], random)
        for token in range(tokens - 1, -1, -1):
            kept, label = divmod(state, labels)
            for oldest in range(labels):
                move = chart.moves[oldest, kept, label]
                masses[oldest] = forward[token, oldest * kept_count + kept] * move
            oldest = draw(masses, random)
            parts[token] = token * states + state
            parts[tokens + token] = (tokens + oldest) * states + state
            state = oldest * kept_count + kept
        return parts

    def expect(self, chart: Chart) -> PerPart:
        tokens, (labels, kept_count, _) = len(self.slots), self.allowed.shape
        expected = np.zeros((tokens + labels, kept_count, labels))
        backward = np.ones((tokens + 1, kept_count, labels))
        by_move = (tokens + 1, labels, kept_count)
        _run_backward(
            chart, chart.forward.reshape(by_move), backward, backward.reshape(by_move), expected
        )
        return expected.reshape(expected.size)

    def decode(self, scores: PerPart) -> Parts:
        tokens, (labels, kept_count, _) = len(self.slots), self.allowed.shape
        states = kept_count * labels
        by_state = scores.reshape((tokens + labels, kept_count, labels))
        best = np.full((tokens + 1, kept_count, labels), -np.inf)
        best[0, self.start // labels, self.start % labels] = 0.0
        came_from = np.zeros((tokens, kept_count, labels), np.int64)
        by_move = best.reshape((tokens + 1, labels, kept_count))
        _run_viterbi(by_state, self.allowed, best, by_move, came_from)
        parts = np.empty(2 * tokens, np.int32)
        state = best[tokens].argmax()
        for token in range(tokens - 1, -1, -1):
            kept, label = divmod(state, labels)
            oldest = came_from[token, kept, label]
            parts[token] = token * states + state
            parts[tokens + token] = (tokens + oldest) * states + state
            state = oldest * kept_count + kept
        return parts


@inner
def _sum_rows(rows: NDArray[np.int32], slots: NDArray[np.int32], weights: Rows, sums: Rows) -> None:
    for row in rows:
        prefetch(weights[np.uint32(row)].ctypes.data)
    for start in range(0, weights.shape[1], LANES):
        for token in range(len(slots)):
            total = splat(0)
            for slot in slots[token]:
                total = total + load(weights[np.uint32(rows[np.uint32(slot)])], start)
            store(sums[token], start, total)
        for oldest in range(len(sums) - len(slots)):
            store(sums[len(slots) + oldest], start, load(weights[rows[oldest]], start))


@inner
def _spread_rows(slots: NDArray[np.int32], by_position: Rows, features: Rows) -> None:
    for start in range(0, features.shape[1], LANES):
        for token in range(len(slots)):
            amounts = load(by_position[token], start)
            for slot in slots[token]:
                row = features[np.uint32(slot)]
                store(row, start, load(row, start) + amounts)
        for oldest in range(len(by_position) - len(slots)):
            store(features[oldest], start, load(by_position[len(slots) + oldest], start))


@inner
def _exponentiate(scores: PerPart, masses: PerPart, start: int, end: int) -> float:
    """Set a range of `masses` to exp(score - highest), and return that highest score."""
    highest = -np.inf
    for part in range(start, end):
        highest = max(highest, scores[part])
    for part in range(start, end):
        masses[part] = np.exp(max(scores[part] - highest, -_LARGEST_GAP))
    return highest


# Below, an array named `..._by_move` is a view of another as [tokens read, oldest, kept].


@inner
def _run_forward(chart: Chart, forward_by_move: Cube, allowed: NDArray[np.bool_]) -> float:
    """Complete the chart, and return the log of the mass that normalising took out."""
    forward, emissions, moves = chart
    labels, kept_count, _ = moves.shape
    for oldest in range(labels):
        for kept in range(kept_count):
            for label in range(labels):
                moves[oldest, kept, label] *= allowed[oldest, kept, label]
    log_mass = 0.0
    for token in range(len(emissions)):
        total = 0.0
        for kept in range(kept_count):
            for oldest in range(labels):
                mass = forward_by_move[token, oldest, kept]
                for label in range(labels):
                    forward[token + 1, kept, label] += mass * moves[oldest, kept, label]
            for label in range(labels):
                total += forward[token + 1, kept, label] * emissions[token, kept, label]
        for kept in range(kept_count):
            for label in range(labels):
                emissions[token, kept, label] /= total
                forward[token + 1, kept, label] *= emissions[token, kept, label]
        log_mass += np.log(total)
    return log_mass


@inner
def _run_backward(
    chart: Chart, forward_by_move: Cube, backward: Cube, backward_by_move: Cube, expected: Cube
) -> None:
    forward, emissions, moves = chart
    tokens, (labels, kept_count, _) = len(emissions), moves.shape
    for token in range(tokens - 1, -1, -1):
        for kept in range(kept_count):
            for label in range(labels):
                ahead = backward[token + 1, kept, label]
                expected[token, kept, label] = forward[token + 1, kept, label] * ahead
                backward[token + 1, kept, label] = emissions[token, kept, label] * ahead
            for oldest in range(labels):
                mass, total = forward_by_move[token, oldest, kept], 0.0
                for label in range(labels):
                    onward = moves[oldest, kept, label] * backward[token + 1, kept, label]
                    expected[tokens + oldest, kept, label] += mass * onward
                    total += onward
                backward_by_move[token, oldest, kept] = total


@inner
def _run_viterbi(
    scores: Cube,
    allowed: NDArray[np.bool_],
    best: Cube,
    best_by_move: Cube,
    came_from: NDArray[np.int64],
) -> None:
    tokens, kept_count, labels = came_from.shape
    for token in range(tokens):
        for kept in range(kept_count):
            for oldest in range(labels):
                so_far = best_by_move[token, oldest, kept]
                for label in range(labels):
                    score = so_far + scores[tokens + oldest, kept, label]
                    if allowed[oldest, kept, label] and score > best[token + 1, kept, label]:
                        best[token + 1, kept, label] = score
                        came_from[token, kept, label] = oldest
            for label in range(labels):
                best[token + 1, kept, label] += scores[token, kept, label]
