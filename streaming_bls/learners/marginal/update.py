"""The kernel of `marginal`: for each sentence, weigh the evidence, keep the counts, and step."""

from typing import NamedTuple

import numpy as np
from numba import boolean, int64
from numpy.typing import NDArray

from streaming_bls.compiled import Held, also_compiled, inlined, kernel
from streaming_bls.events.judgement import UNJUDGED
from streaming_bls.features.tenants import Tenants
from streaming_bls.features.words import Words
from streaming_bls.learners.marginal.complaints import Praise, Sample, is_fair, take_sample
from streaming_bls.learners.marginal.discovery import count_trials
from streaming_bls.learners.marginal.first_steps import GROWN_UP, at_age
from streaming_bls.learners.marginal.likelihood import Step, learn_sentence, settle
from streaming_bls.learners.marginal.noise import Tallies, flip_rate, tally
from streaming_bls.learners.marginal.ratings import (
    Ratings,
    new_scratch,
    says_only_imperfect,
    weigh_rating,
)
from streaming_bls.learners.marginal.removals import share_blame
from streaming_bls.learners.marginal.reports import (
    Ties,
    count_ties,
    report_rate,
    weigh_marks,
    weight_of_unjudged,
)
from streaming_bls.learners.marginal.sentences import FAULTS, RATING, SPANS, TOKENS
from streaming_bls.learners.marginal.slips import doubt_slips
from streaming_bls.learners.marginal.span_rate import (
    SpanRate,
    faults_unwanted_type,
    hold_span_rate,
    present_bias,
)
from streaming_bls.learners.search.training_batch import (
    TrainingBatch,
    calibrate_by,
    is_audited,
    update_lexicon,
    with_events,
)
from streaming_bls.overrides.corrections import Memory, memorise, memorise_names
from streaming_bls.policies.posterior import new_lattice
from streaming_bls.policies.rollout import new_played, roll_out
from streaming_bls.policies.search import Search, new_scorer
from streaming_bls.tasks.evidence import UNKNOWN_VALUE, Evidence, Marks, new_evidence
from streaming_bls.weights.random import uniform
from streaming_bls.weights.rows import Row
from streaming_bls.weights.table import Table

_BEAM = 8
_PRUNE_BELOW = 1e-3
_SOME_MISSES, _PACE_OF_UNWANTED = 0.75, 2.0


class Safeguards(NamedTuple):
    """Which are on. A study takes each out in turn."""

    reports: bool
    hold: bool  # Of what is unjudged, in `reports.py`.
    removals: bool
    complaints: bool
    span_rate: bool
    first_steps: bool
    noise: bool
    slips: bool  # With the lexicon's votes.
    corrections: bool  # Their memory.


