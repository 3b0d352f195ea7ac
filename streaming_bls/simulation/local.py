"""The local engine: the learner and its user in one process, where a seed fixes the result."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO, cast

import msgspec

from streaming_bls.errors import EventError, SettingsError
from streaming_bls.events.decision import Decision, Judged, Output
from streaming_bls.events.example import Example
from streaming_bls.events.prediction import Shown
from streaming_bls.judging import Judge
from streaming_bls.learners import build_learner, complete_spec, learner_class
from streaming_bls.learners.base import Learner
from streaming_bls.settings.simulation import SimulationSettings, UserKind
from streaming_bls.simulation.crowd import Crowd
from streaming_bls.simulation.play_order import play_order
from streaming_bls.simulation.report import Report
from streaming_bls.simulation.sentence_scores import SentenceScores, score_policy
from streaming_bls.simulation.user import SimulatedUser, choose_kinds
from streaming_bls.spec import Spec
from streaming_bls.tasks import task_named, tasks_that
from streaming_bls.tasks.tokens import TokenTask
from streaming_bls.weights.random import new_random
from streaming_bls.weights.state import Tensors

Watcher = Callable[[SentenceScores], None]
# Sentences played between two stops to keep the score.
_STRETCH = 256
_WARM_UP_SENTENCES = 16
_DEV_SCORES = 20
_VECTOR_CACHE_BYTES = 2**30


def simulate(
    learner: Learner,
    stream: Sequence[Example],
    settings: SimulationSettings | None = None,
    *,
    dev: Sequence[Example] = (),
    shadow: Learner | None = None,
    score_reference: bool = True,
    played: BinaryIO | None = None,
    watch: Watcher = lambda sentence_scores: None,
) -> Report:
    """Play `stream` to `learner`, which learns in place. Its `seed` fixes every random choice.

    With `dev`, the report holds the policy that scored best on it. With `shadow`, the user judges
    that model's outputs. `played` gets each response as a line of JSON, and `watch` is called at
    the start, and now and then, with the scores so far.
    """
    settings = settings or SimulationSettings()
    order = play_order(len(stream), settings, learner.spec.settings.seed or 0)
    others = [] if shadow is None else shadow_outputs(shadow, learner.spec, stream)
    player = _Player(learner, stream, settings, others)
    reference = build_learner(learner.spec, learner.state.export()) if score_reference else None
    if learner.encoder is not None:
        learner.encoder.cache_bytes = _VECTOR_CACHE_BYTES
    # A throwaway copy loads or compiles the kernels before the clocks start.
    warm_up = _Player(build_learner(learner.spec, learner.state.export()), stream, settings, others)
    warm_up.play(order[:_WARM_UP_SENTENCES].tolist(), last=True)
    del warm_up

    shown = SentenceScores(learner.spec.task)
    own = None if shadow is None else SentenceScores(learner.spec.task)
    chooser = _DevChooser(dev)
    dev_every = (settings.dev_every or -(-len(order) // _DEV_SCORES)) if dev else len(order)
    wall_seconds = cpu_seconds = 0.0
    chooser.consider(learner, 0)
    watch(shown)
    while (start := len(shown)) < len(order):
        end = min(start + _STRETCH, (start // dev_every + 1) * dev_every, len(order))
        indices = order[start:end].tolist()
        wall, cpu = time.perf_counter(), time.process_time()
        decisions = player.play(indices, last=end == len(order))
        wall_seconds += time.perf_counter() - wall
        cpu_seconds += time.process_time() - cpu

        examples = [stream[index] for index in indices]
        shown.add(range(start, end), examples, [each.output for each in decisions])
        if own is not None:
            own.add(range(start, end), examples, [cast(Output, each.own) for each in decisions])
        if played is not None:
            responses = learner.task.respond(decisions, logged=True)
            played.write(msgspec.json.Encoder().encode_lines(responses))
        if end % dev_every == 0 or end == len(order):
            chooser.consider(learner, end)
        watch(own or shown)
    return Report(
        shown=shown,
        own=own,
        # Scored last, when an encoder's cache holds the stream and the clocks have stopped.
        reference_counts=None
        if reference is None
        else score_policy(reference, stream).counts[order],
        wall_seconds=wall_seconds,
        cpu_seconds=cpu_seconds,
        learner=chooser.best() or learner,
        dev_scores=chooser.scores,
        details=dict(player.totals),
    )


def feedback_kinds(spec: Spec, settings: SimulationSettings) -> list[UserKind]:
    """What the user sends to the learner of `spec`. This refuses feedback that it cannot learn."""
    name = str(complete_spec(spec).settings.learner)
    return choose_kinds(spec.task, name, learner_class(spec).feedback_kinds, settings)


def shadow_outputs(shadow: Learner, spec: Spec, stream: Sequence[Example]) -> list[Shown]:
    """What another system, which never learns, shows for each sentence."""
    if not issubclass(task_named(spec.task), TokenTask):
        able = tasks_that(lambda task: issubclass(task, TokenTask))
        raise SettingsError(f"--shadow is for {able}, not for {spec.task}")
    if (shadow.spec.task, shadow.spec.columns) != (spec.task, spec.columns):
        raise SettingsError("--shadow needs a model of the same task and input columns")
    outputs = shadow.exploit([example.input for example in stream])
    return [Shown(heads=each.heads) if each.heads else Shown(each.labels) for each in outputs]


class _Player:
    """Predicts, asks the user, and learns once `in_flight` sentences have been shown."""

    def __init__(
        self,
        learner: Learner,
        stream: Sequence[Example],
        settings: SimulationSettings,
        others: Sequence[Shown],
    ) -> None:
        spec, seed = learner.spec, learner.spec.settings.seed or 0
        self.totals = {"learned": 0, "rejected": 0, "updates": 0}
        self._learner, self._judge = learner, Judge()
        self._stream = stream
        self._others = [_read_shown(learner, *each) for each in zip(stream, others, strict=False)]
        user = SimulatedUser(spec.task, feedback_kinds(spec, settings), settings, seed)
        self._crowd = Crowd(user, stream, settings, seed)
        self._random = new_random(seed, 1)
        self._by_oracle = spec.settings.explorer == "oracle"
        self._reads_confidence = settings.judged_by == "confidence"
        in_flight = settings.in_flight or 1
        # Batches are quicker, and this small they cost at most an eighth of the staleness.
        self._batch = max(1, min(in_flight // 8, 64))
        self._may_wait = in_flight - self._batch
        self._waiting: deque[list[Judged]] = deque()
        self._played = self._version = 0

    def play(self, indices: list[int], *, last: bool) -> list[Decision]:
        examples = [self._stream[index] for index in indices]
        decisions = [
            Decision(str(number), 0, example.input, Output())
            for number, example in enumerate(examples, self._played)
        ]
        self._played += len(decisions)
        if self._others:
            for decision, index in zip(decisions, indices, strict=True):
                decision.output = self._others[index]
        for start in range(0, len(decisions), self._batch):
            end = start + self._batch
            self._show(decisions[start:end], examples[start:end])
            self._learn(len(self._waiting) - self._may_wait)
        if last:
            self._learn(len(self._waiting))
        return decisions

    def _show(self, decisions: list[Decision], examples: list[Example]) -> None:
        outputs = self._predict(examples)
        for decision, example, (output, second) in zip(decisions, examples, outputs, strict=True):
            decision.policy_version = self._version
            if self._others:
                decision.own = output
            else:
                decision.output, decision.second = output, second
            events, confidence = [], output.confidence if self._reads_confidence else None
            for feedback in self._crowd.judge(
                decision.id, example, decision.output, second, confidence
            ):
                try:
                    self._learner.check_feedback(decision, feedback)
                    events.append((decision, feedback))
                except EventError:
                    self.totals["rejected"] += 1
            self._waiting.append(events)

    def _predict(self, examples: list[Example]) -> Sequence[tuple[Output, Output | None]]:
        inputs = [example.input for example in examples]
        if self._others:
            outputs = self._learner.exploit(inputs)
        elif self._by_oracle:
            outputs = cast(Any, self._learner).explore_by_oracle(examples, self._random)
        else:
            return self._learner.explore(inputs, self._random)
        return [(output, None) for output in outputs]

    def _learn(self, sentences: int) -> None:
        events: list[Judged] = []
        for _ in range(sentences):
            events += self._waiting.popleft()
        if events:
            believed, totals = self._judge.believed(self._learner.task, events), self.totals
            totals["updates"] += self._learner.learn(believed).updates
            totals["learned"] += len(believed)
            totals["rejected"] += len(events) - len(believed)
            self._version += 1


class _DevChooser:
    """Keeps the weights that score best on the dev set; of equals, the earliest."""

    def __init__(self, dev: Sequence[Example]) -> None:
        self.scores: dict[int, float] = {}
        self._dev = dev
        self._best: tuple[Spec, Tensors] | None = None

    def consider(self, learner: Learner, sentences: int) -> None:
        if not self._dev:
            return
        score = score_policy(learner, self._dev).score
        if score > max(self.scores.values(), default=-1):
            self._best = learner.spec, learner.state.export()
        self.scores[sentences] = score

    def best(self) -> Learner | None:
        return self._best and build_learner(*self._best)


def _read_shown(learner: Learner, example: Example, shown: Shown) -> Output:
    try:
        return learner.task.read_shown(example.input, shown)
    except EventError as error:
        raise SettingsError(f"the loop refuses an output of --shadow: {error}") from error
