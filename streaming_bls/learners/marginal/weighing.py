"""From a sentence's marks to evidence, by all that is known of the users."""

from numba import boolean

from streaming_bls.compiled import inlined
from streaming_bls.events.judgement import UNJUDGED
from streaming_bls.learners.marginal.complaints import Sample, is_fair
from streaming_bls.learners.marginal.knowledge import Knowledge
from streaming_bls.learners.marginal.noise import flip_rate, tally
from streaming_bls.learners.marginal.removals import share_blame
from streaming_bls.learners.marginal.reports import (
    count_ties,
    report_rate,
    weigh_marks,
)
from streaming_bls.learners.marginal.sentences import FAULTS, SPANS, TOKENS, Told
from streaming_bls.learners.marginal.span_rate import present_bias
from streaming_bls.learners.search.training_batch import TrainingBatch, calibrate_by
from streaming_bls.tasks.evidence import UNKNOWN_VALUE, Evidence, Marks
from streaming_bls.weights.rows import Row

_SOME_MISSES = 0.75


@inlined
def weigh(
    known: Knowledge, told: Told, marks: Marks, sample: Sample, shown: Row, evidence: Evidence
) -> None:
    on, following, outside = known.safeguards, known.memory.following, known.memory.outside
    rates = report_rates(known, told, shown[sample.first] > 0)
    flipped, judges = on.noise * flip_rate(known.tallies), told.judges if on.hold else TOKENS
    weigh_marks(marks, sample, outside, rates, flipped, judges, evidence)
    if on.removals and sample.faults and outside != UNKNOWN_VALUE:
        share_blame(marks, sample, shown, following, outside, rates[1] == 1, evidence)


@inlined
def audit(
    known: Knowledge,
    batch: TrainingBatch,
    sentence: int,
    sample: Sample,
    is_own: bool,
    evidence: Evidence,
) -> None:
    """Compare the marks of a sentence with what the policy has just answered again."""
    for token in range(sample.first, sample.end):
        if batch.marks.verdicts[token] != UNJUDGED and is_fair(sample, token):
            calibrate_by(batch, token, evidence.weights[token])
    tally(batch, sentence, known.tallies)
    if is_own:
        bias = present_bias(known.span_rate)
        count_ties(batch, sentence, sample, known.memory.outside, bias, known.ties)


@inlined
def misses_unreported(known: Knowledge, told: Told, is_own: bool) -> float:
    """From 0 to 1. A rating counts misses without naming them, as does another system's output."""
    if told.judges in (SPANS, FAULTS):
        return 1.0
    is_estimated = is_own and told.judges == TOKENS
    return 1 - (report_rates(known, told, is_own)[1] if is_estimated else _SOME_MISSES) ** 2


@inlined
def report_rates(known: Knowledge, told: Told, is_own: bool) -> tuple[float, float]:
    """Another system's output may be right where ours is tied, so it is taken at face value."""
    if not (known.safeguards.reports and is_own and told.judges != FAULTS):
        return 1.0, 1.0
    return report_rate(known.ties, boolean(False)), report_rate(known.ties, boolean(True))
