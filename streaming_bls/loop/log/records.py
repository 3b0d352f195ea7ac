"""The records of the journal: a mark, a version byte, then MessagePack.

They are stored as arrays, so a new field goes last and has a default. The version byte is what
makes an earlier release refuse a journal that has moved on. Version 2 added the owner, and version
3 the last fields of `Batch`, `Resume`, `Restore` and `Finding`.
"""

from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from streaming_bls.errors import StreamingBlsError
from streaming_bls.events.decision import Judged
from streaming_bls.events.example import Taught
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.replies import Alarm, RuleEdits
from streaming_bls.loop.log.decisions import decode_decision
from streaming_bls.loop.log.event_log import NO_IDENTITY, Offsets
from streaming_bls.settings.learning import LearningSettings

_MARK, _VERSION = b"bls", 3

Reason = Literal["duplicate", "late", "unknown", "invalid"]
# A record of the feedback topic may be an array, so an event is at (partition, offset, item).
Source = tuple[int, int, int]
Positions = dict[int, tuple[int, int]]  # For each partition, the (offset, item) to read next.


class JournalError(StreamingBlsError):
    """The journal cannot be followed, and no retry will change that."""


class Counts(Struct):
    """Feedback events over the loop's whole life. `received` is the sum of the others."""

    received: int = 0
    learned: int = 0
    duplicate: int = 0
    late: int = 0
    unknown: int = 0
    invalid: int = 0
    pending: int = 0
    distrusted: int = 0  # In the journal they are still among `learned`.


class Event(Struct, array_like=True, gc=False):
    """One feedback event, as it came. A tombstone has no data."""

    source: Source
    time_ms: int
    data: bytes | None


class Joined(Struct, array_like=True, gc=False):
    """A decision and the feedback to learn for it, both still encoded."""

    id: str
    decided_ms: int
    judged_ms: int
    decision: bytes
    feedback: bytes
    silent: bool = False  # No event came: the window closed, and that counts as acceptance.
    source: Source | None = None
    part: str | None = None

    def decode(self) -> Judged:
        return decode_decision(self.decision), _decode_feedback(self.feedback)


class Pending(Struct, array_like=True, gc=False):
    """An event that waits for its decision or, if it has found that, for a higher revision."""

    event: Event
    id: str
    due_ms: int
    decided_ms: int | None = None
    revision: int = -1
    part: str | None = None


class Rejected(Struct, array_like=True, gc=False):
    event: Event
    id: str | None
    reason: Reason
    message: str
    # Of the id's events, by then. A batch does not say which came first, this or those it learned.
    learned: int | None = None


class Claim(Struct, array_like=True, tag="claim"):
    """A new ingestor takes over: no batch of an earlier one counts from here on."""

    origin: str  # The fingerprint of the model that the loop began with.
    owner: str | None = None  # The deployment that wrote it. Format 1 names none.


class Batch(Struct, array_like=True, tag="batch"):
    """One round of the join. An idle ingestor writes empty ones, which move log time on."""

    parent: int = -1  # The offset of the claim or batch that this follows.
    positions: Positions = {}
    watermark_ms: int = 0  # All feedback from before this time has been read.
    counts: Counts = msgspec.field(default_factory=Counts)  # Over the loop's life, like the next.
    lost_records: int = 0
    joined: list[Joined] = []
    pending: list[tuple[Source, Pending | None]] = []  # Changes, in order; None ends the wait.
    rejected: list[Rejected] = []
    last: bool = False  # The ingestor stopped in good order.
    owner: str | None = None
    feedback_topic: str = NO_IDENTITY  # The one that `positions` are in.
    imitated: list[bytes] = []  # Decisions that had a base, still encoded.

    @property
    def offsets(self) -> Offsets:
        return {partition: offset for partition, (offset, _) in self.positions.items()}


class Command(Struct, array_like=True):
    """An operator's order. Any process may append one; `id` tells a repeat from a new one."""

    id: str


class Pause(Command, tag="pause"):
    """Leave feedback in the log, unread."""


class Resume(Command, tag="resume"):
    """With `discard`, reject all feedback that is not yet learned and lies before `ends`."""

    discard: bool
    ends: Offsets | None = None  # Version 2 has none, and discards what came during the pause.
    feedback_topic: str = NO_IDENTITY


