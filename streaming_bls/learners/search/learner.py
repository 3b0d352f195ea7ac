"""The base class of the search learners: a policy over transitions, exploration and confidence."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from operator import add, attrgetter
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import Held
from streaming_bls.encoders.encoder import in_parts
from streaming_bls.events.decision import CONFIDENCE_STEPS, Decision, Input, Output
from streaming_bls.events.example import Example
from streaming_bls.events.judgement import Judgement
from streaming_bls.events.prediction import Request
from streaming_bls.explorers import chosen_explorer
from streaming_bls.explorers.deviation import (
    DEVIATION,
    NO_STEP,
    STEP_RULES,
    Explorer,
    Plan,
    explore_batch,
)
from streaming_bls.explorers.oracle import Oracle
from streaming_bls.features.lexicon import NO_LEXICON, new_lexicon
from streaming_bls.features.tenants import BANKS, NO_TENANTS, TENANT_BITS, Tenants, tenant_keys
from streaming_bls.features.words import Words, describe_words
from streaming_bls.learners.base import Learner
from streaming_bls.learners.search.imitation import imitate
from streaming_bls.learners.search.pretrained import Pretrained
from streaming_bls.learners.search.relations import Relations
from streaming_bls.learners.search.training_batch import TrainingBatch, new_training_batch
from streaming_bls.learners.search.widening import widened
from streaming_bls.overrides.corrections import Memory, hold_memory, new_memory, recall
from streaming_bls.overrides.edges import known_labels, memorise_edges, new_edges
from streaming_bls.overrides.rules import RuleBook, is_ruled, make_certain, pin_rules, with_matches
from streaming_bls.overrides.splitting import SpanTokeniser
from streaming_bls.policies.base_scores import with_pins
from streaming_bls.policies.calibration import calibrate, new_calibration
from streaming_bls.policies.marginals import label_chances
from streaming_bls.policies.rollout import (
    Played,
    Policy,
    best_derivations,
    follow,
    hold_policy,
    new_played,
)
from streaming_bls.policies.search import NO_BIAS, NO_SCORER, Search, new_scorer, new_search
from streaming_bls.protocols import Progress
from streaming_bls.settings.learning import ExplorerName
from streaming_bls.spec import Spec
from streaming_bls.tasks import task_named
from streaming_bls.tasks.base import Task
from streaming_bls.tasks.documents import Explored, exploit_by_sentence
from streaming_bls.tasks.evidence import NO_PINS, UNKNOWN_VALUE, Marks, Pins, at_face_value
from streaming_bls.tasks.tag import TagTask
from streaming_bls.tasks.thresholds import Outlook
from streaming_bls.tasks.tokens import TokenTask
from streaming_bls.text.documents import split_input
from streaming_bls.text.tokeniser import Tokeniser
from streaming_bls.weights.adagrad import AdaGrad
from streaming_bls.weights.random import Random, new_random
from streaming_bls.weights.rows import Row
from streaming_bls.weights.state import State, Tensors
from streaming_bls.weights.table import start_at_mean

# AdaGrad's step never falls below the rate over the root of this, however long the stream.
CEILING = 1_000.0
_KEPT_FROM_TRAINING = 0.1
_TENANT, _RULED = attrgetter("tenant"), attrgetter("ruled")


class SearchLearner(Learner):
    """A learner whose policy picks the actions of a transition system."""

    explorers: ClassVar[tuple[ExplorerName, ...]] = ("greedy", "epsilon", "boltzmann")
    takes_shown = searches = True
    task: TokenTask
    sharpness: ClassVar[float] = 1.0  # Turns the policy's scores into log probabilities.
    damping: ClassVar[float] = 0.03
    dense_pace: ClassVar[float] = 40.0
    supervisor: ClassVar[AdaGrad] = AdaGrad(0.1, 0.1, math.inf, 40.0)  # Trains the reference.
    breadth = 1  # The states that learning keeps at each step.

    def __init__(self, spec: Spec, state: State) -> None:
        super().__init__(spec, state)
        self.bits = spec.settings.bits or 0
        rows, width = 1 << self.bits, self.task.system.masks.shape[1]
        self._pretrained = Pretrained(self.task, self.encoder, rows, self.sharpness)
        all_rows = rows + self._pretrained.dense_rows
        self.policy = state.table("policy", all_rows, width, served=True, optimiser_width=width)
        self.lexicon = new_lexicon(state, rows) if self.task.labels_words else NO_LEXICON
        self._tenant_rows = min(rows, 1 << TENANT_BITS)
        all_rows = self._tenant_rows + BANKS * (spec.encoder.dimensions if spec.encoder else 0)
        self._tenants = state.table("tenants", all_rows, width, served=True, optimiser_width=width)
        self._corrections = new_memory(state, self.task.following, self.task.outside)
        self._rules, self._edges = RuleBook(state), None
        if isinstance(self.understudy, SearchLearner):
            self.understudy._rules = self._rules
        # A column fixes the tokens, and an understudy's are its lead's.
        if self.task.annotation == "spans" and not (spec.columns or state.prefix):
            self._edges = new_edges(state)
            self.tokeniser = SpanTokeniser(spec, state.constants, self._edges, self._rules)
        self.calibration = state.array("calibration", new_calibration(), served=True)
        self.random = state.array("random", new_random(spec.settings.seed or 0), served=False)
        self.events = state.array("events", np.zeros(1, np.int64), served=False)
        has_relations = self.task.annotation == "trees" and spec.labels
        self.relations = Relations(spec, state) if has_relations else None

    @classmethod
    def can_do(cls, task: type[Task]) -> bool:
        return issubclass(task, TokenTask)

    @classmethod
    def defaults(cls, spec: Spec) -> dict[str, Any]:
        explores = spec.settings.explorer not in (None, "greedy")
        shared = {
            "epochs": 5,
            "learning_rate": token_task(spec).rates.softmax,
            "epsilon": 0.1 * explores,
            "temperature": 1.0,
        }
        return shared | token_task(spec).defaults(spec)

    @property
    def bias(self) -> Row:
        """Of its answers."""
        return NO_BIAS

    @property
    def optimiser(self) -> AdaGrad:
        rate = float(self.spec.settings.learning_rate or 0)
        return AdaGrad(rate, self.damping, CEILING, self.dense_pace)

    def search(self, inputs: Sequence[Input], breadth: int = 1) -> Search:
        task = self.task
        words, vectors, base = self._pretrained.read(task, inputs)
        tenants = NO_TENANTS
        if any(map(_TENANT, inputs)):
            keys = np.repeat(tenant_keys(inputs), np.diff(words.starts))
            tenants = Tenants(self._tenants, self._tenant_rows, keys)
        features, bags = (task.features, self.bits, self.lexicon), task.bags(inputs, self.bits)
        return new_search(
            task.system, words, *features, breadth, vectors, base, tenants, bags, self.bias
        )

    @property
    def corrections(self) -> Memory:
        return self._corrections._replace(following=self.task.following)

    def prepared(self, inputs: Sequence[Input]) -> Sequence[Input]:
        if (matcher := self._rules.matcher) is None:
            return super().prepared(inputs)
        return [with_matches(it, matcher, self.task) if it.ruled is None else it for it in inputs]

    def read_with(
        self, tokeniser: Tokeniser, request: Request, decision_id: str, policy_version: int
    ) -> Decision:
        decision = super().read_with(tokeniser, request, decision_id, policy_version)
        if decision.input.sentences and self._rules.matcher:
            decision.input.sentences = self.prepared([decision.input])[0].sentences
        return decision

    def answering(self, inputs: Sequence[Input]) -> Search:
        """A search for answers, which rules and remembered corrections have a say in."""
        search = self.search(inputs)
        pins, width = self._pins(inputs, search.words), self.policy.values.shape[1]
        return search._replace(base=with_pins(search.base, pins, width))

    def _pins(self, inputs: Sequence[Input], words: Words) -> Pins:
        has_rules = any(map(_RULED, inputs))
        if not (has_rules or self._corrections.entries[0]):
            return NO_PINS
        pins = recall(self.held_corrections, words, tenant_keys(inputs))
        if has_rules:
            pin_rules(inputs, self.task, pins)
        return pins

    @cached_property
    def held_corrections(self) -> Held[Memory]:
        return hold_memory(self.corrections)

    def reads_only_words(self, inputs: Sequence[Input]) -> bool:
        """Whether a search over no sentences, held once, serves for these."""
        is_plain = self.encoder is self.spec.base is None and not self.task.labels_whole_texts
        return is_plain and not any(map(_TENANT, inputs))

    @cached_property
    def _held_policy(self) -> Held[Policy]:
        return hold_policy(Policy(self.search([]), self.best_values(), self.sharpness))

    def take_spec(self, spec: Spec) -> None:
        self.__dict__ = self.__getstate__()
        super().take_spec(spec)

    def __getstate__(self) -> dict[str, Any]:
        """What is held is made again on demand."""
        return {name: value for name, value in vars(self).items() if not isinstance(value, Held)}

    def batch_of(self, events: Sequence[Judgement]) -> TrainingBatch:
        inputs = [each.decision.input for each in events]
        return self.training_batch(inputs, self.task.marks(events))

    def training_batch(self, inputs: Sequence[Input], marks: Marks) -> TrainingBatch:
        search = self.search(inputs, self.breadth)
        memory = self.calibration, self.random, int(self.events[0])
        return new_training_batch(
            search, self.policy, self.sharpness, self.optimiser, marks, memory
        )

    def fit(self, examples: Sequence[Example]) -> None:
        marks = self.task.gold_marks(examples)
        orders = self.orders(len(examples))
        batch = self.training_batch([example.input for example in examples], marks)
        self.supervise(batch._replace(optimiser=self.supervisor), orders)
        # The stream is another domain: all that the optimiser knows of this one would slow it down.
        self.policy.squares[:] *= _KEPT_FROM_TRAINING
        if self.task.labels_words:
            # A label that is only declared has been pushed down everywhere; give it a fair start.
            unseen = np.setdiff1d(np.arange(len(self.spec.labels)), marks.named)
            self.policy.values[:, unseen] = 0
            # Among the few labels of spans, a score of zero would often win.
            if self.task.outside != UNKNOWN_VALUE:
                opening = np.flatnonzero(self.task.system.masks[0])
                start_at_mean(self.policy, np.setdiff1d(opening, unseen), unseen)
        if self.relations:
            self.relations.fit(examples, batch.search.words, marks.named, orders)

    def teach_sentences(self, examples: Sequence[Example]) -> None:
        marks, orders = self.task.gold_marks(examples), self.orders(len(examples))
        orders = orders or [np.arange(len(examples))]
        batch = self.training_batch([example.input for example in examples], marks)
        self.supervise(batch._replace(optimiser=self.supervisor), orders)
        if self.relations:
            self.relations.fit(examples, batch.search.words, marks.named, orders)

    def imitate_sentences(self, examples: Sequence[Example]) -> None:
        inputs = [each.input for each in examples]
        for part in self._parts(inputs):
            batch = self.training_batch(inputs[part], self.task.gold_marks(examples[part]))
            imitate(batch, at_face_value(batch.marks), np.arange(len(inputs[part])), True)
            self.events[0] += len(inputs[part])

    def orders(self, sentences: int) -> list[NDArray[np.int64]]:
        """The order of the reference data in each epoch."""
        shuffler = np.random.default_rng(self.spec.settings.seed)
        return [shuffler.permutation(sentences) for _ in range(self.spec.settings.epochs or 0)]

    def supervise(self, batch: TrainingBatch, orders: list[NDArray[np.int64]]) -> None:
        """Pass over the reference data once in each order."""
        known = self.lexicon.entries.values.copy()
        for order in orders:
            self.lexicon.entries.values[:] = known  # Each pass meets the words anew.
            imitate(batch, at_face_value(batch.marks), order, False)

    def export_for(self, spec: Spec) -> Tensors:
        labels = (self.relations.table if self.relations else self.policy).values.shape[1]
        blank = type(self)(spec, State(self.state.constants)).state.export()
        return widened(self.state.export(), labels, blank)

    def begin_labels(self, old: int) -> None:
        new = np.arange(old, len(self.spec.labels))
        if self.relations:
            start_at_mean(self.relations.table, np.arange(old), new)
        else:
            start_at_mean(self.policy, np.flatnonzero(self.task.system.masks[0, :old]), new)

    def best_values(self) -> NDArray[np.float32]:
        """The weights that answer a request which is not to be learned from."""
        return self.policy.values

    def exploit_sentences(self, inputs: Sequence[Input]) -> list[Output]:
        if self.reads_only_words(inputs):
            words = describe_words(inputs)
            played = follow(self._held_policy, words, self._pins(inputs, words))
            return self.outputs(inputs, words, played)
        outputs = []
        for part in self._parts(inputs):
            search = self.answering(inputs[part])
            played = best_derivations(search, self.best_values(), self.sharpness)
            outputs += self.outputs(inputs[part], search.words, played)
        return outputs

    def outlook(self, given: Input, best: Output) -> Outlook:
        (given,) = self.prepared([given])
        policy, labels = self.policy_for(given), [*map(self.task.renaming.of, self.spec.labels)]
        search = policy.answering(split_input(given))
        chances = label_chances(search, policy.best_values(), self.sharpness)
        outside = calibrate(policy.calibration, chances[:, self.task.outside].copy())
        for start, end, _ in given.ruled or ():
            outside[start:end] = CONFIDENCE_STEPS
        return Outlook(best, outside, chances, labels, {*(given.sentences or ())})

    def explore_sentences(self, inputs: Sequence[Input], random: Random) -> Explored:
        if not self.spec.settings.epsilon and self.spec.settings.exploit != "past":
            return [(output, None) for output in self.exploit_sentences(inputs)]
        return [(output, None) for output in self._deviate(inputs, self.explorer(), random)]

    def explore_by_oracle(self, examples: Sequence[Example], random: Random) -> list[Output]:
        oracle = Oracle(at_face_value(self.task.gold_marks(examples)))
        inputs = [example.input for example in examples]
        return exploit_by_sentence(lambda parts: self._deviate(parts, oracle, random), inputs)

    def explorer(self) -> Explorer:
        return chosen_explorer(self.spec.settings)

    def plan(self) -> Plan:
        settings, latest = self.spec.settings, self.policy.values
        rule = STEP_RULES[settings.deviation or "uniform"]
        return Plan(float(settings.epsilon or 0), rule, 0.0, latest, latest[None], NO_SCORER)

    def learn(self, judgements: Sequence[Judgement]) -> Progress:
        for judgement in judgements:
            if self._edges and judgement.decision.input.overruled:
                memorise_edges(self._edges, judgement.decision.input, known_labels(judgement))
        return super().learn(judgements)

    def note_edges(self, examples: Sequence[Example]) -> None:
        for example in examples:
            if self._edges and example.input.overruled:
                memorise_edges(self._edges, example.input, example.labels or [])

    def learn_sentences(self, events: Sequence[Judgement]) -> Progress:
        if self.relations:
            self.relations.learn(events)
            events = [each for each in events if each.verdicts or each.is_rating]
        tokens, sums = 0, [0.0] * 5
        for run in self.runs(events):
            inputs = [each.decision.input for each in run]
            for part in self._parts(inputs):
                sums = [*map(add, sums, self.study(some := run[part]).tolist())]
                self.events[0] += len(some)
            tokens += sum([len(each.tokens) for each in inputs])
        updates, norm, estimates, estimate_sum, estimate_squares = sums
        return Progress(tokens, int(updates), norm, int(estimates), estimate_sum, estimate_squares)

    @abstractmethod
    def study(self, events: Sequence[Judgement]) -> NDArray[np.float64]:
        """Learn from each sentence, in order. Gives the `progress` of their batch."""

    def runs(self, events: Sequence[Judgement]) -> Iterator[Sequence[Judgement]]:
        """Cut a batch where a correction brings in a label, so that batching changes nothing."""
        start = 0
        for at, event in enumerate(events if self.spec.settings.new_labels else ()):
            for label in event.named.values():
                assert isinstance(self.task, TagTask)
                if label not in self.task.index:
                    if at > start:
                        yield events[start:at]
                    start = at
                    old = len(self.spec.labels)
                    self.take_spec(self.task.with_label(label))
                    if len(self.spec.labels) > old:
                        self.begin_labels(old)
        if start < len(events):
            yield events[start:]

    def _parts(self, inputs: Sequence[Input]) -> Iterable[slice]:
        return in_parts([each.tokens for each in inputs]) if self.encoder else [slice(None)]

    def _deviate(self, inputs: Sequence[Input], explorer: Explorer, random: Random) -> list[Output]:
        search, latest = self.answering(inputs), new_scorer(self.policy.values, self.sharpness)
        played, deviations = new_played(search, search.words), np.zeros(len(inputs), DEVIATION)
        explore_batch(search, latest, explorer, self.plan(), random, played, deviations)
        outputs = self.outputs(inputs, search.words, played)
        for at, (step, step_chance, chance, by_reference) in enumerate(deviations.tolist()):
            if step == NO_STEP:
                continue
            if inputs[at].ruled and is_ruled(search.base.pins, search.words.starts[at] + step):
                outputs[at] = self.exploit_sentences([inputs[at]])[0]
            else:
                output = outputs[at]
                output.step, output.step_probability = step, step_chance
                output.reference_rollout = bool(by_reference)
                output.explored, output.log_probability = True, math.log(chance)
        return outputs

    def outputs(self, inputs: Sequence[Input], words: Words, played: Played) -> list[Output]:
        confidence = calibrate(self.calibration, played.belief).tobytes()
        starts = words.starts.tolist()
        outputs = self.task.outputs(played.values, played.actions, confidence, starts)
        make_certain(inputs, outputs)
        self.task.add_rivals(outputs, played.chances)
        if self.relations:
            self.relations.label(words, played.values, outputs)
        return outputs


def token_task(spec: Spec) -> type[TokenTask]:
    """The task of a spec that a search learner `can_do`."""
    task = task_named(spec.task)
    assert issubclass(task, TokenTask)
    return task
