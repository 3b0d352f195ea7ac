"""How a judgement stands to the loop's own answer, which under `shown` is not the one judged."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.events.decision import CONFIDENCE, CONFIDENCE_STEPS
from streaming_bls.events.judgement import RIGHT, UNJUDGED, WRONG, Judgement
from streaming_bls.tasks.base import Task

_EVEN_ODDS = np.array(CONFIDENCE_STEPS // 2, CONFIDENCE).tobytes()  # Where it gave no confidence.


class Standing(NamedTuple):
    """For each token of some judgements, end to end."""

    verdicts: NDArray[np.uint8]  # Above RIGHT for a fault.
    confidences: NDArray[np.uint16]  # In `CONFIDENCE_STEPS`.


def standing(task: Task, judgements: Sequence[Judgement]) -> Standing:
    verdicts, confidences = [], []
    for judgement in judgements:
        decision = judgement.decision
        length, own = len(task.answers(decision.output)), decision.own or decision.output
        verdicts.append(_of_own_answer(task, judgement, length))
        packed = own.packed_confidence
        confidences.append(packed if len(packed) == 2 * length else _EVEN_ODDS * length)
    return Standing(
        np.frombuffer(b"".join(verdicts), np.uint8),
        np.frombuffer(b"".join(confidences), CONFIDENCE),
    )


def _of_own_answer(task: Task, judgement: Judgement, length: int) -> bytes:
    """A rating bears on every token, as a confirmation does. A changed relation faults its own."""
    decision = judgement.decision
    said = judgement.verdicts or bytes([RIGHT if judgement.is_rating else UNJUDGED]) * length
    if decision.own is None and not judgement.relations:
        return said
    verdicts, own = bytearray(said), decision.own or decision.output
    pairs = zip(task.answers(decision.output), task.answers(own), strict=False)
    for token, (shown, ours) in enumerate(pairs):
        if said[token] == WRONG:
            verdicts[token] = WRONG if ours == shown else UNJUDGED
        elif said[token] != UNJUDGED:
            verdicts[token] = RIGHT if ours == judgement.named.get(token, shown) else WRONG
    for token, relation in judgement.relations.items():
        if not own.labels or own.labels[token] != relation:
            verdicts[token] = WRONG
    return bytes(verdicts)
