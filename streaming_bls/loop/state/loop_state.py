"""What a snapshot holds beside the learner, and loading the newest snapshot that is whole."""

import logging
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct, field

from streaming_bls.errors import EncoderFileError, FileError, NewerFormatError
from streaming_bls.judging import Judge
from streaming_bls.judging.reviewers import DISTRUSTED_FROM
from streaming_bls.loop.log.journal import Cursor
from streaming_bls.loop.log.names import digests
from streaming_bls.loop.log.records import Counts
from streaming_bls.loop.state.checks import Checks
from streaming_bls.loop.state.curve import Curve
from streaming_bls.loop.state.gain import Gain
from streaming_bls.loop.state.gate import Gate
from streaming_bls.loop.state.guard import Guard
from streaming_bls.loop.state.statistics import Statistics
from streaming_bls.protocols import Learning
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.log import LogSettings
from streaming_bls.spec import Spec
from streaming_bls.storage.migrations import distrusted_in_weights
from streaming_bls.storage.model_file import decode_model, decode_policy
from streaming_bls.storage.snapshots import SnapshotInfo, SnapshotStore
from streaming_bls.weights.state import Tensors

_HORIZON_MARGIN_S = 2.0
logger = logging.getLogger(__name__)


class LoopState(Struct, kw_only=True):
    """All that follows from the journal up to `cursor`, but the weights. No rollback undoes it."""

    log: str  # The identity of the journal.
    origin: str  # The fingerprint of the model that the loop began with.
    cursor: Cursor = Cursor()
    watermark_ms: int = 0
    policy_version: int = 0
    restored_version: int = 0  # The version that the last rollback, import or retuning made.
    counts: Counts = field(default_factory=Counts)
    lost_records: int = 0
    gate: Gate = Gate()
    pinned: list[str] = []
    taught: list[int] = []  # The offsets of taught examples that the trusted policy may lack.
    retuned: LearningSettings = LearningSettings()  # What `serve` has changed since it began.
    statistics: Statistics = field(default_factory=Statistics)
    curve: Curve = field(default_factory=Curve)
    guard: Guard = field(default_factory=Guard)
    gain: Gain = field(default_factory=Gain)
    checks: Checks = Checks()
    judge: Judge = field(default_factory=Judge)

    def horizon_ms(self, settings: LogSettings) -> int:
        """Recovery from this state needs the log from this time on."""
        return self.watermark_ms - int((settings.reach + _HORIZON_MARGIN_S) * 1000)

    def as_extra(self) -> dict[str, Any]:
        """A copy, for `encode_model`."""
        return {"ledger": msgspec.to_builtins(self)}


class LoadedSnapshot(NamedTuple):
    info: SnapshotInfo
    learner: Learning
    loop_state: LoopState
    passed_over: int  # Newer snapshots that were damaged.


def load_newest(store: SnapshotStore) -> LoadedSnapshot | None:
    for passed_over, info in enumerate(reversed(store.entries())):
        data = store.read(info.name)  # A store that is down is no reason to fall back.
        try:
            learner, extra = decode_model(data, store.describe(info.name), store.read)
            loop_state = msgspec.convert(extra["ledger"], LoopState, str_keys=True)
            for name in distrusted_in_weights(data):
                loop_state.judge.reviewers.habit_of(None, name).suspicion = 2 * DISTRUSTED_FROM
            return LoadedSnapshot(info, learner, loop_state, passed_over)
        except (NewerFormatError, EncoderFileError):
            raise
        except (FileError, KeyError, msgspec.ValidationError) as error:
            logger.error(
                "snapshot %s is damaged, so falling back to the one before (%s)", info.name, error
            )
    return None


def require_newest(store: SnapshotStore) -> LoadedSnapshot:
    if (snapshot := load_newest(store)) is None:
        raise FileError(store.location, "there is no usable snapshot here")
    return snapshot


def forget_reviewers(judge: Judge, gate: Gate) -> None:
    """Drop what is known of the reviewers who are forgotten, or whose tenant is."""
    judge.reviewers.habits = {
        key: habit
        for key, habit in judge.reviewers.habits.items()
        if gate.forgotten.keys().isdisjoint(digests(None, habit.tenant, habit.name))
    }


def load_model(store: SnapshotStore, name: str) -> Learning:
    return store.load(name).learner


def load_policy(store: SnapshotStore, name: str) -> tuple[Spec, Tensors]:
    return decode_policy(store.read(name), store.describe(name), store.read)
