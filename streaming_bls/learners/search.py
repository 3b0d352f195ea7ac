"""What the search learners share: the policy, one-step deviations, and confidence."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from streaming_bls.events.decision import Input, Judged, Output
from streaming_bls.events.example import Example
from streaming_bls.features.words import Words, describe_words
from streaming_bls.learners.base import Learner, Progress
from streaming_bls.learners.imitation import imitate_all
from streaming_bls.learners.lesson import Lesson
from streaming_bls.policies.calibration import calibrate, new_calibration
from streaming_bls.policies.rollout import Played, new_played, play
from streaming_bls.policies.search import Search, new_scorer, new_search
from streaming_bls.spec import Spec
from streaming_bls.tasks.evidence import CORRECTED, Marks, at_face_value
from streaming_bls.tasks.tag import TagTask
from streaming_bls.tasks.tokens import TokenTask
from streaming_bls.weights.adagrad import AdaGrad
from streaming_bls.weights.random import Random
from streaming_bls.weights.state import State

TUNE = dict(
    damping=0.1,
    ceiling=1e3,
    fit_rate=0.1,
    fit_margin=0.0,
    margin=0.0,
    own=True,
    fit_own=True,
    keep=0.0,
    fit_damping=0.1,
)


class SearchLearner(Learner):
    """A learner whose policy picks the actions of a transition system."""

    tasks = ("tag", "chunk", "parse")
    explorers = ("greedy", "epsilon", "boltzmann")
    task: TokenTask
    sharpness: ClassVar[float] = 1.0  # Turns the policy's scores into log probabilities.
    breadth = 1  # The states that learning keeps at each step.

    def __init__(self, spec: Spec, state: State) -> None:
        super().__init__(spec, state)
        self.bits = spec.settings.bits or 0
        width = self.task.system.masks.shape[1]
        self.policy = state.table(
            "policy", 1 << self.bits, width, served=True, optimiser_width=width
        )
        self.calibration = state.array("calibration", new_calibration(), served=True)
        self.events = state.array("events", np.zeros(1, np.int64), served=False)

    @classmethod
    def defaults(cls, spec: Spec) -> dict[str, Any]:
        shared = {"epochs": 5, "learning_rate": 0.1}
        if spec.task == "parse":
            return shared | {"bits": 20, "multiple_roots": False}
        return shared | {"bits": 18, "new_labels": 0}

    @property
    def optimiser(self) -> AdaGrad:
        return AdaGrad(
            float(self.spec.settings.learning_rate or 0), TUNE["damping"], TUNE["ceiling"]
        )

    def search(self, words: Words, breadth: int = 1) -> Search:
        return new_search(self.task.system, words, self.task.features, self.bits, breadth)

    def lesson(self, words: Words, marks: Marks) -> Lesson:
        search = self.search(words, self.breadth)
        return Lesson(
            search,
            new_scorer(self.policy.values, self.sharpness),
            self.policy,
            self.optimiser,
            marks,
            new_played(search),
            self.calibration,
            int(self.events[0]),
            np.zeros(5),
        )

    def fit(self, examples: Sequence[Example]) -> None:
        words = describe_words([example.input for example in examples])
        lesson = self.lesson(words, self.task.gold_marks(examples))
        lesson = lesson._replace(optimiser=AdaGrad(TUNE["fit_rate"], TUNE["fit_damping"], 1e9))
        random = np.random.default_rng(self.spec.settings.seed)
        for _ in range(self.spec.settings.epochs or 0):
            self.imitate(lesson, random.permutation(len(examples)))
        # The stream is another domain: what the optimiser knows of this one would slow it down.
        self.policy.squares[:] *= TUNE["keep"]

    def imitate(self, lesson: Lesson, order: NDArray[np.int64]) -> None:
        """One supervised pass over the reference data."""
        imitate_all(
            lesson, at_face_value(lesson.marks), order, False, TUNE["fit_margin"], TUNE["fit_own"]
        )

    def exploit(self, inputs: Sequence[Input]) -> list[Output]:
        words = describe_words(inputs)
        return self.outputs(words, self.play(words))

    def explore(self, inputs: Sequence[Input], random: Random) -> list[tuple[Output, None]]:  # type: ignore[override]
        return [(output, None) for output in self.exploit(inputs)]

    def play(self, words: Words) -> Played:
        search = self.search(words)
        played = new_played(search)
        play(search, new_scorer(self.policy.values, self.sharpness), played)
        return played

    def outputs(self, words: Words, played: Played) -> list[Output]:
        starts = words.starts.tolist()
        outputs = self.task.outputs(played.values, played.actions, starts)
        calibrated = np.empty(len(played.belief))
        calibrate(self.calibration, played.belief, calibrated)
        confidence = calibrated.round(4).tolist()
        for output, (first, end) in zip(outputs, pairwise(starts), strict=True):
            output.confidence = confidence[first:end]
        return outputs

    def learn(self, events: Sequence[Judged]) -> Progress:
        tokens, sums = 0, np.zeros(5)
        for run in self._runs(events):
            words = describe_words([decision.input for decision, _ in run])
            lesson = self.lesson(words, self.task.marks(run))
            self.study(lesson, run)
            self.events += len(run)
            tokens += len(lesson.marks.named)
            sums += lesson.progress
        updates, norm, estimates, estimate_sum, estimate_squares = sums.tolist()
        return Progress(tokens, int(updates), norm, int(estimates), estimate_sum, estimate_squares)

    @abstractmethod
    def study(self, lesson: Lesson, events: Sequence[Judged]) -> None:
        """Learn from each sentence of a lesson, in order."""

    def _runs(self, events: Sequence[Judged]) -> Iterator[Sequence[Judged]]:
        """Cut a batch where a correction brings in a label, so that batching changes nothing."""
        start = 0
        if self.spec.settings.new_labels:
            for at, (decision, feedback) in enumerate(events):
                for verdict, label in self.task.mentions(decision, feedback).values():
                    assert isinstance(self.task, TagTask)
                    if verdict == CORRECTED and label not in self.task.index:
                        if at > start:
                            yield events[start:at]
                        start = at
                        self.adopt(self.task.with_label(label))
        if start < len(events):
            yield events[start:]
