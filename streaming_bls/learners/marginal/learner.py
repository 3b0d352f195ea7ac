"""`marginal`: raise the total probability of the outputs that agree with the feedback.

Any feedback becomes evidence about each token, which `marginal_update.py` learns from.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import Held
from streaming_bls.events.decision import CONFIDENCE, CONFIDENCE_STEPS, Input
from streaming_bls.events.judgement import RIGHT, UNJUDGED, Judgement
from streaming_bls.features.words import describe_words
from streaming_bls.learners.marginal.cold_start import MANY_LABELS, gumbel_noise, temperature_after
from streaming_bls.learners.marginal.discovery import TRIAL_BITS
from streaming_bls.learners.marginal.misses import new_misses
from streaming_bls.learners.marginal.noise import new_tallies
from streaming_bls.learners.marginal.ratings import NO_LOSS, new_histograms
from streaming_bls.learners.marginal.update import Lasting, hold_lasting, study_events
from streaming_bls.learners.search.learner import Explored, SearchLearner
from streaming_bls.learners.search.training_batch import new_training_batch
from streaming_bls.policies.rollout import best_derivations
from streaming_bls.policies.search import Search
from streaming_bls.spec import Spec
from streaming_bls.tasks.evidence import NO_MARKS
from streaming_bls.weights.random import Random
from streaming_bls.weights.rows import Row
from streaming_bls.weights.state import State
from streaming_bls.weights.table import new_table

_UNPACKED = np.arange(2**16, dtype=np.float32) / np.float32(CONFIDENCE_STEPS)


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
        self.tallies = new_tallies(state)
        self.histograms = state.array("ratings", new_histograms(), served=False)
        self.misses = state.array("misses", new_misses(), served=False)
        self.balance = state.array("balance", np.zeros(2), served=False)
        self.cold = state.array("cold", np.zeros(1), served=True)  # The temperature of its guesses.
        self.trials = new_table(0, 0, 0)
        if self.task.labels_words:
            rows, width = 1 << min(self.bits, TRIAL_BITS), 2 * self.policy.values.shape[1]
            self.trials = state.table("trials", rows, width, served=False)

    @classmethod
    def defaults(cls, spec: Spec) -> dict[str, Any]:
        return super().defaults(spec) | {"safeguards": True}

    def begin_stream(self) -> None:
        is_blank = self.spec.base is None and not self.policy.flags.any()
        if is_blank and self.task.varies_first_guesses and len(self.spec.labels) >= MANY_LABELS:
            self.cold[0] = temperature_after(0)

    def explore_sentences(self, inputs: Sequence[Input], random: Random) -> Explored:
        if not self.cold[0] or self.spec.settings.epsilon:
            return super().explore_sentences(inputs, random)
        search, values = self.answering(inputs), self.policy.values
        noise = gumbel_noise(search.words.starts[-1], values.shape[1], self.cold[0], random)
        search = search._replace(base=search.base._replace(given=True, of_labels=noise))
        played = best_derivations(search, values, self.sharpness)
        return [(output, None) for output in self.outputs(search.words, played)]

    def study(self, events: Sequence[Judgement]) -> NDArray[np.float64]:
        inputs, earlier = [each.decision.input for each in events], int(self.events[0])
        if self.reads_only_words(inputs):
            held, words = self._held_memory, describe_words(inputs)
        else:
            search = self.search(inputs, 0)
            held, words = self._hold(search), search.words
        marks, shown = self.task.marks(events), _confidences(events)
        of_events: list[float] = []
        for each in events:
            loss = per_error = NO_LOSS
            if each.is_rating:
                loss, per_error = each.loss or 0.0, self.task.loss_per_error(each.decision.output)
            is_partial = UNJUDGED in each.verdicts and RIGHT not in each.verdicts
            of_events += loss, per_error, each.weight, is_partial
        (attributes, starts), (verdicts, named, values) = words, marks
        progress = study_events(
            held, attributes, starts, verdicts, named, values, shown, np.array(of_events), earlier
        )
        if self.cold[0]:
            self.cold[0] = temperature_after(earlier + len(events))
        return progress

    @cached_property
    def _held_memory(self) -> Held[Lasting]:
        return self._hold(self.search([]))

    def _hold(self, search: Search) -> Held[Lasting]:
        memory = self.calibration, self.random, 0
        batch = new_training_batch(
            search, self.policy, self.sharpness, self.optimiser, NO_MARKS, memory
        )
        of_users = bool(self.spec.settings.safeguards), self.tallies, self.misses, self.balance
        of_ratings = self.task.loss_reading, self.histograms
        return hold_lasting(Lasting(batch, *of_users, *of_ratings, self.trials, self.corrections))


def _confidences(events: Sequence[Judgement]) -> Row:
    """What each token was shown with. Another system's output has none."""
    found = []
    for decision in (each.decision for each in events):
        packed, size = decision.output.packed_confidence, 2 * len(decision.input.tokens)
        found.append(packed if len(packed) == size else bytes(size))
    return _UNPACKED.take(np.frombuffer(b"".join(found), CONFIDENCE))
