"""The likelihood of a sentence's evidence, and the step that raises it.

At every state that the posterior passes through, the gradient is the policy's distribution over
actions minus the posterior's.
"""

import math
from typing import NamedTuple

import numpy as np

from streaming_bls.compiled import inlined
from streaming_bls.events.judgement import RIGHT
from streaming_bls.learners.marginal.discovery import favour_untried
from streaming_bls.learners.search.training_batch import SKIP_BELOW, TrainingBatch, update_policy_by
from streaming_bls.policies.calibration import confidence
from streaming_bls.policies.posterior import NO_EDGE, Lattice, build_lattice, outlook, weigh_actions
from streaming_bls.tasks.evidence import CERTAIN, Evidence
from streaming_bls.weights.adagrad import AdaGrad, slowed
from streaming_bls.weights.rows import Row
from streaming_bls.weights.table import Table

_SETTLED_BELIEF = 1 - SKIP_BELOW / 2
_HISTORY = 2  # The labels that a state remembers.


class Step(NamedTuple):
    optimiser: AdaGrad
    weight: float
    rejected: (
        bool  # Whether all that is known is that the output which the evidence names is wrong.
    )


@inlined
def settle(batch: TrainingBatch, sentence: int, shown: Row, evidence: Evidence) -> None:
    """Most tokens were shown with great confidence and confirmed, and need no second look."""
    starts, sure = batch.search.words.starts, confidence(batch.calibration, _SETTLED_BELIEF)
    confirmed = _HISTORY  # After a label in doubt, the state is not the one that was shown.
    for token in range(starts[sentence], starts[sentence + 1]):
        is_right = (batch.marks.verdicts[token] == RIGHT) & (evidence.weights[token] >= CERTAIN)
        confirmed = (confirmed + 1) * is_right
        evidence.settled[token] = (confirmed > _HISTORY) & (shown[token] >= sure)


@inlined
def learn_sentence(
    batch: TrainingBatch,
    evidence: Evidence,
    sentence: int,
    step: Step,
    lattice: Lattice,
    trials: Table,
) -> None:
    search, starts = batch.search, batch.search.words.starts
    if step.rejected:
        for token in range(starts[sentence], starts[sentence + 1]):
            evidence.weights[token] = CERTAIN
    search.system.prepare(evidence, starts[sentence], starts[sentence + 1])
    nodes = build_lattice(search, batch.scorer, evidence, sentence, lattice)
    # With P the probability of the output, the gradient of log(1 - P) is that of log P, times this.
    scale = -_odds(lattice, nodes) if step.rejected else 1.0
    # AdaGrad undoes the scale of a gradient, so the weight goes into the rate too.
    optimiser, root = slowed(step.optimiser, step.weight), math.sqrt(step.weight)
    for node in range(nodes):
        # Among many untried labels, crossing out the best moves little, and still matters.
        enough = min(SKIP_BELOW, lattice.nodes[node].favourite / 2)
        if abs(scale) * _disagreement(lattice, node) > enough:
            _write_gradient(batch, evidence, lattice, node, scale * root, trials)
            update_policy_by(batch, node, lattice.policy, optimiser)


@inlined
def _odds(lattice: Lattice, nodes: int) -> float:
    """The policy's odds on the one output that a lattice holds."""
    probability = 1.0
    for node in lattice.nodes[:nodes]:
        probability *= node.agreement**node.mass
    return probability / (max(1 - probability, 0.0) + 1e-3)


@inlined
def _disagreement(lattice: Lattice, node: int) -> float:
    """How much probability the evidence moves at a node, at most."""
    here = lattice.nodes[node]
    moved, index = 1 - here.agreement, here.last_edge
    while index != NO_EDGE:
        edge = lattice.edges[index]
        moved += edge.share * abs(outlook(lattice, edge.target) / here.future - 1) / 2
        index = edge.previous
    return here.mass * moved


@inlined
def _write_gradient(
    batch: TrainingBatch,
    evidence: Evidence,
    lattice: Lattice,
    node: int,
    scale: float,
    trials: Table,
) -> None:
    """It takes the place of `lattice.policy`."""
    here, gradient, posterior = lattice.nodes[node], lattice.policy, lattice.posterior
    weigh_actions(batch.search, batch.scorer, evidence, node, lattice)
    index = here.last_edge
    while index != NO_EDGE:
        edge = lattice.edges[index]
        posterior[edge.action] *= min(outlook(lattice, edge.target) / here.future, 1e30)
        index = edge.previous
    if len(trials.flags):
        favour_untried(batch.search, trials, evidence, node, posterior)
    total = np.float32(0)
    for action in range(len(posterior)):
        total += posterior[action]
    mass, share = np.float32(scale * here.mass), np.float32(1 / total)
    for action in range(len(posterior)):
        gradient[action] = mass * (gradient[action] - share * posterior[action])
