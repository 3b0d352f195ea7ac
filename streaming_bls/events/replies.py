"""The public replies that are not predictions."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from streaming_bls.events.prediction import Prediction, Request

Role = Literal["parameter_server", "ingestor", "prediction_server", "encoder_worker"]
Alarm = Literal["worse", "shift", "rates", "holdout"]
Unlearning = Literal["distrusted", "skipped", "failed"]  # Why a joined event taught nothing.


class Problem(Struct, gc=False):
    """`code` is stable; the message is for people."""

    code: str
    message: str


class Refusal(Struct, gc=False):
    """The answer to a request, or to one item of an array, that was not carried out."""

    error: Problem


class Accepted(Struct, gc=False):
    """Feedback is in the log. Whether it fits its prediction is judged there."""

    id: str
    accepted: bool


class Outcome(Struct, omit_defaults=True):
    """What became of the last event for an id."""

    id: str
    outcome: Literal[
        "none", "pending", "learned", "duplicate", "late", "unknown", "invalid", Unlearning
    ]
    reason: str | None = None  # Why it was rejected.
    earlier_learned: bool = False  # This one was not learned, or not yet, but another was.


class Rejection(Struct, omit_defaults=True):
    """An event that taught nothing, and its place on the feedback topic."""

    reason: str
    message: str
    id: str | None
    partition: int | None
    offset: int | None
    event: Any
    item: int | None = None
    event_base64: str | None = None
    time: float | None = None  # When it was rejected, as Unix time.


class RejectedPage(Struct):
    """Ask again with `next` as `start`: at once if there are `more`, and otherwise later."""

    events: list[Rejection]
    next: int
    more: bool


class ServedPolicy(Struct):
    """One server's policy, and the number of feedback events, learned or not, that it reflects."""

    policy_version: int
    received: int


class ActorStatus(Struct, omit_defaults=True):
    name: str
    role: Role
    pid: int
    node: str
    address: str
    restarts: int
    cpu_seconds: float
    memory_bytes: int
    policy_version: int | None = None


class GuardStatus(Struct):
    """`alarms` stand now. `evidence` goes from 0 to 1, where one is raised. Counts are lifelong."""

    alarms: list[Alarm]
    evidence: dict[Alarm, float]
    raised: dict[Alarm, int]
    trusted_version: int
    candidate_version: int | None
    comparisons: int
    rollbacks: int
    holdout: dict[str, float] = {}  # The scores of the newest snapshot, and of the trusted one.
    holding: bool = False  # The trusted policy is served, and the live one learns out of sight.


class ScoreGain(Struct):
    """In points. `low` and `high` bound the `gain` at 95%."""

    served: float
    first: float
    gain: float
    low: float
    high: float


class GainStatus(Struct):
    """The served answers against the first model's, on the latest `answers` that were judged."""

    answers: int
    scores: dict[str, ScoreGain]
    note: str | None = None  # What the feedback cannot show.


class BaseStatus(Struct):
    """`agreement` is the score without the base, against what was lately served with it.

    `share` is the part of the answers that there is time to imitate, and is under 1 under load.
    """

    imitated: int
    agreement: float | None
    share: float


class DoubtLevel(Struct):
    """A `share` of the answers without a base have more doubt than `above`. If those were put
    right, by the base or by a person, all the answers together would have this `score`."""

    above: float
    share: float
    score: float | None


class ReviewItem(Struct, omit_defaults=True):
    """An answer that takes feedback, and a request for the same input. `time` is Unix time."""

    request: Request
    prediction: Prediction
    time: float
    text: str | None = None  # That the answer's offsets are in.
    offset_unit: Literal["codepoint", "utf16"] | None = None


class Coverage(Struct):
    """In points: the spans that a threshold wholly covers, and its tokens that lie in a span."""

    threshold: float
    recall: float
    precision: float


class ThresholdStatus(Struct, omit_defaults=True):
    """That of requests which bring none. Under a target, with its `Coverage` of the holdout."""

    value: float
    target_recall: float | None = None
    recall: float | None = None
    precision: float | None = None
    note: str | None = None  # If the target is out of reach.