class Pin(Command, tag="pin"):
    snapshot: str
    pinned: bool


class Recipe(Struct, frozen=True, omit_defaults=True):
    """How a model was made from the loop's examples, so that `forget` can make it again."""

    is_retrained: bool = False  # Or else it is a replay, with the last two as its choices.
    tuned_from: str | None = None  # The pretrained model that its encoder began as.
    without: dict[str, None] = {}  # Digests of names.
    without_times: list[tuple[int, int]] = []


class Restore(Command, tag="restore"):
    """Go on from a stored model. Positions and counts are not restored."""

    model: str
    cause: Literal["rollback", "import", "divergence", "guard", "retrain", "forget"]
    keeps_settings: bool = False  # Whether every `Retune` so far holds for the stored model too.
    # The guard's order is void if an operator's has come since the one at this offset.
    commanded: int | None = None
    recipe: Recipe | None = None
    tuned_encoder: str | None = None  # Its name in the store, if it was tuned for this model.
    taught: list[Taught] = []  # Examples that the model has learned, and the store is yet to get.

    @property
    def catches_up(self) -> bool:
        """Whether the model is to learn what the journal has gained since it was made."""
        return self.cause in ("retrain", "forget")


class Retune(Command, tag="retune"):
    """Go on with the same weights under other settings."""

    changes: LearningSettings

    def over(self, earlier: LearningSettings) -> LearningSettings:
        """All that has been changed, given the `earlier` changes."""
        given = {name: it for name, it in asdict(self.changes).items() if it is not None}
        return self.changes if "learner" in given else replace(earlier, **given)


class Nominate(Command, tag="nominate"):
    """Begin the trial after which the guard may trust this snapshot."""

    snapshot: str
    version: int


class Edit(Command, tag="edit"):
    """Add labels, then change rules. A phrase with no label loses its rule."""

    labels: list[str]
    rules: RuleEdits


class Rename(Command, tag="rename"):
    """Give a label another name. If the model has that one too, the two are merged."""

    old: str
    new: str


class Teach(Command, tag="teach"):
    taught: list[Taught]


class Forget(Command, tag="forget"):
    """Never again learn from a subject, tenant or reviewer, and undo what they taught."""

    name: str  # As a digest.


class Erased(Command, tag="erased"):
    """The rebuild for some forgotten names is done. It is void unless `restore` is the last."""

    examples: dict[str, int]  # How many each had.
    reach_ms: int | None  # What was learned before this time could not be undone.
    restore: str | None = None  # Its id. None if there was nothing to undo, nor any of the rest.
    model: str = ""
    first: int = 0  # The offset of their first example. The models made since then are to go.
    encoders: list[str] = []  # As are these.
    is_imported: bool = False  # Whether `reach_ms` is the time of an import.


class Finding(Command, tag="finding"):
    """Whether an alarm stands, by a check that was begun in the guard's period `since`."""

    alarm: Alarm
    stands: bool
    since: int
    scores: dict[str, float] = {}
    holds: bool = True  # Whether it is grave enough for a hold.


Body = (
    Claim
    | Batch
    | Pause
    | Resume
    | Pin
    | Restore
    | Retune
    | Nominate
    | Edit
    | Rename
    | Teach
    | Forget
    | Erased
    | Finding
)

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Body).decode
_decode_feedback = msgspec.json.Decoder(Feedback).decode


def encode_record(body: Body) -> bytes:
    return _MARK + bytes([_VERSION]) + _encode(body)


def decode_record(value: bytes | None) -> Body | None:
    """None for what no loop wrote. To pass over one of its own would change the model."""
    if value is None or len(value) <= len(_MARK) or not value.startswith(_MARK):
        return None
    if (version := value[len(_MARK)]) not in range(1, _VERSION + 1):
        raise JournalError(f"the journal has format version {version}; upgrade streaming-bls")
    try:
        return _decode(memoryview(value)[len(_MARK) + 1 :])
    except (ValueError, RecursionError) as error:
        raise JournalError(
            f"a journal record is damaged, or from a later release: {error}"
        ) from None
