"""The update of `marginal`, once feedback has become marks.

At every state that the posterior passes through, the gradient is the policy's distribution over
actions minus the posterior's.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int64
from numpy.typing import NDArray

from streaming_bls.compiled import Held, inlined, kernel
from streaming_bls.events.judgement import RIGHT
from streaming_bls.features.lexicon import credit_of_dissent
from streaming_bls.features.templates import POSITION
from streaming_bls.features.words import Words
from streaming_bls.learners.marginal.bounds import (
    COUNTED_FROM,
    MEMORISED_FROM,
    UNBOUNDED,
    Balance,
    Bounds,
    bounded,
    bounds_of,
    one_sided,
    trust_at,
)
from streaming_bls.learners.marginal.discovery import count_trials, favour_untried
from streaming_bls.learners.marginal.misses import (
    Misses,
    count_drift,
    count_misses,
    report_rate,
    reread_gaps,
    weigh_passed_over,
)
from streaming_bls.learners.marginal.noise import (
    CERTAIN,
    Tallies,
    flip_rate,
    tally,
    weigh_marks,
)
from streaming_bls.learners.marginal.ratings import (
    NO_LOSS,
    Ratings,
    says_only_imperfect,
    weigh_rating,
)
from streaming_bls.learners.search.training_batch import (
    SKIP_BELOW,
    TrainingBatch,
    calibrate_by_marks,
    is_audited,
    update_lexicon,
    update_policy_by,
    with_events,
)
from streaming_bls.overrides.corrections import Memory, memorise
from streaming_bls.policies.calibration import confidence
from streaming_bls.policies.posterior import (
    NO_EDGE,
    Lattice,
    build_lattice,
    new_lattice,
    outlook,
    weigh_actions,
)
from streaming_bls.policies.rollout import roll_out
from streaming_bls.tasks.evidence import UNKNOWN_VALUE, Evidence, LossReading, Marks, new_evidence
from streaming_bls.weights.rows import Row
from streaming_bls.weights.table import Table

_BEAM = 8
_PRUNE_BELOW = 1e-3
_SETTLED_BELIEF = 1 - SKIP_BELOW / 2
_HISTORY = 2  # The labels that a state remembers.


class Users(NamedTuple):
    """What is known of those who judged a batch."""

    guarded: bool  # Whether the safeguards are on.
    shares: NDArray[np.float64]  # For each sentence, the most of its weight that it may have.
    one_sided: NDArray[np.float64]
    shown: Row  # The confidence that each token was shown with.
    tallies: Tallies
    misses: Misses
    balance: Balance


class Lasting(NamedTuple):
    """What the kernel reads that is the same from one batch to the next."""

    batch: TrainingBatch  # Of no events.
    guarded: bool
    tallies: Tallies
    misses: Misses
    balance: Balance
    reading: LossReading
    histograms: NDArray[np.float64]
    trials: Table
    corrections: Memory


@kernel
def hold_lasting(lasting: Lasting) -> Held[Lasting]:
    return Held(lasting)


@kernel
def study_events(
    held: Held[Lasting],
    attributes: NDArray[np.uint32],
    starts: NDArray[np.int32],
    verdicts: NDArray[np.int8],
    named: NDArray[np.int32],
    shown_values: NDArray[np.int32],
    shown: Row,
    of_events: NDArray[np.float64],
    earlier_events: int,
) -> NDArray[np.float64]:
    """`of_events` has four numbers for each: its loss, what one error adds to that, the most of
    its weight that it may have, and whether it names only errors."""
    blank, guarded, tallies, misses, balance, reading, histograms, trials, corrections = held.value
    marks, numbers = Marks(verdicts, named, shown_values), of_events.reshape(-1, 4)
    batch = with_events(blank, Words(attributes, starts), marks, int64(_BEAM), earlier_events)
    users = Users(guarded, numbers[:, 2], numbers[:, 3], shown, tallies, misses, balance)
    search, ratings = batch.search, Ratings(numbers, reading, histograms)
    steps = len(search.states) // _BEAM
    lattice = new_lattice(steps, len(batch.scorer.scores), _BEAM, _PRUNE_BELOW)
    evidence = new_evidence(marks.named, np.empty(len(marks.named), np.float32))
    scratch, said = np.empty((4, steps)), marks.verdicts.copy()
    outside = corrections.outside
    for sentence, most in enumerate(users.shares):
        if not most:
            continue
        first, end = starts[sentence], starts[sentence + 1]
        bounds = UNBOUNDED
        if users.guarded:
            bounds = bounds_of(marks, users.shown, first, end, most)
        biased = users.one_sided[sentence] > 0 and bounds.errors > 0
        if biased:
            bounds = one_sided(bounds, marks, first, end, outside, users.balance)
        if bounds.errors and bounds.share >= MEMORISED_FROM:
            tenant = int64(search.tenants.keys[first] if len(search.tenants.keys) else 0)
            memorise(corrections, search.words, marks, search.lexicon, sentence, tenant)
        rejected = says_only_imperfect(ratings, sentence)
        is_rating = ratings.losses[sentence, 0] != NO_LOSS
        if is_rating:
            weigh_rating(batch, ratings, sentence, scratch, evidence)
        else:
            counted = bounds.share >= COUNTED_FROM and not biased
            _weigh(batch, users, said, sentence, outside, counted, evidence)
            _settle(batch, sentence, users.shown, evidence)
        push = _learn_sentence(
            batch, evidence, sentence, rejected, lattice, trials, bounds, outside
        )
        if outside != UNKNOWN_VALUE and not (is_rating or biased):
            count_drift(misses, push)
        if not rejected and bounds.share >= COUNTED_FROM:
            update_lexicon(batch, evidence, sentence, users.shown[: len(said) * users.guarded])
            if len(trials.flags):
                count_trials(search, trials, evidence, sentence)
    return batch.progress


@inlined
def _weigh(
    batch: TrainingBatch,
    users: Users,
    said: NDArray[np.int8],
    sentence: int,
    outside: int,
    counted: bool,
    evidence: Evidence,
) -> None:
    """Turn a sentence's marks into evidence, by what is known of the users."""
    first, end = batch.search.words.starts[sentence], batch.search.words.starts[sentence + 1]
    audited, reported = counted and is_audited(batch, sentence), 1.0
    if audited:
        roll_out(batch.search, batch.scorer, batch.own, sentence, int64(0))
    if outside != UNKNOWN_VALUE:
        if audited and not users.shown[first]:
            _own_confidences(batch, first, end, users.shown)
        if counted:
            count_misses(batch, users.shown, first, end, outside, users.misses)
        reported = report_rate(users.misses) if users.guarded else 1.0
        reread_gaps(batch.marks, first, end, outside, reported)
    if audited:
        unseen = outside if reported < 1 else UNKNOWN_VALUE
        calibrate_by_marks(batch, sentence, flip_rate(users.tallies), unseen)
        tally(batch, sentence, users.tallies)
    weigh_marks(batch, sentence, flip_rate(users.tallies), evidence)
    if reported < 1:
        weigh_passed_over(said, batch.marks, first, end, users.misses, evidence)


