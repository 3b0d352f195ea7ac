"""Slips: a user now and then faults a token by mistake.

A common word that has nearly always had one label has it here too, most likely. So a fault on it
weighs little at first, and more with each one that follows: users who insist prevail.
"""

from streaming_bls.compiled import inlined
from streaming_bls.events.judgement import RIGHT
from streaming_bls.features.lexicon import dissents_from_usual
from streaming_bls.learners.marginal.complaints import Sample
from streaming_bls.learners.search.training_batch import TrainingBatch
from streaming_bls.tasks.evidence import Evidence

_BELIEVED_FROM = 12  # Dissents.


@inlined
def doubt_slips(batch: TrainingBatch, sample: Sample, evidence: Evidence) -> None:
    marks, lexicon, attributes = batch.marks, batch.search.lexicon, batch.search.words.attributes
    for token in range(sample.first, sample.end if len(lexicon.entries.flags) else 0):
        if marks.verdicts[token] > RIGHT:
            dissents = dissents_from_usual(lexicon, attributes[token], marks.shown[token])
            evidence.weights[token] *= min((dissents + 1) / _BELIEVED_FROM, 1.0) ** 3