class Lasting(NamedTuple):
    """What the kernel reads that is the same from one batch to the next."""

    batch: TrainingBatch  # Of no events.
    safeguards: Safeguards
    ties: Ties
    praise: Praise
    span_rate: SpanRate
    age: NDArray[np.float64]
    tallies: Tallies
    ratings: Ratings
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
    sentences: NDArray[np.void],
    earlier_events: int,
) -> NDArray[np.float64]:
    """`shown` is the confidence that each token was shown with."""
    lasting, marks = held.value, Marks(verdicts, named, shown_values)
    on, memory, rate = lasting.safeguards, lasting.corrections, lasting.span_rate
    served = with_events(
        lasting.batch, Words(attributes, starts), marks, int64(_BEAM), earlier_events
    )
    batch, alone = _unbiased(served), _first_models(served.search)
    first_model, theirs = new_scorer(rate.first_model.values, 1.0, boolean(True)), new_played(alone)
    steps = len(alone.states) // _BEAM
    lattice = new_lattice(steps, len(batch.scorer.scores), _BEAM, _PRUNE_BELOW)
    evidence = new_evidence(marks.named, np.empty(len(marks.named), np.float32))
    said = new_evidence(marks.named, np.empty(len(marks.named), np.float32))
    scratch, kinds = new_scratch(steps, sentences), (memory.following, memory.outside)
    for sentence, told in enumerate(sentences):
        first, end = int64(starts[sentence]), int64(starts[sentence + 1])
        if told.judges in (TOKENS, FAULTS) and not _any_judged(marks, first, end):
            continue
        sample = take_sample(lasting.praise, told, marks, first, end, on.complaints)
        # A count takes a sentence whole or not at all.
        counted = told.weight >= 1 or uniform(batch.random) < told.weight
        if on.corrections and sample.faults:
            tenants = served.search.tenants.keys
            tenant = int64(tenants[first] if len(tenants) else 0)
            memorise(memory, alone.words, marks, sentence, tenant)
            if counted:
                memorise_names(memory, alone.words, marks, alone.lexicon, sentence, tenant)

        is_own, is_rating = shown[first] > 0, told.judges == RATING
        reported = _report_rates(lasting, told.judges, is_own)
        unreported = 1 - _misses_reported(told.judges, is_own, reported[1]) ** 2
        audited = counted and told.judges != FAULTS and is_audited(batch, sentence)
        has_rate = counted and on.span_rate and memory.outside != UNKNOWN_VALUE
        compared = has_rate and (audited or unreported > 0)
        if is_rating or audited or compared:
            roll_out(served.search, served.scorer, served.own, sentence, int64(0))
        if is_rating:
            weigh_rating(served, lasting.ratings, told, sample, scratch, evidence)
        else:
            flipped = on.noise * flip_rate(lasting.tallies)
            unjudged = on.hold * weight_of_unjudged(told.judges)
            weigh_marks(marks, sample, memory.outside, reported, flipped, unjudged, evidence)
            if on.removals and sample.faults and memory.outside != UNKNOWN_VALUE:
                share_blame(marks, sample, shown, *kinds, reported[1] == 1, evidence)
            if audited:
                _audit(lasting, served, sentence, sample, is_own, evidence)
            settle(batch, sentence, shown, evidence)
        _keep_judged(marks, sample, told.judges != SPANS, said, evidence)
        if on.slips and sample.faults:
            doubt_slips(batch, sample, evidence)
        age, pace = lasting.age[0] if on.first_steps else GROWN_UP, sample.pace
        if compared:
            roll_out(alone, first_model, theirs, sentence, int64(0))
            hold_span_rate(rate, served, theirs.values, sample, *kinds, unreported)
            if faults_unwanted_type(rate, marks, sample):
                pace = _PACE_OF_UNWANTED
            elif sample.only_complaints and not is_rating:
                age *= 1 - unreported  # Removals that nothing offsets must not move every word.

        rejected = is_rating and says_only_imperfect(lasting.ratings, told, sample)
        step = Step(at_age(batch.optimiser, age), told.weight * pace, rejected)
        lasting.age[0] += step.weight * (sample.faults > 0 or told.loss > 0)
        learn_sentence(batch, evidence, sentence, step, lattice, lasting.trials)
        if counted and not rejected:
            update_lexicon(batch, said, sentence, shown[: len(shown) * on.slips])
            if len(lasting.trials.flags):
                count_trials(batch.search, lasting.trials, said, sentence)
    return batch.progress


@inlined
def _report_rates(lasting: Lasting, judges: int, is_own: bool) -> tuple[float, float]:
    """Another system's output may be right where ours is tied, so it is taken at face value."""
    if not (lasting.safeguards.reports and is_own and judges in (TOKENS, SPANS)):
        return 1.0, 1.0
    return report_rate(lasting.ties, boolean(False)), report_rate(lasting.ties, boolean(True))


@inlined
def _misses_reported(judges: int, is_own: bool, of_gaps: float) -> float:
    """A rating counts misses without naming them, and so does another system's output."""
    if judges in (SPANS, FAULTS):
        return 0.0
    return of_gaps if is_own and judges == TOKENS else _SOME_MISSES


@inlined
def _audit(
    lasting: Lasting,
    batch: TrainingBatch,
    sentence: int,
    sample: Sample,
    is_own: bool,
    evidence: Evidence,
) -> None:
    """Compare the marks of a sentence with what the policy answers now."""
    for token in range(sample.first, sample.end):
        if batch.marks.verdicts[token] != UNJUDGED and is_fair(sample, token):
            calibrate_by(batch, token, evidence.weights[token])
    tally(batch, sentence, lasting.tallies)
    if is_own:
        outside, bias = lasting.corrections.outside, present_bias(lasting.span_rate)
        count_ties(batch, sentence, sample, outside, bias, lasting.ties)


@inlined
def _any_judged(marks: Marks, first: int, end: int) -> bool:
    judged = False
    for token in range(first, end):
        judged |= marks.verdicts[token] != UNJUDGED
    return judged


@inlined
def _keep_judged(
    marks: Marks, sample: Sample, is_rating: bool, said: Evidence, weighed: Evidence
) -> None:
    """Words' counts take in what may be a slip, and nothing that is only held."""
    for token in range(sample.first, sample.end):
        said.weights[token] = weighed.weights[token] * (
            is_rating or marks.verdicts[token] != UNJUDGED
        )


@also_compiled
def _unbiased(batch: TrainingBatch) -> TrainingBatch:
    search = Search(*batch.search[:-2], batch.search.tenants, batch.search.bias[:0])
    return TrainingBatch(search, new_scorer(batch.table.values, 1.0, boolean(True)), *batch[2:])


@also_compiled
def _first_models(search: Search) -> Search:
    """The first model had no bias and no tenant."""
    table, hashed_rows, keys = search.tenants
    return Search(*search[:-2], Tenants(table, hashed_rows, keys[:0]), search.bias[:0])
