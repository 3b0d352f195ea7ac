"""The kernel of `marginal`: for each sentence, weigh the evidence, keep the counts, and step."""

from typing import NamedTuple

import numpy as np
from numba import boolean, int64
from numpy.typing import NDArray

from streaming_bls.borrowing import borrow
from streaming_bls.compiled import Held, inlined, inner, kernel
from streaming_bls.events.judgement import UNJUDGED
from streaming_bls.features.words import Words
from streaming_bls.learners.marginal.complaints import Sample, take_sample
from streaming_bls.learners.marginal.discovery import count_trials
from streaming_bls.learners.marginal.first_steps import GROWN_UP, at_age
from streaming_bls.learners.marginal.knowledge import Knowledge
from streaming_bls.learners.marginal.likelihood import Step, learn_sentence, settle
from streaming_bls.learners.marginal.ratings import (
    new_scratch,
    says_only_imperfect,
    weigh_rating,
)
from streaming_bls.learners.marginal.sentences import FAULTS, RATING, TOKENS, Told
from streaming_bls.learners.marginal.slips import doubt_slips
from streaming_bls.learners.marginal.span_rate import (
    faults_unwanted_type,
    hold_span_rate,
)
from streaming_bls.learners.marginal.weighing import audit, misses_unreported, report_rates, weigh
from streaming_bls.learners.search.training_batch import (
    TrainingBatch,
    is_audited,
    update_lexicon,
)
from streaming_bls.overrides.corrections import Memory, memorise, memorise_names
from streaming_bls.policies.posterior import Lattice, new_lattice
from streaming_bls.policies.rollout import Played, new_played, roll_out
from streaming_bls.policies.search import Room, Scorer, enter, new_room, new_scorer
from streaming_bls.tasks.evidence import UNKNOWN_VALUE, Evidence, Marks, new_evidence
from streaming_bls.weights.random import uniform
from streaming_bls.weights.rows import Row

_BEAM = 8
_PRUNE_BELOW = 1e-3
_PACE_OF_UNWANTED = 2.0
_MEMORISED_FROM = 1e-3  # An event with less weight is too far from all that was expected.


class Lasting(NamedTuple):
    """What the kernel reads that is the same from one batch to the next."""

    batch: TrainingBatch  # Of no events.
    known: Knowledge


class BatchOfEvents(NamedTuple):
    """The rest, with room to learn from them."""

    room: Room
    marks: Marks
    shown: Row  # The confidence that each token was shown with.
    sentences: NDArray[np.void]
    earlier_events: int
    scorer: Scorer
    scorer_of_answers: Scorer
    first_model: Scorer
    own: Played
    theirs: Played  # The first model's.
    lattice: Lattice
    evidence: Evidence
    of_words: Evidence
    scratch: NDArray[np.float64]
    progress: NDArray[np.float64]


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
    lasting, words = borrow(held), Words(attributes, starts)
    blank, values, progress = lasting.batch.search, lasting.batch.table.values, np.zeros(5)
    room = new_room(blank, words, int64(_BEAM))
    steps = len(room.states) // _BEAM
    events = BatchOfEvents(
        room,
        Marks(verdicts, named, shown_values),
        shown,
        sentences,
        earlier_events,
        new_scorer(values, 1.0, boolean(True)),
        new_scorer(values, 1.0, boolean(True)),
        new_scorer(lasting.known.span_rate.first_model.values, 1.0, boolean(True)),
        new_played(blank, words),
        new_played(blank, words),
        new_lattice(steps, values.shape[1], _BEAM, _PRUNE_BELOW),
        new_evidence(named, np.empty(len(named), np.float32)),
        new_evidence(named, np.empty(len(named), np.float32)),
        new_scratch(steps, sentences),
        progress,
    )
    _study(lasting.batch, lasting.known, events)
    return progress


