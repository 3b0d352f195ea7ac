"""The poster's chunking problem: the noun phrases of CoNLL-2000, from zero weights."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba.typed import List
from numpy.typing import NDArray

from simulators.support.bandit import Problem, Settings
from streaming_bls.compiled import inner
from streaming_bls.corpora import read_examples
from streaming_bls.events.decision import Output
from streaming_bls.events.example import Example
from streaming_bls.learners import build_learner
from streaming_bls.learners.loglinear.learner import LogLinearLearner
from streaming_bls.policies.inference import decode_output
from streaming_bls.policies.structure import Parts, Rows
from streaming_bls.scores import Tally
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.spec import Spec
from streaming_bls.tasks import metric_for

DEV_SENTENCES = 1_000
POSTER_MODEL = {"order": 2, "bits": 20}  # These are the defaults for three labels, too.
LABELS = ("O", "B-NP", "I-NP")
_BEGIN, _INSIDE, _COUNT = 1, 2, len(LABELS)


class Corpus(NamedTuple):
    train: list[Example]
    dev: list[Example]
    test: list[Example]


class ChunkUser(NamedTuple):
    """Reports 1 - F1 of a sentence."""

    gold: NDArray[np.int32]  # The labels of all sentences, end to end.
    starts: NDArray[np.int64]

    def loss(self, index: int, parts: Parts) -> float:
        right, found, wanted = _count(self.gold[self.starts[index] : self.starts[index + 1]], parts)
        return 1 - 2 * right / (found + wanted) if found + wanted else 0.0


class Scorer:
    """F1 of the best outputs under a table of weights, by the package's own metric."""

    def __init__(self, examples: Sequence[Example], learner: LogLinearLearner) -> None:
        self._examples = examples
        self._lattices = list(learner.policy.structures([each.input for each in examples]))

    def __call__(self, weights: Rows) -> float:
        tally = Tally(metric_for("chunk"))
        for example, lattice in zip(self._examples, self._lattices, strict=True):
            parts = decode_output(lattice, weights, 1.0)[0][: len(example.input.tokens)]
            tally.add(example, Output(labels=[LABELS[part % _COUNT] for part in parts.tolist()]))
        return tally.score


def read_corpus() -> Corpus:
    spec = Spec(task="chunk", keep_types=("NP",))
    train, test = (read_examples(f"conll2000/{split}", spec) for split in ("train", "test"))
    return Corpus(train[DEV_SENTENCES:], train[:DEV_SENTENCES], test)


def build(settings: Settings) -> LogLinearLearner:
    spec = Spec(task="chunk", settings=LearningSettings(**settings), labels=LABELS, columns=1)
    learner = build_learner(spec)
    assert isinstance(learner, LogLinearLearner)
    return learner


def chunking_problem(corpus: Corpus, model: Settings) -> Problem:
    """`model` holds the settings that shape the structures: `order` and `bits`."""
    learner = build({"learner": "el", **model})
    stream = List(learner.policy.structures([each.input for each in corpus.train]))
    labels = [each.labels or [] for each in corpus.train]
    user = ChunkUser(
        np.array([LABELS.index(label) for sentence in labels for label in sentence], np.int32),
        np.cumsum([0, *map(len, labels)]),
    )
    return Problem(
        lambda given: build({**model, **given}), stream, user, Scorer(corpus.dev, learner)
    )


@inner
def _count(gold: NDArray[np.int32], parts: Parts) -> tuple[int, int, int]:
    """The spans that are right, found and wanted. A lattice's first parts end in the labels."""
    right = found = wanted = 0
    matching = False
    for token in range(len(gold)):
        label = parts[token] % _COUNT
        if matching and (label != _INSIDE or gold[token] != _INSIDE):
            right += label != _INSIDE and gold[token] != _INSIDE
            matching = False
        matching |= label == _BEGIN and gold[token] == _BEGIN
        found += label == _BEGIN
        wanted += gold[token] == _BEGIN
    return right + matching, found, wanted