@inlined
def _own_confidences(batch: TrainingBatch, first: int, end: int, shown: Row) -> None:
    """Another system's output has no confidences, so take the policy's where it agrees."""
    for token in range(first, end):
        if batch.own.values[token] == batch.marks.shown[token]:
            shown[token] = confidence(batch.calibration, batch.own.belief[token])


@inlined
def _settle(batch: TrainingBatch, sentence: int, shown: Row, evidence: Evidence) -> None:
    """Most tokens were shown with great confidence and confirmed, and need no second look."""
    starts, sure = batch.search.words.starts, confidence(batch.calibration, _SETTLED_BELIEF)
    confirmed = _HISTORY  # After a label in doubt, the state is not the one that was shown.
    for token in range(starts[sentence], starts[sentence + 1]):
        is_right = (batch.marks.verdicts[token] == RIGHT) & (evidence.weights[token] >= CERTAIN)
        confirmed = (confirmed + 1) * is_right
        evidence.settled[token] = (confirmed > _HISTORY) & (shown[token] >= sure)


@inlined
def _learn_sentence(
    batch: TrainingBatch,
    evidence: Evidence,
    sentence: int,
    rejected: bool,
    lattice: Lattice,
    trials: Table,
    bounds: Bounds,
    outside: int,
) -> float:
    """Gives the sum of the gradients for the action `outside`, if the task has one."""
    search, starts, push = batch.search, batch.search.words.starts, 0.0
    if rejected:
        for token in range(starts[sentence], starts[sentence + 1]):
            evidence.weights[token] = CERTAIN
    search.system.prepare(evidence, starts[sentence], starts[sentence + 1])
    nodes = build_lattice(search, batch.scorer, evidence, sentence, lattice)
    # With P the probability of the output, the gradient of log(1 - P) is that of log P, times this.
    scale = -_odds(lattice, nodes) if rejected else 1.0
    for node in range(nodes):
        # Among many untried labels, crossing out the best moves little, and still matters.
        enough = min(SKIP_BELOW, lattice.nodes[node].favourite / 2)
        if abs(scale) * _disagreement(lattice, node) > enough:
            _move_to_posterior(batch, evidence, lattice, node, scale, trials, bounds)
            if outside != UNKNOWN_VALUE:
                push += lattice.policy[outside]
    return push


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
def _move_to_posterior(
    batch: TrainingBatch,
    evidence: Evidence,
    lattice: Lattice,
    node: int,
    scale: float,
    trials: Table,
    bounds: Bounds,
) -> None:
    here, gradient, posterior = lattice.nodes[node], lattice.policy, lattice.posterior
    search, credit = batch.search, 1.0
    if len(search.lexicon.entries.flags):
        token = search.states[node, POSITION]
        credit = credit_of_dissent(
            search.lexicon, search.words.attributes[token], batch.marks.shown[token]
        )
    trust = trust_at(bounds, here.favourite, here.agreement, credit)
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
    mass, share = np.float32(scale * here.mass * math.sqrt(trust)), np.float32(1 / total)
    for action in range(len(posterior)):
        gradient[action] = mass * (gradient[action] - share * posterior[action])
    update_policy_by(batch, node, gradient, bounded(batch.optimiser, bounds, trust))