@inner
def _study(blank: TrainingBatch, known: Knowledge, events: BatchOfEvents) -> None:
    served, marks, shown = borrow(blank), events.marks, events.shown
    enter(served.search, events.room)
    served.marks, served.earlier_events = marks, events.earlier_events
    served.scorer, served.own, served.progress = (
        events.scorer_of_answers,
        events.own,
        events.progress,
    )
    # Learning never sees the bias of answers. The first model had none, and no tenant either.
    batch = borrow(served)
    batch.scorer, batch.search.bias = events.scorer, served.search.bias[:0]
    alone = borrow(batch.search)
    alone.tenants.keys = alone.tenants.keys[:0]

    on, rate, memory = known.safeguards, known.span_rate, known.memory
    evidence, of_words, starts = borrow(events.evidence), events.of_words, events.room.words.starts
    lattice = borrow(events.lattice)
    kinds = memory.following, memory.outside
    for sentence, told in enumerate(events.sentences):
        first, end = int64(starts[sentence]), int64(starts[sentence + 1])
        if told.judges in (TOKENS, FAULTS) and not _any_judged(marks, first, end):
            continue
        sample = take_sample(known.praise, told, marks, first, end, on.complaints)
        is_own, is_rating = shown[first] > 0, told.judges == RATING
        # A count takes a sentence whole or not at all.
        counted = told.weight >= 1 or uniform(batch.random) < told.weight
        if on.corrections and sample.faults and told.weight >= _MEMORISED_FROM:
            _memorise(memory, batch, sentence, counted)

        unreported = misses_unreported(known, told, is_own)
        audited = counted and told.judges != FAULTS and is_audited(batch, sentence)
        has_rate = counted and on.span_rate and memory.outside != UNKNOWN_VALUE
        compared = has_rate and (audited or unreported > 0)
        if is_rating or audited or compared:
            roll_out(served.search, served.scorer, served.own, sentence, int64(0))
        if is_rating:
            weigh_rating(served, known.ratings, told, sample, events.scratch, evidence)
        else:
            weigh(known, told, marks, sample, shown, evidence)
            if audited:
                audit(known, served, sentence, sample, is_own, evidence)
            settle(batch, sentence, shown, evidence)
        _weigh_for_words(told, marks, sample, memory.outside, evidence, of_words)
        if on.slips and sample.faults:
            doubt_slips(batch, sample, evidence)

        age, pace = known.age[0] if on.first_steps else GROWN_UP, sample.pace
        if compared:
            roll_out(alone, events.first_model, events.theirs, sentence, int64(0))
            reported = report_rates(known, told, is_own)[0] * (not told.moved)
            hold_span_rate(rate, served, events.theirs.values, sample, *kinds, unreported, reported)
            if faults_unwanted_type(rate, marks, sample):
                pace = _PACE_OF_UNWANTED
            elif sample.only_complaints and not is_rating:
                age *= 1 - unreported  # Removals that nothing offsets must not move every word.
        rejected = is_rating and says_only_imperfect(known.ratings, told, sample)
        step = Step(at_age(batch.optimiser, age), told.weight * pace, rejected)
        known.age[0] += step.weight * (sample.faults > 0 or told.loss > 0 or not is_own)
        learn_sentence(batch, evidence, sentence, step, lattice, known.trials)
        if counted and not rejected:
            update_lexicon(batch, of_words, sentence, shown[: len(shown) * on.slips])
            if len(known.trials.flags):
                count_trials(batch.search, known.trials, of_words, sentence)


@inlined
def _memorise(memory: Memory, batch: TrainingBatch, sentence: int, with_names: bool) -> None:
    words, keys = batch.search.words, batch.search.tenants.keys
    tenant = int64(keys[words.starts[sentence]] if len(keys) else 0)
    memorise(memory, words, batch.marks, sentence, tenant)
    if with_names:
        memorise_names(memory, words, batch.marks, batch.search.lexicon, sentence, tenant)


@inlined
def _weigh_for_words(
    told: Told, marks: Marks, sample: Sample, outside: int, evidence: Evidence, out: Evidence
) -> None:
    """Words' counts take in slips. Of what is only held, they take what offsets a bias: the tags or
    gaps beside a lone fault."""
    for token in range(sample.first, sample.end):
        offsets = told.judges == FAULTS and (outside < 0 or marks.shown[token] == outside)
        is_said = told.judges == RATING or marks.verdicts[token] != UNJUDGED
        out.weights[token] = evidence.weights[token] * (is_said or offsets)


@inlined
def _any_judged(marks: Marks, first: int, end: int) -> bool:
    judged = False
    for token in range(first, end):
        judged |= marks.verdicts[token] != UNJUDGED
    return judged
