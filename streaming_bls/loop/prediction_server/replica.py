"""A prediction server's copy of the policy."""

from contextlib import suppress

from streaming_bls.editing import with_edits_of
from streaming_bls.errors import SettingsError
from streaming_bls.learners import build_learner
from streaming_bls.loop.protocol import Holdings, Update
from streaming_bls.protocols import Predicting


class Replica:
    """Do not predict during `apply`."""

    def __init__(self) -> None:
        self.held = Holdings()
        self.learner: Predicting | None = None
        self.trusted: Predicting | None = None

    def apply(self, update: Update) -> None:
        """Take an update, unless it is stale or made for another base."""
        if update.version < self.held.version:
            return
        if update.base is None:
            self.learner = build_learner(update.spec, update.tensors[0])
        elif self.learner is not None and update.base == self.held.version:
            self.learner.adopt(update.spec)
            for delta in update.tensors:
                self.learner.state.apply(delta)
        else:
            return
        trusted_version = self.held.trusted_version
        if update.trusted is not None:
            self.trusted = build_learner(update.trusted.spec, update.trusted.tensors)
            trusted_version = update.trusted.version
        if self.trusted is not None and (update.base is None or update.trusted is not None):
            with suppress(SettingsError):  # It is of another kind, and has no room for the labels.
                self.trusted = with_edits_of(self.learner, self.trusted)
        self.held = Holdings(
            update.version,
            update.counts,
            trusted_version,
            update.duty,
            update.holding,
            update.threshold,
        )
