"""`marginal`: raise the total probability of the outputs that agree with the feedback.

Any feedback becomes evidence about each token, which `likelihood.py` learns from.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from streaming_bls.compiled import Held
from streaming_bls.events.decision import Decision, Input
from streaming_bls.events.example import Example
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.judgement import Judgement
from streaming_bls.features.words import describe_words
from streaming_bls.learners.marginal.cold_start import MANY_LABELS, gumbel_noise, temperature_after
from streaming_bls.learners.marginal.complaints import new_praise
from streaming_bls.learners.marginal.discovery import TRIAL_BITS
from streaming_bls.learners.marginal.first_steps import GROWN_UP
from streaming_bls.learners.marginal.knowledge import Knowledge, Safeguards
from streaming_bls.learners.marginal.noise import new_tallies
from streaming_bls.learners.marginal.ratings import new_ratings
from streaming_bls.learners.marginal.reports import new_ties
from streaming_bls.learners.marginal.sentences import confidences, describe_sentences
from streaming_bls.learners.marginal.span_rate import new_span_rate
from streaming_bls.learners.marginal.update import Lasting, hold_lasting, study_events
from streaming_bls.learners.search.learner import Explored, SearchLearner
from streaming_bls.learners.search.training_batch import new_training_batch
from streaming_bls.policies.calibration import new_calibration
from streaming_bls.policies.rollout import best_derivations
from streaming_bls.policies.search import NO_BIAS, Search
from streaming_bls.spec import Spec
from streaming_bls.tasks.evidence import NO_MARKS, UNKNOWN_VALUE
from streaming_bls.weights.random import Random
from streaming_bls.weights.rows import Row
from streaming_bls.weights.state import State
from streaming_bls.weights.table import USED, new_table, start_at_mean, used_rows

_UNBORN = -1.0  # The age of a model that has yet to learn from feedback.


class Marginal(SearchLearner):
    """Learns from marks, corrections or a loss. Once it knows anything, it shows its best output.

    >>> from streaming_bls import Model
    >>> model = Model.train(task="tag", labels=["NOUN", "VERB"], learner="marginal")
    >>> model.learn(model.predict(["bark"]), wrong=[0])
    >>> model.predict(["bark"], learn=False).labels
    ['VERB']
    """

    feedback_kinds = ("marks", "loss", "corrections")
    family = "softmax"

    def __init__(self, spec: Spec, state: State) -> None:
        super().__init__(spec, state)
        self.safeguards = Safeguards(*[bool(spec.settings.safeguards)] * len(Safeguards._fields))
        self.ties, self.praise, self.tallies = (
            new_ties(state),
            new_praise(state),
            new_tallies(state),
        )
        self.ratings = new_ratings(state, self.task.loss_reading)
        self.age = state.array("age", np.array([_UNBORN]), served=False)
        if self.task.outside == UNKNOWN_VALUE:
            self.span_rate = new_span_rate(State(), 0, self.policy.values.shape[1])
        else:
            self.span_rate = new_span_rate(state, *self.policy.values.shape)
        self.cold = state.array("cold", np.zeros(1), served=True)  # The temperature of its guesses.
        self.trials = new_table(0, 0, 0)
        if self.task.labels_words:
            rows, width = 1 << min(self.bits, TRIAL_BITS), 2 * self.policy.values.shape[1]
            self.trials = state.table("trials", rows, width, served=False)

    @classmethod
    def defaults(cls, spec: Spec) -> dict[str, Any]:
        return super().defaults(spec) | {"safeguards": True}

    @property
    def bias(self) -> Row:
        return NO_BIAS if self.task.outside == UNKNOWN_VALUE else self.span_rate.bias[0]

    def begin_stream(self) -> None:
        if self.policy.flags.any():
            return
        labels = len(self.spec.labels)
        if self.spec.base is None and self.task.varies_first_guesses and labels >= MANY_LABELS:
            self.cold[0] = temperature_after(0)
        if self.spec.base == "request" and self.task.labels_words:
            # Its margin is over each other label, and its answer is no less sure for their number.
            self.calibration[:] = new_calibration(odds=max(labels - 1, 1))

    def teach_sentences(self, examples: Sequence[Example]) -> None:
        """What is still wrong is then corrected, which also overrules remembered corrections."""
        super().teach_sentences(examples)
        self.cold[0], task, corrected = 0, self.task, []
        for example, output in zip(
            examples, self.exploit_all([each.input for each in examples]), strict=True
        ):
            if task.answers(output) != (gold := task.answers(example)):
                shown = Decision("", 0, example.input, replace(output, packed_confidence=b""))
                corrected.append(
                    task.judge(shown, Feedback("-", corrections=dict(enumerate(gold))))
                )
        self.learn_sentences(corrected)

    def begin_labels(self, old: int) -> None:
        super().begin_labels(old)
        if len(self.span_rate.first_model.flags):
            opening = np.flatnonzero(self.task.system.masks[0, :old])
            start_at_mean(
                self.span_rate.first_model, opening, np.arange(old, len(self.spec.labels))
            )

    def explore_sentences(self, inputs: Sequence[Input], random: Random) -> Explored:
        if not self.cold[0] or self.spec.settings.epsilon:
            return super().explore_sentences(inputs, random)
        search, values = self.answering(inputs), self.policy.values
        noise = gumbel_noise(search.words.starts[-1], values.shape[1], self.cold[0], random)
        search = search._replace(base=search.base._replace(given=True, of_labels=noise))
        played = best_derivations(search, values, self.sharpness)
        return [(output, None) for output in self.outputs(inputs, search.words, played)]

    def study(self, events: Sequence[Judgement]) -> NDArray[np.float64]:
        if self.age[0] == _UNBORN:
            self._keep_first_model()
        inputs, earlier = [each.decision.input for each in events], int(self.events[0])
        if self.reads_only_words(inputs):
            held, words = self._held_memory, describe_words(inputs)
        else:
            search = self.search(inputs, 0)
            held, words = self._hold(search), search.words
        (attributes, starts), (verdicts, named, values) = words, self.task.marks(events)
        shown, told = confidences(events), describe_sentences(self.task, events)
        progress = study_events(
            held, attributes, starts, verdicts, named, values, shown, told, earlier
        )
        if self.cold[0]:
            self.cold[0] = temperature_after(earlier + len(events))
        return progress

    def _keep_first_model(self) -> None:
        rows, first = used_rows(self.policy), self.span_rate.first_model
        if len(first.flags):
            first.values[rows], first.flags[rows] = self.policy.values[rows], USED
        # A blank model has nothing to lose, and one of an earlier release may have learned much.
        self.age[0] = self.events[0] if len(rows) or self.spec.base else GROWN_UP

    @cached_property
    def _held_memory(self) -> Held[Lasting]:
        return self._hold(self.search([]))

    def _hold(self, search: Search) -> Held[Lasting]:
        memory = self.calibration, self.random, 0
        batch = new_training_batch(
            search, self.policy, self.sharpness, self.optimiser, NO_MARKS, memory
        )
        of_users = self.ties, self.praise, self.span_rate, self.age, self.tallies, self.ratings
        known = Knowledge(self.safeguards, *of_users, self.trials, self.corrections)
        return hold_lasting(Lasting(batch, known))
