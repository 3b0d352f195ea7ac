"""How many of the errors users report, and so what their silence about a token is worth.

Where the policy's two best actions are all but tied, about half of its answers are wrong, however
well or badly it is calibrated. So the share of ties that users fault gives the share r of errors
that they report, and a token that they leave alone is 1 / (1 - r) times likelier to be right.
Spans and gaps each have their own r.
"""

import math

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined, inner
from streaming_bls.events.judgement import RIGHT, UNJUDGED, WRONG
from streaming_bls.features.templates import NO_TOKEN
from streaming_bls.learners.marginal.complaints import Sample, is_fair
from streaming_bls.learners.marginal.sentences import FAULTS, SPANS
from streaming_bls.learners.search.training_batch import TrainingBatch
from streaming_bls.policies.rollout import first_step
from streaming_bls.policies.search import score
from streaming_bls.tasks.evidence import CERTAIN, Evidence, Marks
from streaming_bls.weights.state import State

_FAULTED, _SEEN = range(2)
_TIED_FROM = 0.5  # The runner-up's probability over the best action's.
_WRONG_AMONG_TIES = 0.4  # At the least, so that users who report everything are seen to.
_MEMORY_TIES, _PRIOR_TIES = 40, 3
# What an event leaves unjudged is held where it is, or a model drifts towards the side that is
# never contradicted. Gaps are held as firmly as the spans beside them are confirmed, up to the
# first weight. The second is for the rest of a sentence whose event names only faults.
_HOLD_OF_GAPS, _HOLD_BESIDE_FAULTS = 0.5, 3.0

Ties = NDArray[np.float64]  # Those faulted and those seen lately: first the others, then gaps.


def new_ties(state: State) -> Ties:
    return state.array("ties", np.zeros((2, 2)), served=False)


@inlined
def report_rate(ties: Ties, of_gaps: bool) -> float:
    faulted, seen = ties[int(of_gaps), _FAULTED], ties[int(of_gaps), _SEEN]
    return min((faulted + _PRIOR_TIES / 2) / (seen + _PRIOR_TIES) / _WRONG_AMONG_TIES, 1.0)


@inner
def count_ties(
    batch: TrainingBatch, sentence: int, sample: Sample, outside: int, bias: float, ties: Ties
) -> None:
    """Count those of a sentence that the policy has just answered again."""
    search, own, marks = batch.search, batch.own, batch.marks
    offset, last = first_step(search, sentence), NO_TOKEN
    of_gap = 2 / (1 + math.exp(bias))  # A gap that ties in spite of a bias is less often wrong.
    of_other = 1 / search.system.steps_per_token  # In a tree, either of two tokens may pay for it.
    for step in range((sample.end - sample.first) * search.system.steps_per_token):
        if own.probabilities[offset + step] > 1 / (1 + _TIED_FROM):
            continue
        token, _ = search.system.at_stake(search.states, step)
        if token in (NO_TOKEN, last) or own.values[token] != marks.shown[token]:
            continue
        is_known = marks.verdicts[token] != UNJUDGED and is_fair(sample, token)
        if is_known and _is_tied(batch, step, own.actions[offset + step]):
            is_gap = marks.shown[token] == outside
            last, counts = token, ties[int(is_gap)]
            counts[_FAULTED] += (marks.verdicts[token] > RIGHT) - counts[_FAULTED] / _MEMORY_TIES
            counts[_SEEN] += (of_gap if is_gap else of_other) - counts[_SEEN] / _MEMORY_TIES


@inlined
def _is_tied(batch: TrainingBatch, state: int, best: int) -> bool:
    search, scores = batch.search, batch.scorer.scores
    score(search, batch.scorer, state)
    mask = search.system.masks[search.system.legal(search.states, state)]
    for action in range(len(mask)):
        if mask[action] and action != best and scores[action] > scores[best] + math.log(_TIED_FROM):
            return True
    return False


@inner
def weigh_marks(
    marks: Marks,
    sample: Sample,
    outside: int,
    rates: tuple[float, float],
    flipped: float,
    judges: int,
    evidence: Evidence,
) -> None:
    """`rates` are those of reports, outside gaps and in them. Nobody types a correction by
    accident, so only plain marks may be `flipped`."""
    trust = min(math.log((1 - flipped) / flipped), CERTAIN) if flipped else CERTAIN
    of_other, of_gap = min(trust, -math.log1p(-rates[0])), min(trust, -math.log1p(-rates[1]))
    unjudged = min(of_other, _HOLD_OF_GAPS) * (judges == SPANS)
    unjudged += _HOLD_BESIDE_FAULTS * (judges == FAULTS)
    for token in range(sample.first, sample.end):
        verdict, shown, weight = marks.verdicts[token], marks.shown[token], unjudged
        if verdict == RIGHT:
            weight = of_gap if shown == outside else of_other
        elif verdict == WRONG:
            weight = -trust
        elif verdict != UNJUDGED:
            weight = CERTAIN
        evidence.weights[token] = weight
