"""Learning from an oracle along a path that the policy helps steer: DAgger (Ross et al. 2011)."""

import numpy as np
from numpy.typing import NDArray

from streaming_bls.borrowing import borrow
from streaming_bls.compiled import kernel
from streaming_bls.learners.search.training_batch import (
    SKIP_BELOW,
    TrainingBatch,
    audit,
    is_audited,
    update_lexicon,
    update_policy,
)
from streaming_bls.policies.search import begin, score
from streaming_bls.tasks.evidence import Evidence
from streaming_bls.weights.random import uniform
from streaming_bls.weights.rows import best_action, keep_cheapest, softmax

_BETA = 0.8  # How often the path takes the oracle's action rather than the policy's.


@kernel
def imitate(
    batch: TrainingBatch, evidence: Evidence, order: NDArray[np.int64], calibrating: bool
) -> None:
    """At each state reached, raise the probability of the cheapest actions."""
    batch = borrow(batch)
    search, scorer, system = batch.search, batch.scorer, batch.search.system
    rows = np.empty((3, len(scorer.scores)), np.float32)
    cheapest, gradient, target = rows[0], rows[1], rows[2]
    no_confidences = np.empty(0, np.float32)
    for sentence in order:
        if calibrating and is_audited(batch, sentence):
            audit(batch, sentence)
        system.prepare(evidence, search.words.starts[sentence], search.words.starts[sentence + 1])
        for step in range(begin(search, sentence)):
            mask = system.masks[system.legal(search.states, step)]
            score(search, scorer, step)
            system.costs(search.states, step, evidence, cheapest)
            keep_cheapest(cheapest, mask)
            action = best_action(scorer.scores, cheapest if uniform(batch.random) < _BETA else mask)
            softmax(scorer.scores, cheapest, 1.0, target)
            softmax(scorer.scores, mask, 1.0, gradient)
            distance = np.float32(0)
            for other in range(len(mask)):
                gradient[other] -= target[other]
                distance += abs(gradient[other])
            if distance > 2 * SKIP_BELOW:
                update_policy(batch, step, gradient)
            system.apply(search.states, step, action, step + 1)
        update_lexicon(batch, evidence, sentence, no_confidences)
