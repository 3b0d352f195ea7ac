"""The private record of what was predicted and why.

These are stored in the event log as arrays, so a new field goes last and has a default.
"""

from itertools import pairwise
from operator import itemgetter

from msgspec import Struct

from streaming_bls.events.feedback import Feedback
from streaming_bls.events.prediction import Candidate, LeftOut, Threshold

# As floats, confidences would be half of the log and much of the time spent reading it.
CONFIDENCE, CONFIDENCE_STEPS = "<u2", 10_000
CONFIDENCES = [step / CONFIDENCE_STEPS for step in range(CONFIDENCE_STEPS + 1)]


class GivenOutput(Struct, array_like=True, gc=False):
    """Another system's output, after validation."""

    labels: list[str] | None = None
    heads: list[int] | None = None
    confidence: list[float] | None = None


class Input(Struct, array_like=True, gc=False):
    """A request after validation and tokenising. `columns[c][t]` belongs to token t."""

    tokens: list[str] = []
    columns: list[list[str]] = []
    offsets: list[tuple[int, int]] | None = None
    candidates: list[Candidate] | None = None
    base: GivenOutput | None = None
    sentences: list[int] | None = None  # The first token of each sentence after the first.
    typed: dict[int, str] | None = None  # Tokens as the text has them, where the model respells.
    context: str | dict[str, float] | None = None
    tenant: str | None = None
    text: str | None = None  # If a tokeniser made the tokens.
    in_utf16: bool = False  # Whether `offsets` count those units, and that matters for this text.
    overruled: list[int] | None = None  # Tokens before which a span made a cut or joined sentences.
    unsplit: list[int] | None = None  # `sentences`, where the model reads the text whole.
    ruled: list[tuple[int, int, str]] | None = None  # Rules' matches, on the way to a policy.

    @property
    def ranges(self) -> list[tuple[int, int]]:
        """The first token and the end of each sentence."""
        if not self.sentences:
            return [(0, len(self.tokens))]
        return list(pairwise([0, *self.sentences, len(self.tokens)]))

    @property
    def typed_tokens(self) -> list[str]:
        if not self.typed:
            return self.tokens
        tokens = self.tokens.copy()
        for at, token in self.typed.items():
            tokens[at] = token
        return tokens


class Output(Struct, array_like=True, gc=False):
    """One structure that a policy chose, and how it came to."""

    labels: list[str] | None = None
    heads: list[int] | None = None
    ranking: list[int] | None = None  # Indices of candidates, the chosen one first.
    translation: str | None = None
    packed_confidence: bytes = b""  # Each token's, in `CONFIDENCE_STEPS`, as a `CONFIDENCE`.
    derivation: list[int] | None = None  # Transitions or rules, where the output leaves them open.
    explored: bool = False  # Whether chance had a say in it.
    log_probability: float = 0.0  # Of the action at `step`; with no step, of the whole output.
    step: int | None = None  # Where a search learner deviated.
    step_probability: float = 1.0  # Of choosing that step, given that it deviated.
    reference_rollout: bool = False  # Whether the reference policy took over after that step.
    chances: "list[Output] | None" = None  # Of a document: the five fields above, by sentence.
    rivals: dict[str, int] | None = None  # The next classes' probabilities, in `CONFIDENCE_STEPS`.
    unmerged: list[str] | None = None  # `labels` as the weights know them, if some were merged.

    @property
    def confidence(self) -> list[float] | None:
        packed = self.packed_confidence
        if len(packed) < 2:
            return None
        # The leading 0 makes even one token's a tuple.
        return [*itemgetter(0, *memoryview(packed).cast("H"))(CONFIDENCES)[1:]]


class Decision(Struct, array_like=True, gc=False):
    """An input and what the user saw for it."""

    id: str
    policy_version: int
    input: Input
    output: Output
    second: Output | None = None  # The other output of a pair.
    own: Output | None = None  # In shadow mode `output` is another system's, and this the loop's.
    subject: str | None = None
    control: bool = False  # Served by the trusted policy, as one of the guard's control group.
    left_out: list[LeftOut] | None = None
    threshold: Threshold | None = None  # `output` was made under it, and `own` is the best.
    ruled: list[tuple[int, int]] | None = None  # The first token and the end of each rule's match.
    withheld: list[tuple[int, int]] | None = None  # Offsets of spans that the caller did not get.

    @property
    def answer(self) -> Output:
        """What the loop replied."""
        return self.output if self.own is None or self.threshold is not None else self.own


Judged = tuple[Decision, Feedback]
