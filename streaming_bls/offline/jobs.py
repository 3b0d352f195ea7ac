"""The two jobs that run beside a loop: `retrain`, and the rebuild that `forget` owes."""

import logging
from pathlib import Path

from streaming_bls.loop.examples.lessons import HalfLearnedError
from streaming_bls.loop.protocol import Rebuilt, RetrainOrder
from streaming_bls.offline.erasing import erase
from streaming_bls.offline.kept_examples import KeptExamples
from streaming_bls.offline.retraining import retrain
from streaming_bls.progress import Report
from streaming_bls.settings.log import LogSettings


def run_job(
    settings: LogSettings, state: Path, order: RetrainOrder | None, report: Report
) -> Rebuilt:
    """It writes models into the store, and leaves the journal to the caller."""
    notes: list[str] = []

    def run(*, singly: bool) -> Rebuilt:
        notes.clear()
        with KeptExamples(settings, state, notes.append, report) as kept:
            kept.singly = singly
            return erase(kept) if order is None else retrain(kept, order)

    try:
        rebuilt = run(singly=False)
    except HalfLearnedError:
        rebuilt = run(singly=True)
    for note in notes:
        logging.getLogger(__name__).error("%s", note)
    if rebuilt.retraining is not None:
        rebuilt.retraining.notes = notes
    return rebuilt