class Fault(Struct):
    """What keeps an actor from its work. It goes on trying, unless the fault is `permanent`."""

    actor: str
    permanent: bool
    message: str


class Status(Struct):
    """`actors` are those that answered just now. `down` are the others, and any that cannot work.

    `failed` and `skipped` are the parts of `feedback.learned` that taught the model nothing.
    `backlog` counts the events in the log that are not yet among those `received`.
    """

    name: str
    policy_version: int
    paused: bool
    feedback: dict[str, int]
    actors: list[ActorStatus]
    down: list[str]
    guard: GuardStatus | None = None
    gain: GainStatus | None = None
    backlog: int = 0
    failed: int = 0
    skipped: int = 0
    standby: bool = False
    faults: list[Fault] = []
    warnings: dict[str, str] = {}
    distrusted_reviewers: list[str] = []
    base: BaseStatus | None = None
    doubt: list[DoubtLevel] = []
    threshold: ThresholdStatus | None = None


class Snapshot(Struct):
    """`time` is Unix time."""

    id: str
    policy_version: int
    time: float
    bytes: int
    pinned: bool


class SnapshotChoice(Struct, forbid_unknown_fields=True):
    id: str


class Resumption(Struct, forbid_unknown_fields=True):
    """With `discard`, all feedback that is not yet learned is rejected."""

    discard: bool = False


class RuleSpec(Struct, frozen=True, omit_defaults=True):
    """What a phrase or a pattern gets, and how it is matched."""

    label: str
    pattern: bool = False
    ignore_case: bool = False


RuleEdits = dict[str, RuleSpec | str | None]  # A bare label is for a phrase, and None removes.


class RuleChanges(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """`add` gives each phrase its label, and `patterns` each pattern. `remove` lists either."""

    add: dict[str, str] = {}
    remove: list[str] = []
    patterns: dict[str, str] = {}
    ignore_case: bool = False  # For all that this change adds.

    def edits(self) -> RuleEdits:
        edits: RuleEdits = dict.fromkeys(self.remove)
        for text, label in self.add.items():
            edits[text] = RuleSpec(label, ignore_case=True) if self.ignore_case else label
        return edits | {
            at: RuleSpec(it, True, self.ignore_case) for at, it in self.patterns.items()
        }


class LabelChanges(Struct, forbid_unknown_fields=True):
    add: list[str]


class LabelRename(Struct, forbid_unknown_fields=True):
    old: str
    new: str


class Teaching(Struct):
    """The examples are in the journal. If not yet `applied`, they will be in their turn."""

    examples: int
    applied: bool


class RetrainRequest(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """`examples` join the kept ones. With `out`, the model is only written. The rest are as the
    flags of `train`."""

    examples: list[dict[str, Any]] = []
    out: bool = False
    encoder: str | None = None
    encoder_layers: Annotated[int, Meta(ge=1)] | None = None
    base: str | None = None
    rename: tuple[str, ...] | None = None
    fine_tune: bool | None = None


class Retraining(Struct):
    """Only `replaced` has changed the loop. `model` is what `written` gives for `/v1/admin/export`.

    The two scores are on the `held_back` sentences.
    """

    id: str
    state: Literal["running", "replaced", "kept", "written", "failed"] = "running"
    stage: str = "Starting"
    done: int = 0
    total: int = 0
    message: str = ""  # Why it failed.
    examples: int = 0
    held_back: int = 0
    metric: str = ""
    score: float = 0.0
    live_score: float = 0.0
    model: str = ""
    notes: list[str] = []  # Of the parts of the store that could not be read.


class Forgetting(Struct):
    """Once it is `done`, their examples and the models that learned from them have gone.

    What was learned before `undone_since` stays. Their text has left the log at `gone_by`. Both are
    Unix times.
    """

    done: bool = False
    examples: int = 0
    undone_since: float | None = None
    gone_by: float = 0.0
    stage: str = ""
    progress: int = 0
    total: int = 0
    error: str | None = None  # Why the last attempt to rebuild the model failed.
    imported: bool = False  # `undone_since` is the import of a model that cannot be made again.


class Changed(Struct):
    """The change is in the journal. If it is not yet `applied`, it will be in its turn."""

    applied: bool
