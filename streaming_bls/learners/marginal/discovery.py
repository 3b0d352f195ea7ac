"""Finding the right label of a word from crossed-out ones alone.

Left to itself the posterior hands a crossed-out label's probability to the runner-up, and can go
round a few wrong labels for ever. So for each word that has been crossed out, the learner counts
which labels were tried and how they fared. Labels that keep failing lose their claim, and the more
often the word is wrong, the more every other label gains: that is how an unseen label is found.
"""

import math

from streaming_bls.compiled import inlined
from streaming_bls.features.templates import POSITION
from streaming_bls.features.words import word_slot
from streaming_bls.policies.search import Search
from streaming_bls.tasks.evidence import Evidence
from streaming_bls.weights.rows import Row
from streaming_bls.weights.table import Table, touch

TRIAL_BITS = 16
_PENALTY = 0.4  # Of log probability, for each failure that no success offsets.
_FLOOR = 0.002  # The probability that every label gains on a word that is always wrong.
_KEPT = 0.99  # Of a word's counts at each failure, so that an old one is not held for ever.
_PATIENCE = 6.0  # The floor is at half height after this many failures.


@inlined
def count_trials(search: Search, trials: Table, evidence: Evidence, sentence: int) -> None:
    """A row holds each label's successes, then each label's failures."""
    width = trials.values.shape[1] // 2
    for token in range(search.words.starts[sentence], search.words.starts[sentence + 1]):
        row, weight = _row(search, trials, token), evidence.weights[token]
        if evidence.named[token] >= 0 and (weight < -1 or (weight > 1 and trials.flags[row])):
            for at in range(2 * width * (weight < 0)):
                trials.values[row, at] *= _KEPT
            trials.values[row, evidence.named[token] + width * (weight < 0)] += 1
            touch(trials, row)


@inlined
def favour_untried(
    search: Search, trials: Table, evidence: Evidence, state: int, posterior: Row
) -> None:
    """If a state's token was crossed out, share out anew what the other labels have."""
    token = search.states[state, POSITION]
    if evidence.weights[token] >= -1:
        return
    mask = search.system.masks[search.system.legal(search.states, state)]
    counts, shown = trials.values[_row(search, trials, token)], evidence.named[token]
    successes, failures = counts[: len(mask)], counts[len(mask) :]
    failed = tried = before = after = 1e-30
    for label in range(len(mask)):
        failed += failures[label]
        tried += failures[label] + successes[label]
        before += posterior[label] * (label != shown)
    floor = _FLOOR * failed / (tried + _PATIENCE)
    for label in range(len(mask)):
        if label != shown:
            claim = math.exp(-min(_PENALTY * failures[label] / (1 + successes[label]), 20.0))
            posterior[label] = (posterior[label] / before + floor * mask[label]) * claim
            after += posterior[label]
    for label in range(len(mask)):
        if label != shown:
            posterior[label] *= before / after


@inlined
def _row(search: Search, trials: Table, token: int) -> int:
    return word_slot(search.words.attributes[token], len(trials.flags))
