"""The base class of `el`, `pr` and `ce`, which sample whole outputs from a log-linear model."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from streaming_bls.errors import EventError
from streaming_bls.events.decision import Decision, Input, Output
from streaming_bls.events.example import Example
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.judgement import Judgement
from streaming_bls.learners.base import Learner
from streaming_bls.learners.loglinear.descent import Descent, Schedule
from streaming_bls.learners.loglinear.gradients import (
    GradientEstimator,
    Objective,
    Trial,
    learn_target,
    learn_trial,
)
from streaming_bls.policies.by_task import policy_class
from streaming_bls.policies.chain import ChainPolicy
from streaming_bls.policies.inference import decode_output, draw_output
from streaming_bls.policies.structure import Rows, Structure
from streaming_bls.protocols import Progress
from streaming_bls.settings.learning import FeedbackKind
from streaming_bls.spec import Spec
from streaming_bls.tasks.base import Task
from streaming_bls.weights.random import Random
from streaming_bls.weights.state import State, Tensors
from streaming_bls.weights.table import USED, new_table, start_at_mean

_DECAY_POWERS = {"constant": 0.0, "sqrt": 0.5, "linear": 1.0}
_SUPERVISED_RATE = 0.1


class LogLinearLearner(Learner):
    """The poster's loop: `explore` is its line 5, and `learn` its line 7."""

    feedback_kinds: ClassVar[tuple[FeedbackKind, ...]] = ("loss", "marks", "corrections")
    takes_pairs = True
    family = "loglinear"
    plain_rate: ClassVar[float]  # The default learning rates, without AdaGrad and with it.
    adagrad_rate: ClassVar[float]

    def __init__(self, spec: Spec, state: State) -> None:
        super().__init__(spec, state)
        settings: Any = spec.settings  # Complete by now: none that is read here is None.
        self.policy = policy_class(spec.task)(spec, state.constants)
        self.descent = _declare_descent(state, self.policy.row_count, self.policy.width, settings)
        self.estimator = GradientEstimator(
            self.objective(settings),
            float(settings.max_importance),
            settings.baseline and not settings.plain,
            state.array(f"{settings.learner}_baseline", np.zeros(2), served=False),
        )
        self._set_weights(self.policy.initial_weights())

    @staticmethod
    @abstractmethod
    def objective(settings: Any) -> Objective:
        """The learner's own part of the gradient, from complete settings."""

    @classmethod
    def can_do(cls, task: type[Task]) -> bool:
        return task.structure is not None

    @classmethod
    def defaults(cls, spec: Spec) -> dict[str, Any]:
        plain = spec.settings.plain or spec.settings.adagrad is False
        policy = policy_class(spec.task)
        suited = {} if plain else policy.adagrad_defaults.get(spec.settings.learner or "el", {})
        return {
            "learning_rate": cls.plain_rate if plain else cls.adagrad_rate,
            "plain": False,
            "baseline": True,
            "adagrad": True,
            "decay": "constant",
            "decay_steps": 10_000,
            "momentum": 0.0,
            "l2": 0.0,
            "max_importance": 5.0,
            **suited,
        } | policy.defaults(spec)

    @property
    def weights(self) -> Rows:
        """A copy of the whole table of weights."""
        return self.descent.table.values * np.float32(self.descent.scale[0])

    def fit(self, examples: Sequence[Example]) -> None:
        if (tuned := self.policy.tune(examples)) is not None:
            self._set_weights(tuned)
            return
        settings: Any = self.spec.settings
        structures = self.policy.structures([example.input for example in examples])
        # A chain's target is large and nearly all zeros, so only the rest is kept.
        updates = [
            (structure, len(target), target.nonzero(), target[target != 0])
            for structure, example in zip(structures, examples, strict=True)
            if (target := self.policy.target(structure, example)) is not None
        ]
        # Its own clock and sums of squares, so that learning from feedback starts afresh.
        table = self.descent.table
        descent = self.descent._replace(
            table=table._replace(squares=np.zeros(table.squares.shape, np.float32)),
            steps=np.zeros(1, np.int64),
            schedule=Schedule(_SUPERVISED_RATE),
        )
        order = np.random.default_rng(settings.seed)
        for _ in range(settings.epochs):
            for index in order.permutation(len(updates)):
                structure, size, parts, amounts = updates[index]
                target = np.zeros(size)
                target[parts] = amounts
                learn_target(structure, target, descent)

    def export_for(self, spec: Spec) -> Tensors:
        tensors, wider = self.state.export(), policy_class(spec.task)(spec, self.state.constants)
        assert isinstance(self.policy, ChainPolicy) and isinstance(wider, ChainPolicy)
        columns = wider.columns_of(len(self.spec.labels))
        for name in tensors.keys() & {"weights.values", "weights.squares", "velocity.values"}:
            narrow, tensors[name] = tensors[name], np.zeros((len(tensors[name]), wider.width), "f4")
            tensors[name][:, columns] = narrow[:, : len(columns)]
        if "moving" in tensors:
            tensors["moving"] = np.pad(
                tensors["moving"], (0, wider.row_count - self.policy.row_count)
            )
        return tensors

    def begin_labels(self, old: int) -> None:
        opening = [at for at, label in enumerate(self.spec.labels[:old]) if label[:2] != "I-"]
        start_at_mean(self.descent.table, np.array(opening), np.arange(old, len(self.spec.labels)))

    def exploit_sentences(self, inputs: Sequence[Input]) -> list[Output]:
        weights, scale = self.descent.table.values, self.descent.scale[0]
        return [
            self.policy.output(structure, given, *decode_output(structure, weights, scale))
            for structure, given in zip(self.policy.structures(inputs), inputs, strict=True)
        ]

    def explore_sentences(
        self, inputs: Sequence[Input], random: Random
    ) -> list[tuple[Output, Output | None]]:
        paired = self.estimator.objective.paired
        return [
            (
                self._draw(structure, given, 1.0, random),
                self._draw(structure, given, -1.0, random) if paired else None,
            )
            for structure, given in zip(self.policy.structures(inputs), inputs, strict=True)
        ]

    @classmethod
    def check_learnable(cls, task: Task, decision: Decision, feedback: Feedback) -> None:
        super().check_learnable(task, decision, feedback)
        # The guard reads the control group's feedback, whether or not it can be learned.
        if not decision.control and cls.losses(task.judge(decision, feedback)) is None:
            raise EventError("invalid_feedback", cls.needs(task.spec, decision))

    @staticmethod
    def losses(judgement: Judgement) -> tuple[float, float] | None:
        """The losses of a trial's first and second outputs, if the feedback reveals them."""
        loss = judgement.loss
        return None if loss is None else (loss, loss)

    @staticmethod
    def needs(spec: Spec, decision: Decision) -> str:
        """Why feedback without `losses` is refused."""
        return (
            f"the learner {spec.settings.learner} needs the loss of the whole output: "
            "send `loss`, or judge every token"
        )

    def learn_sentences(self, events: Sequence[Judgement]) -> Progress:
        structures = self.policy.structures([each.decision.input for each in events])
        tokens, updates, squared_norm, skipped = 0, 0, 0.0, []
        for at, (structure, judgement) in enumerate(zip(structures, events, strict=True)):
            decision = judgement.decision
            tokens += len(decision.input.tokens)
            if (trial := self._trial(structure, judgement)) is not None:
                squared_norm += learn_trial(structure, trial, self.estimator, self.descent)
                updates += 1
            elif not decision.control:  # The guard has a use for the control group's.
                skipped.append(at)
        return Progress(tokens, updates, squared_norm, skipped=tuple(skipped))

    def _draw(self, structure: Structure, given: Input, sign: float, random: Random) -> Output:
        weights, scale = self.descent.table.values, self.descent.scale[0]
        parts, scores, log_probability = draw_output(structure, weights, scale, sign, random)
        output = self.policy.output(structure, given, parts, scores)
        output.explored, output.log_probability = True, log_probability
        return output

    def _trial(self, structure: Structure, judgement: Judgement) -> Trial | None:
        decision = judgement.decision
        if (losses := self.losses(judgement)) is None:
            return None
        first = second = self.policy.parts(structure, decision.input, decision.output)
        logged = decision.output.log_probability
        if self.estimator.objective.paired and decision.second is not None:
            second = self.policy.parts(structure, decision.input, decision.second)
            logged += decision.second.log_probability
        if first is None or second is None:
            return None
        return Trial(first, second, float(losses[0]), float(losses[1]), float(logged))

    def _set_weights(self, weights: Mapping[int, float]) -> None:
        table, rows = self.descent.table, list(weights)
        table.values[rows, 0] = np.array(list(weights.values())) / self.descent.scale[0]
        table.flags[rows] |= USED


def _declare_descent(state: State, rows: int, width: int, settings: Any) -> Descent:
    if settings.momentum:
        velocity = state.table("velocity", rows, width, served=False, optimiser_width=1)
        moving = state.array("moving", np.zeros(rows + 1, np.int32), served=False)
    else:
        velocity, moving = new_table(1, width, 1), np.zeros(1, np.int32)
    return Descent(
        state.table("weights", rows, width, served=True, optimiser_width=width),
        state.array("scale", np.ones(1), served=True),
        state.array("steps", np.zeros(1, np.int64), served=False),
        state.table("units", rows, 2, served=False),
        state.table("dwarfed", rows if width == 1 else 1, 1, served=False),
        velocity,
        moving,
        Schedule(
            float(settings.learning_rate),
            _DECAY_POWERS[settings.decay],
            float(settings.decay_steps),
            float(settings.momentum),
            float(settings.l2),
            settings.adagrad and not settings.plain,
        ),
    )
