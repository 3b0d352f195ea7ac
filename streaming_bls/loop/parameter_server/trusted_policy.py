"""The parameter server's copy of the policy that the guard trusts."""

import logging
import time
from contextlib import suppress

from streaming_bls.editing import with_edits_of
from streaming_bls.errors import FileError, SettingsError
from streaming_bls.learners import build_learner
from streaming_bls.loop.state.guard import Kept
from streaming_bls.loop.state.loop_state import LoopState, load_policy
from streaming_bls.protocols import Predicting
from streaming_bls.storage.snapshots import SnapshotStore

_RETRY_S = 10.0
logger = logging.getLogger(__name__)


class TrustedPolicy:
    """While the store does not give it, `learner` is an older one, or else None."""

    def __init__(self, store: SnapshotStore) -> None:
        self._store = store
        self.learner: Predicting | None = None
        self.kept: Kept | None = None
        self._edited_at = -1
        self._next_try_s = 0.0

    def refresh(self, loop_state: LoopState, live: Predicting) -> None:
        """Follow the guard's choice, with the labels and rules that the live policy has."""
        wanted = loop_state.guard.trusted
        if wanted != self.kept and time.monotonic() >= self._next_try_s:
            try:
                self.learner = build_learner(*load_policy(self._store, wanted.name))
                self.kept, self._edited_at = wanted, -1
            except FileError as error:
                logger.error("the guard cannot reach the trusted policy, and will retry: %s", error)
                self._next_try_s = time.monotonic() + _RETRY_S
        if self.learner is not None and self._edited_at != loop_state.restored_version:
            self._edited_at = loop_state.restored_version
            with suppress(SettingsError):  # It is of another kind, and has no room for the labels.
                self.learner = with_edits_of(live, self.learner)
