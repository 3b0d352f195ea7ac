"""The base class of `bls`, `lols` and `pg`, which learn at the one step where they deviated."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined
from streaming_bls.errors import EventError
from streaming_bls.events.decision import Decision
from streaming_bls.events.example import Example
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.judgement import Judgement
from streaming_bls.explorers.deviation import DEVIATION, NO_STEP, Explorer, Plan
from streaming_bls.explorers.thompson import Thompson, record_observation
from streaming_bls.learners.search.cost_estimate import EVERY_MARK, OWN_MARK, WHOLE_LOSS, Estimator
from streaming_bls.learners.search.costs import SUPERVISOR, Regressors, fit_regressors
from streaming_bls.learners.search.history import History
from streaming_bls.learners.search.learner import CEILING, SearchLearner
from streaming_bls.learners.search.training_batch import (
    ESTIMATE_SQUARES,
    ESTIMATE_SUM,
    ESTIMATES,
    TrainingBatch,
    audit,
    is_audited,
)
from streaming_bls.policies.rollout import first_step
from streaming_bls.policies.search import Search, begin, new_scorer
from streaming_bls.spec import Spec
from streaming_bls.tasks.base import Task
from streaming_bls.weights.adagrad import AdaGrad
from streaming_bls.weights.rows import Row
from streaming_bls.weights.state import State
from streaming_bls.weights.table import Table, new_table

LEAST_PROBABILITY = 1e-4  # Bounds an importance weight.
_REGRESSOR_OPTIMISER = AdaGrad(0.13, SUPERVISOR.damping, CEILING, dense_pace=4.0)
_NORMALISED_REGRESSORS = _REGRESSOR_OPTIMISER._replace(rate=0.15, normalised=True)


class Logged(NamedTuple):
    """What was played, from the decisions of a batch."""

    actions: NDArray[np.int32]
    deviations: NDArray[np.void]
    observations: Table  # Thompson's; it has no rows under another explorer.


class DeviatingLearner(SearchLearner):
    takes_shown = False
    has_regressors = True
    breadth = 2  # The states that were played, and one roll-out's.

    def __init__(self, spec: Spec, state: State) -> None:
        super().__init__(spec, state)
        rows, width = self.policy.values.shape
        self.history = History(spec.settings, state, self.policy)
        self.observations = new_table(0, width, 0)
        if spec.settings.explorer == "thompson":
            self.observations = state.table("observations", rows, width, served=True)
        if self.has_regressors:
            served = spec.settings.deviation == "regret"
            self.rho = state.table("regressors", rows, width, served=served, optimiser_width=width)

    @classmethod
    def defaults(cls, spec: Spec) -> dict[str, Any]:
        uniform = (spec.settings.explorer or cls.explorers[0]) == "epsilon"
        epsilon = 0.6 if uniform else 1.0
        return super().defaults(spec) | {"epsilon": epsilon, "beta": 0.0, "exploit": "latest"}

    def regressors(self, optimiser: AdaGrad | None = None) -> Regressors:
        normalised = self.spec.settings.normalised
        optimiser = optimiser or (_NORMALISED_REGRESSORS if normalised else _REGRESSOR_OPTIMISER)
        gradient = np.empty(self.rho.values.shape[1], np.float32)
        scorer = new_scorer(self.rho.values, 1.0, is_policy=False)
        return Regressors(scorer, self.rho, optimiser, gradient)

    def estimator(self, search: Search) -> Estimator:
        settings = self.spec.settings
        return Estimator(
            self.regressors(),
            new_scorer(self.history.reference, self.sharpness),
            EVERY_MARK
            if settings.reuse_marks
            else OWN_MARK
            if settings.local_costs
            else WHOLE_LOSS,
            np.empty(len(search.states), np.int64),
            np.empty(len(search.states)),
        )

    def fit(self, examples: Sequence[Example]) -> None:
        """Train the policy, then warm-start the regressors along its paths."""
        super().fit(examples)
        if self.has_regressors:
            inputs = [example.input for example in examples]
            batch = self.training_batch(inputs, self.task.gold_marks(examples))
            for order in self.orders(len(examples)):
                fit_regressors(batch, self.regressors(SUPERVISOR), order)
            self.rho.squares[:] = 0
        if self.spec.settings.normalised:  # Its steps cannot overshoot, and need no warm start.
            self.policy.squares[:] = 0

    def teach_sentences(self, examples: Sequence[Example]) -> None:
        super().teach_sentences(examples)
        self.history.begin(afresh=True)

    def begin_stream(self) -> None:
        self.history.begin()

    def best_values(self) -> NDArray[np.float32]:
        averaged = self.spec.settings.exploit == "averaged"
        return self.history.exploited[0] if averaged else self.policy.values

    def plan(self) -> Plan:
        plan = super().plan()
        if self.spec.settings.deviation == "regret":
            plan = plan._replace(regressors=new_scorer(self.rho.values, 1.0, is_policy=False))
        beta, history = float(self.spec.settings.beta or 0), self.history
        return plan._replace(beta=beta, reference=history.reference, exploited=history.exploited)

    def explorer(self) -> Explorer:
        if self.spec.settings.explorer != "thompson":
            return super().explorer()
        scratch = np.zeros((3, self.policy.values.shape[1]))
        return Thompson(
            self.observations.values, float(self.spec.settings.temperature or 0), scratch
        )

    @classmethod
    def check_learnable(cls, task: Task, decision: Decision, feedback: Feedback) -> None:
        super().check_learnable(task, decision, feedback)
        feedback = task.read_feedback(feedback)
        is_rating = not (feedback.judges_tokens or feedback.has_only_relations)
        if is_rating and "loss" not in cls.feedback_kinds:
            name = task.spec.settings.learner
            raise EventError("invalid_feedback", f"{name} needs marks; marginal takes a loss alone")

    def runs(self, events: Sequence[Judgement]) -> Iterator[Sequence[Judgement]]:
        for piece in self.history.pieces(events, int(self.events[0])):
            yield from super().runs(piece)

    def logged(self, events: Sequence[Judgement]) -> Logged:
        outputs = [each.decision.output for each in events]
        deviations = [
            (
                NO_STEP if output.step is None else output.step,
                output.step_probability,
                max(math.exp(min(output.log_probability, 0)), LEAST_PROBABILITY),
                output.reference_rollout,
            )
            for output in outputs
        ]
        return Logged(
            self.task.actions(outputs), np.array(deviations, DEVIATION), self.observations
        )


@inlined
def replay(batch: TrainingBatch, logged: Logged, sentence: int) -> bool:
    """Rebuild the states that were played, in rows 0 and up, if this model could have."""
    search, system = batch.search, batch.search.system
    if is_audited(batch, sentence):
        audit(batch, sentence)
    first, deviation = first_step(search, sentence), logged.deviations[sentence]
    steps = begin(search, sentence)
    for step in range(steps):
        action, mask = logged.actions[first + step], system.masks[system.legal(search.states, step)]
        if not (0 <= action < len(mask) and mask[action]):
            return False
        system.apply(search.states, step, action, step + 1)
        if step == deviation.step and len(logged.observations.flags):
            record_observation(search, logged.observations, step, action)
    return NO_STEP <= deviation.step < steps


@inlined
def record_estimates(batch: TrainingBatch, state: int, costs: Row) -> None:
    mask = batch.search.system.masks[batch.search.system.legal(batch.search.states, state)]
    for action in range(len(mask)):
        if mask[action]:
            batch.progress[ESTIMATES] += 1
            batch.progress[ESTIMATE_SUM] += costs[action]
            batch.progress[ESTIMATE_SQUARES] += costs[action] ** 2
