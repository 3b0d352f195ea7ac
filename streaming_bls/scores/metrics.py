"""Each task's score and sentence loss, from counts that add up across sentences."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Sequence
from operator import add, eq
from typing import ClassVar, NamedTuple

from streaming_bls.events.decision import CONFIDENCE_STEPS, Output
from streaming_bls.events.example import Example
from streaming_bls.events.prediction import Answer
from streaming_bls.scores import bleu
from streaming_bls.scores.spans import spans_of, spread

Counts = tuple[int, ...]


class Item(NamedTuple):
    """What is right or wrong as a whole: a tagged token, a typed span or an arc."""

    start: int
    end: int
    label: str | None
    head: int | None = None


class Metric(ABC):
    name: ClassVar[str]
    width: ClassVar[int]  # How many counts a sentence has.

    @abstractmethod
    def count(self, gold: Example, output: Output | Answer) -> Counts:
        """All that the score needs to know about one sentence."""

    @abstractmethod
    def score(self, counts: Sequence[float]) -> float:
        """From 0 to 100, for the counts of a sentence or their sum over a corpus."""

    def loss(self, counts: Sequence[float]) -> float:
        """From 0 to 1, for the counts of one sentence."""
        return 1 - self.score(counts) / 100

    def extras(self, counts: Sequence[float]) -> dict[str, float]:
        """Other scores that are reported beside this one."""
        return {}

    def items(self, holder: Example | Output | Answer) -> set[Item]:
        """The parts of an answer that the score counts, if it has any."""
        return set()


class Accuracy(Metric):
    """Counts: right tokens, tokens."""

    name = "accuracy"
    width = 2

    def count(self, gold: Example, output: Output | Answer) -> Counts:
        labels = gold.labels or ()
        return sum(map(eq, labels, output.labels or ())), len(labels)

    def score(self, counts: Sequence[float]) -> float:
        return _percent(counts[0], counts[1])

    def loss(self, counts: Sequence[float]) -> float:
        return (counts[1] - counts[0]) / counts[1] if counts[1] else 0.0

    def items(self, holder: Example | Output | Answer) -> set[Item]:
        return {Item(at, at + 1, label) for at, label in enumerate(holder.labels or ())}


class SpanF1(Metric):
    """Counts: spans with the right type and ends, predicted spans, gold spans."""

    name = "f1"
    width = 3

    def count(self, gold: Example, output: Output | Answer) -> Counts:
        gold, output = exactly(gold, output)
        wanted = spans_of(gold.labels or ())
        if output.labels == gold.labels:
            return len(wanted), len(wanted), len(wanted)
        found = spans_of(output.labels or ())
        return len(set(wanted).intersection(found)), len(found), len(wanted)

    def score(self, counts: Sequence[float]) -> float:
        return _percent(2 * counts[0], counts[1] + counts[2])

    def loss(self, counts: Sequence[float]) -> float:
        """Finding no span where there is none is perfect."""
        spans = counts[1] + counts[2]
        return 1 - 2 * counts[0] / spans if spans else 0.0

    def extras(self, counts: Sequence[float]) -> dict[str, float]:
        right, found, wanted = counts
        return {"precision": _percent(right, found), "recall": _percent(right, wanted)}

    def items(self, holder: Example | Output | Answer) -> set[Item]:
        return {Item(start, end, kind) for kind, start, end in spans_of(holder.labels or ())}


class Attachment(Accuracy):
    """Counts: right heads, tokens, right heads with right relations, tokens with relations.

    Punctuation counts, and LAS ignores subtypes (`nmod:poss` is `nmod`), as in the UD scorer.
    """

    name = "uas"
    width = 4

    def count(self, gold: Example, output: Output | Answer) -> Counts:
        attached = list(map(eq, gold.heads or (), output.heads or ()))
        tokens = len(gold.heads or ())
        if not gold.labels or not output.labels:
            return sum(attached), tokens, 0, 0
        labelled = sum(
            right and (wanted == found or wanted.partition(":")[0] == found.partition(":")[0])
            for right, wanted, found in zip(attached, gold.labels, output.labels, strict=True)
        )
        return sum(attached), tokens, labelled, tokens

    def extras(self, counts: Sequence[float]) -> dict[str, float]:
        return {"las": _percent(counts[2], counts[3])} if counts[3] else {}

    def items(self, holder: Example | Output | Answer) -> set[Item]:
        return {
            Item(at, at + 1, holder.labels[at].partition(":")[0] if holder.labels else None, head)
            for at, head in enumerate(holder.heads or ())
        }


class Bleu(Metric):
    """Counts: those of `bleu.References.count`. Texts are split at white space."""

    name = "bleu"
    width = 2 + 2 * bleu.ORDER

    def count(self, gold: Example, output: Output | Answer) -> Counts:
        references = [reference.split() for reference in gold.references or [""]]
        return bleu.bleu_counts(shown_text(gold, output).split(), references)

    def score(self, counts: Sequence[float]) -> float:
        return bleu.corpus_bleu(counts)

    def loss(self, counts: Sequence[float]) -> float:
        return 1 - bleu.sentence_bleu(counts)


class Tally:
    """A metric's running total."""

    def __init__(self, metric: Metric) -> None:
        self.metric = metric
        self.counts: Counts = (0,) * metric.width
        self.sentences = 0

    def add(self, gold: Example, output: Output | Answer) -> float:
        """Count one sentence, and return its loss."""
        counts = self.metric.count(gold, output)
        self.merge(counts)
        return self.metric.loss(counts)

    def merge(self, counts: Sequence[int], sentences: int = 1) -> None:
        self.counts = tuple(map(add, self.counts, counts))
        self.sentences += sentences

    @property
    def score(self) -> float:
        return self.metric.score(self.counts)


def exactly(gold: Example, output: Output | Answer) -> tuple[Example, Output | Answer]:
    """Both over tokens that can spell the gold spans, so that a score is one of offsets."""
    if gold.exact is None or gold.exact.written is None:
        return gold, output
    origins, confidence = gold.exact.written.origins, output.confidence
    steps = (
        [round(confidence[origin] * CONFIDENCE_STEPS) for origin in origins] if confidence else []
    )
    labels = spread(output.labels or (), origins)
    return gold.exact, Output(labels, packed_confidence=array("H", steps).tobytes())


def shown_text(gold: Example, output: Output | Answer) -> str:
    candidates = gold.input.candidates
    if candidates is None or not output.ranking:
        return output.translation or ""
    first = output.ranking[0]  # An index in an Output, an id in an Answer.
    if isinstance(first, int):
        return candidates[first].text or ""
    return next(candidate.text or "" for candidate in candidates if candidate.id == first)


def _percent(part: float, whole: float) -> float:
    return 100 * part / whole if whole else 0.0
