"""When an ingestor may claim the journal."""

import time

from streaming_bls.loop.log.journal import Cursor, Owner
from streaming_bls.loop.log.records import Batch, Claim

SILENCE_S = 10.0  # Longer than Ray takes to restart the active ingestor.
_HANDOVER_S = 4.0  # For the parameter server of a loop that is stopping to take its last snapshot.


class Takeover:
    """Make a new one after an outage of the log: silence counts only while it could be heard."""

    def __init__(self, owner: Owner | None) -> None:
        """Without `owner`, as after being superseded, only silence lets the ingestor in."""
        self._owner, self._due_s = owner, time.monotonic() + SILENCE_S

    def hear(self, body: Claim | Batch) -> None:
        has_stopped = isinstance(body, Batch) and body.last
        self._due_s = time.monotonic() + (_HANDOVER_S if has_stopped else SILENCE_S)

    def is_due(self, end: Cursor) -> bool:
        return bool(self._owner and self._owner.holds(end)) or time.monotonic() >= self._due_s
