"""`Learner`, the base of every learner. It implements the protocols of a loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any, ClassVar, Self, cast

from streaming_bls.encoders.encoder import in_parts, load_encoder
from streaming_bls.errors import EventError, SettingsError
from streaming_bls.events.decision import Decision, Input, Output
from streaming_bls.events.example import Example
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.judgement import Judgement
from streaming_bls.events.prediction import Request, Threshold
from streaming_bls.learners.understudy import (
    PREFIX,
    by_base,
    for_lead,
    for_understudy,
    without_base,
)
from streaming_bls.protocols import Imitated, Progress
from streaming_bls.settings.learning import ExplorerName, FeedbackKind
from streaming_bls.spec import Spec
from streaming_bls.tasks import build_task
from streaming_bls.tasks.base import Task
from streaming_bls.tasks.documents import (
    Explored,
    exploit_by_sentence,
    explore_by_sentence,
    split_judgement,
)
from streaming_bls.tasks.sentences import split_ahead
from streaming_bls.tasks.thresholds import Outlook
from streaming_bls.tasks.tokens import TokenTask
from streaming_bls.text.documents import split_examples
from streaming_bls.text.tokeniser import Tokeniser
from streaming_bls.weights.random import Random
from streaming_bls.weights.state import State, Tensors

BATCH = 256  # Sentences whose arrays stay in the processor's cache.
_WORDS_A_LESSON, _VALUES_A_LESSON = 500_000, 2**27  # The second is of an encoder's vectors.


class Learner(ABC):
    """A policy and the way that it learns. Build one with `build_learner`.

    Predicting only reads `state`. Learning keeps all that it knows there, its random generator
    included, so the weights depend on the events and their order, not on how they are batched.
    """

    explorers: ClassVar[tuple[ExplorerName, ...]] = ()  # The first is the default.
    feedback_kinds: ClassVar[tuple[FeedbackKind, ...]]  # The first is the simulator's default.
    takes_shown: ClassVar[bool] = False  # Whether it can learn from another system's output.
    takes_pairs: ClassVar[bool] = False  # Whether it can use a verdict on a pair of outputs.
    searches: ClassVar[bool] = False  # Only a search learner has a base, tenants and rules.
    family: ClassVar[str]  # Learners of one family can take over each other's weights.

    def __init__(self, spec: Spec, state: State) -> None:
        self.spec = spec
        self.state = state
        self.task = build_task(spec)
        self.tokeniser = Tokeniser(spec.tokeniser_version, state.constants)
        self.build_tagger: Callable[[], Learner] | None = None  # For a parser that has its own.
        self.encoder = load_encoder(spec.encoder, state.constants) if spec.encoder else None
        if self.encoder is not None:
            state.constants |= self.encoder.files  # One copy serves every learner in a process.
        is_lead = self.can_imitate(spec) and not state.prefix
        self.understudy = type(self)(spec, state.within(PREFIX)) if is_lead else None

    @property
    def policies(self) -> list["Learner"]:
        return [self] if self.understudy is None else [self, self.understudy]

    @classmethod
    def can_imitate(cls, spec: Spec) -> bool:
        return spec.base == "request" and cls.takes_shown

    @property
    def imitates(self) -> bool:
        return self.understudy is not None

    def policy_for(self, given: Input) -> Self:
        """The one that answers an input. Both are of one class."""
        return self if given.base is not None else cast(Self, self.understudy or self)

    @classmethod
    @abstractmethod
    def can_do(cls, task: type[Task]) -> bool: ...

    @classmethod
    @abstractmethod
    def defaults(cls, spec: Spec) -> dict[str, Any]:
        """The value of every setting that this learner reads, for the task of `spec`."""

    @abstractmethod
    def fit(self, examples: Sequence[Example]) -> None:
        """Train the reference policy with full supervision."""

    def teach(self, examples: Sequence[Example]) -> None:
        """Learn from gold answers in several passes, and keep what is already known.

        Many are taken a lesson at a time, in order, so that memory is bounded.
        """
        examples = [self.task.renaming.example(each.exact or each) for each in examples]
        self.note_edges(examples)
        examples = self.task.split_examples(examples)
        self.prepared([each.input for each in examples])
        if self.understudy is not None:
            self.understudy.teach([*map(without_base, examples)])
        words = [[*chain(*self.task.sentences_of(each.input))] for each in examples]
        for lesson in in_parts(words, self.words_a_lesson) if examples else ():
            self.teach_sentences(examples[lesson])

    @property
    def words_a_lesson(self) -> int:
        dimensions = self.encoder.spec.dimensions if self.encoder else 1
        return min(_WORDS_A_LESSON, _VALUES_A_LESSON // dimensions)

    def teach_sentences(self, examples: Sequence[Example]) -> None:
        self.fit(examples)

    def exploit(self, inputs: Sequence[Input]) -> list[Output]:
        """The policy's best output for each input."""
        inputs = self.prepared(inputs)
        own = partial(exploit_by_sentence, self.exploit_sentences)
        outputs = by_base(inputs, own, self.understudy.exploit) if self.understudy else own(inputs)
        return self.task.renaming.outputs(outputs)

    def exploit_all(self, inputs: Sequence[Input]) -> list[Output]:
        """`exploit` for a whole corpus, a batch at a time."""
        batches = (inputs[start : start + BATCH] for start in range(0, len(inputs), BATCH))
        return [output for batch in batches for output in self.exploit(batch)]

    def explore(self, inputs: Sequence[Input], random: Random) -> Explored:
        """For each input, the output to show in order to learn, and the second of a pair."""
        inputs = self.prepared(inputs)
        own = partial(explore_by_sentence, partial(self.explore_sentences, random=random))
        if self.understudy is not None:
            own = partial(
                by_base, with_base=own, without=partial(self.understudy.explore, random=random)
            )
        return self.task.renaming.pairs(own(inputs))

    def learn(self, judgements: Sequence[Judgement]) -> Progress:
        """Learn from judgements that are believed, in order. `spec` may gain labels."""
        if self.understudy is not None:
            self.understudy.learn([*map(for_understudy, judgements)])
            judgements = [*map(for_lead, judgements)]
        task = self.task
        judgements = task.renaming.unmerged(judgements, self.spec.labels)
        if not isinstance(task, TokenTask):
            return self.learn_sentences(judgements)
        sentences = [split_judgement(each, task) for each in judgements]
        progress = self.learn_sentences([part for parts in sentences for part in parts])
        if not progress.skipped:
            return progress
        owners = [at for at, parts in enumerate(sentences) for _ in parts]
        return progress._replace(skipped=tuple(sorted({owners[at] for at in progress.skipped})))

    def imitate(self, inputs: Sequence[Input]) -> list[Imitated]:
        """Learn to give, without a base, the answers that these inputs get with theirs."""
        if self.understudy is None:
            raise SettingsError(
                "imitation needs a model trained with --base request, under marginal or dagger"
            )
        wanted = [
            without_base(Example(given, output.labels, output.heads))
            for given, output in zip(inputs, self.exploit(inputs), strict=True)
        ]
        self.note_edges(wanted)
        alone = self.understudy.exploit([each.input for each in wanted])
        self.understudy.imitate_sentences(split_examples(wanted, self.task.continues))
        return [*map(Imitated, wanted, alone)]

    def note_edges(self, examples: Sequence[Example]) -> None:  # noqa: B027
        """Called with whole texts whose spans may have overruled the tokeniser."""

    def imitate_sentences(self, examples: Sequence[Example]) -> None:
        """Take a step towards each, in order. Only an understudy is asked to."""
        raise NotImplementedError

    @abstractmethod
    def exploit_sentences(self, inputs: Sequence[Input]) -> list[Output]:
        """`exploit`, once documents are cut into sentences. So are the next two."""

    @abstractmethod
    def explore_sentences(self, inputs: Sequence[Input], random: Random) -> Explored: ...

    @abstractmethod
    def learn_sentences(self, events: Sequence[Judgement]) -> Progress: ...

    def check_feedback(self, decision: Decision, feedback: Feedback) -> None:
        self.check_learnable(self.task, decision, feedback)

    @classmethod
    def check_learnable(cls, task: Task, decision: Decision, feedback: Feedback) -> None:
        """Raise `EventError` if no learner of this kind could learn from the feedback."""
        if feedback.preferred or feedback.losses:
            if decision.second is None:
                raise EventError("invalid_feedback", "the prediction had no `pair` to compare")
            if not cls.takes_pairs:  # The model that showed the pair has been replaced.
                raise EventError("invalid_feedback", "the present learner cannot use a `pair`")
        decision, feedback = task.renamed(decision, feedback)
        task.check_feedback(decision, feedback)
        if feedback.relations is not None:
            task.check_relations(decision, feedback.relations)

    @abstractmethod
    def export_for(self, spec: Spec) -> Tensors:
        """An export that fits a learner of `spec`, whose labels begin with this one's."""

    def begin_labels(self, old: int) -> None:  # noqa: B027
        """Called when the labels after the first `old` are new to a trained model."""

    def begin_stream(self) -> None:  # noqa: B027
        """Called when the present weights become the reference: after `fit`, or new settings."""

    def adopt(self, spec: Spec) -> None:
        """Take the spec that came with a delta, which may have gained labels."""
        for policy in self.policies if spec != self.spec else ():
            policy.take_spec(spec)

    def take_spec(self, spec: Spec) -> None:
        """`adopt`, for this policy alone."""
        self.spec, self.task = spec, build_task(spec)

    def read(self, request: Request, decision_id: str, policy_version: int) -> Decision:
        """Validate a request, giving a decision that `decide` completes."""
        return self.read_with(self.tokeniser, request, decision_id, policy_version)

    def read_all(
        self, requests: Sequence[Request], ids: Iterable[str], policy_version: int
    ) -> list[Decision | EventError]:
        """`read` each, or give the reason why not."""
        tokeniser, read = split_ahead(requests, self.tokeniser), list[Decision | EventError]()
        for request, decision_id in zip(requests, ids, strict=True):
            try:
                read.append(self.read_with(tokeniser, request, decision_id, policy_version))
            except EventError as error:
                read.append(error.with_traceback(None))
        return read

    def read_with(
        self, tokeniser: Tokeniser, request: Request, decision_id: str, policy_version: int
    ) -> Decision:
        if self.task.renaming:
            request = self.task.renaming.request(request)
        given = self.task.read_request(request, tokeniser)
        if request.tenant is not None and not self.searches:
            raise EventError("invalid_request", "`tenant` needs a search learner, such as marginal")
        given.tenant = request.tenant
        decision = Decision(decision_id, policy_version, given, Output(), subject=request.subject)
        if request.base is request.shown is request.threshold is None:
            return decision
        outputs = {"base": request.base, "shown": request.shown}
        if request.shown is not None and not self.takes_shown:
            raise EventError("invalid_request", "`shown` needs the learner marginal or dagger")
        self.task.take_outputs(
            decision, {name: it for name, it in outputs.items() if it is not None}
        )
        if request.threshold is not None:
            self.check_threshold(request.threshold)
            if request.shown is not None:
                raise EventError("invalid_request", "send `threshold` or `shown`, not both")
            decision.threshold, decision.own = request.threshold, Output()
        return decision

    def check_threshold(self, threshold: Threshold) -> None:
        """Raise `EventError` unless the model can answer under it."""
        self.task.check_threshold(threshold)
        if not self.takes_shown:
            raise EventError("invalid_request", "`threshold` needs the learner marginal or dagger")

    def outlook(self, given: Input, best: Output) -> Outlook:
        """What thresholds make of an input's `best` output, if the model takes them."""
        raise NotImplementedError

    def decide(self, decisions: Sequence[Decision], random: Random | None) -> None:
        """Give each decision its output. Without `random`, and in shadow mode, nothing explores."""
        if random is not None and (live := [each for each in decisions if each.own is None]):
            explored = self.explore(self._inputs_of(live), random)
            for decision, (output, second) in zip(live, explored, strict=True):
                decision.output, decision.second = output, second
        if calm := [each for each in decisions if random is None or each.own is not None]:
            inputs = self._inputs_of(calm)
            for decision, given, output in zip(calm, inputs, self.exploit(inputs), strict=True):
                if decision.own is None:
                    decision.output = output
                else:
                    decision.own = output
                if decision.threshold is not None:
                    decision.output = self.outlook(given, output).under(decision.threshold)

    def _inputs_of(self, decisions: Sequence[Decision]) -> Sequence[Input]:
        """They are `prepared`, and each decision notes what rules decide of it."""
        inputs = self.prepared([each.input for each in decisions])
        for decision, given in zip(decisions, inputs, strict=True):
            if given.ruled:
                decision.ruled = [match[:2] for match in given.ruled]
        return inputs

    def prepared(self, inputs: Sequence[Input]) -> Sequence[Input]:
        """Whole inputs with all that a policy reads. A parser's tags go into those given."""
        if self.spec.tags and (untagged := [given for given in inputs if not given.columns]):
            for given, output in zip(untagged, self._tagger.exploit(untagged), strict=True):
                given.columns = [output.labels or []]
        return inputs

    @cached_property
    def _tagger(self) -> "Learner":
        assert self.build_tagger is not None
        return self.build_tagger()
