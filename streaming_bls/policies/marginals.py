"""The chance of each label at each token, over all the outputs that a policy might give.

Its best output says little of a span that it missed: once the first token is outside, so are the
rest. Summed over the other paths, the later tokens keep the chance of the first.
"""

import numpy as np
from numba import boolean, int64
from numpy.typing import NDArray

from streaming_bls.borrowing import borrow
from streaming_bls.compiled import kernel
from streaming_bls.policies.search import Search, begin, new_scorer, score, with_room
from streaming_bls.weights.rows import fill, softmax

BEAM = 6
NEGLIGIBLE = 1e-4


def label_chances(
    search: Search, values: NDArray[np.float32], sharpness: float
) -> NDArray[np.float32]:
    """A row for each token. Paths that end in one label go on as the likeliest of them."""
    return _sum_paths(with_room(search, BEAM), values, sharpness)


@kernel
def _sum_paths(
    search: Search, values: NDArray[np.float32], sharpness: float
) -> NDArray[np.float32]:
    search = borrow(search)
    system, starts, width = search.system, search.words.starts, values.shape[1]
    scorer = new_scorer(values, sharpness, boolean(True))
    chances = np.zeros((starts[-1], width), np.float32)
    own, most = np.empty(width, np.float32), np.empty(width, np.float32)
    sources, masses = np.zeros(width, np.int64), np.empty(BEAM, np.float32)
    for sentence in range(len(starts) - 1):
        begin(search, int64(sentence))
        first, alive = int64(0), int64(1)  # The states take turns in two runs of rows.
        masses[0] = 1
        for token in range(starts[sentence], starts[sentence + 1]):
            fill(most, 0)
            for state in range(first, first + alive):
                score(search, scorer, state)
                mask = system.masks[system.legal(search.states, state)]
                softmax(scorer.scores, mask, sharpness, own)
                for label in range(width):
                    mass = masses[state - first] * own[label]
                    chances[token, label] += mass
                    if mass > most[label]:
                        most[label], sources[label] = mass, state
            first, alive, total = BEAM - first, int64(0), np.float32(0)
            for label in range(width):
                own[label] = chances[token, label]
            while alive < BEAM:
                best = int64(np.argmax(own))
                if own[best] < NEGLIGIBLE:
                    break
                system.apply(search.states, sources[best], best, first + alive)
                masses[alive] = own[best]
                total, alive, own[best] = total + own[best], alive + 1, 0
            for state in range(alive):
                masses[state] /= total
    return chances
