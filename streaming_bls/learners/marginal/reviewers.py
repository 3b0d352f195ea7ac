"""How far to believe each reviewer, learned from the stream in bounded memory.

Everyone faults a few of the tokens that the policy was sure of. A reviewer who faults several times
as many as the median reviewer does is not believed, until that changes.
"""

import hashlib
import math

import numpy as np
from numpy.typing import NDArray

from streaming_bls.limits import MAX_ID_LENGTH
from streaming_bls.tasks.evidence import RIGHT, UNJUDGED
from streaming_bls.weights.state import State
from streaming_bls.weights.table import USED

REMEMBERED = 1024
# A row holds a reviewer's hash in two halves, these sums, and the name's code points.
_HASH = slice(2)
_LAST_SEEN, _FAULTED, _EXPECTED, _SUSPICION, _NAME = range(2, 7)
_SURE_FROM = 0.8
_LEAST_DOUBT = 0.004  # However sure the policy is, honest people slip.
_MEMORY_ERRORS, _PRIOR_ERRORS = 100.0, 2.0
_FALSE_FACTOR = 4.0  # The hypothesis against a reviewer: so many times the usual faults.
# Suspicion is a sum of log likelihood ratios, held in a range so that a change of habit shows.
_LEAST, _DISTRUSTED_FROM, _MOST = -3.0, 7.0, 40.0
_MOST_AN_EVENT = 4.0  # No single event condemns a reviewer.


class Reviewers:
    def __init__(self, state: State) -> None:
        self._table = state.table("reviewers", REMEMBERED, _NAME + MAX_ID_LENGTH, served=False)
        self._named_events = state.array("reviewed_events", np.zeros(1, np.int64), served=False)

    def believes(
        self, name: str, verdicts: NDArray[np.int8], confidences: NDArray[np.float32], event: int
    ) -> bool:
        """Take note of the stream's `event`-th event, and say whether to learn from it."""
        anonymous = event > self._named_events[0]
        self._named_events += 1
        row = self._row(name)
        sure = (confidences >= _SURE_FROM) & (verdicts != UNJUDGED)
        faulted = int((verdicts[sure] != RIGHT).sum())
        expected = float(np.maximum(1 - confidences[sure], _LEAST_DOUBT).sum())
        if (usual := self._usual_ratio(anonymous)) is None:
            row[_SUSPICION] = 0
        else:
            evidence = faulted * math.log(_FALSE_FACTOR) - (_FALSE_FACTOR - 1) * usual * expected
            row[_SUSPICION] = np.clip(
                row[_SUSPICION] + min(evidence, _MOST_AN_EVENT), _LEAST, _MOST
            )
        kept = math.exp(-expected / _MEMORY_ERRORS)
        row[_FAULTED] = kept * row[_FAULTED] + faulted
        row[_EXPECTED] = kept * row[_EXPECTED] + expected
        row[_LAST_SEEN] = self._named_events[0]
        return bool(row[_SUSPICION] < _DISTRUSTED_FROM)

    def distrusted(self) -> list[str]:
        if not self._named_events[0]:
            return []
        rows = self._table.values[self._table.values[:, _SUSPICION] >= _DISTRUSTED_FROM]
        return sorted("".join(chr(int(code)) for code in row[_NAME:] if code) for row in rows)

    def _usual_ratio(self, anonymous: bool) -> float | None:
        """The median of faults over expected faults. A lone reviewer has nobody to differ from."""
        sums = self._table.values[self._table.flags > 0, _FAULTED : _EXPECTED + 1] + _PRIOR_ERRORS
        if len(sums) == 1 and not anonymous:
            return None
        # The policy's own expectation has a vote, which decides between two who disagree.
        ratios = np.sort(np.append(sums[:, 0] / sums[:, 1], 1.0))
        return max(float(ratios[(len(ratios) - 1) // 2]), 1.0)

    def _row(self, name: str) -> NDArray[np.float32]:
        """A new name takes the place of the believed reviewer who was seen longest ago."""
        values = self._table.values
        digest = hashlib.blake2s(name.encode(), digest_size=6).digest()
        high, low = int.from_bytes(digest[:3]) | 1, int.from_bytes(digest[3:])
        if len(found := np.flatnonzero((values[:, 0] == high) & (values[:, 1] == low))):
            return values[found[0]]
        index = np.lexsort((values[:, _LAST_SEEN], values[:, _SUSPICION] >= _DISTRUSTED_FROM))[0]
        self._table.flags[index], values[index] = USED, 0
        values[index, _HASH] = high, low
        values[index, _NAME : _NAME + len(name)] = [*map(ord, name)]
        return values[index]
