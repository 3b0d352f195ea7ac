"""The two jobs that run beside a loop: `retrain`, and the rebuild that `forget` owes."""

import logging
from pathlib import Path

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
    with KeptExamples(settings, state, notes.append, report) as kept:
        rebuilt = erase(kept) if order is None else retrain(kept, order)
    for note in notes:
        logging.getLogger(__name__).error("%s", note)
    if rebuilt.retraining is not None:
        rebuilt.retraining.notes = notes
    return rebuilt
