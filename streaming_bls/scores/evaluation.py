"""A model's score on labelled data: overall, for each label, and mistake by mistake."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct

from streaming_bls.events.decision import Output
from streaming_bls.events.example import Example
from streaming_bls.events.prediction import Answer
from streaming_bls.events.replies import Coverage
from streaming_bls.scores.metrics import Item, Metric, SpanF1, Tally, exactly, shown_text

_CONTEXT_TOKENS = 6


class Mistake(Struct, omit_defaults=True):
    """A token or a span whose answer is wrong, or a whole output that is short of its reference.

    `expected` is None for a span that should not be there, and `predicted` for one that was missed.
    In a tree they are heads, counted from 1. `sentence` and the tokens count from 0.
    """

    sentence: int
    expected: str | int | None
    predicted: str | int | None
    text: str
    token_start: int | None = None
    token_end: int | None = None
    context: str | None = None
    confidence: float | None = None


class Evaluation(Struct):
    """Scores go from 0 to 100.

    `by_label` has `precision`, `recall`, `f1` and `support` for each tag, type of span or relation.
    """

    metric: str
    score: float
    extras: dict[str, float]  # Precision and recall of spans, or LAS.
    by_label: dict[str, dict[str, float]]
    errors: list[Mistake]
    # Under a threshold, whether given or picked for a target:
    threshold: float | None = None
    covered: Coverage | None = None
    curve: list[Coverage] = []
    note: str | None = None  # If the target is out of reach.

    def __repr__(self) -> str:
        return f"<Evaluation: {self.metric} {self.score:.2f}, {len(self.errors):,} errors>"


def evaluate_outputs(
    metric: Metric, examples: Sequence[Example], outputs: Sequence[Output]
) -> Evaluation:
    tally, errors = Tally(metric), list[Mistake]()
    right, found, wanted = Counter[str | None](), Counter[str | None](), Counter[str | None]()
    for number, (example, output) in enumerate(map(exactly, examples, outputs)):
        loss = tally.add(example, output)
        if example.references is None:
            gold, ours = metric.items(example), metric.items(output)
            for counter, items in ((right, gold & ours), (found, ours), (wanted, gold)):
                counter.update(item.label for item in items)
            errors += _mistakes(number, example, output, gold - ours, ours - gold)
        elif loss > 0:
            source = " ".join(example.input.tokens)
            errors.append(
                Mistake(number, example.references[0], shown_text(example, output), source)
            )
    # Where the model or the file has no relations, there are none to compare.
    labels = () if None in found or None in wanted else sorted(map(str, found | wanted))
    by_label = {label: _scores(right[label], found[label], wanted[label]) for label in labels}
    return Evaluation(metric.name, tally.score, metric.extras(tally.counts), by_label, errors)


def _mistakes(
    number: int, example: Example, output: Output | Answer, missed: set[Item], spurious: set[Item]
) -> Iterator[Mistake]:
    tokens, confidence = example.input.typed_tokens, output.confidence
    expected, predicted = (
        {item[:2]: item.label if item.head is None else item.head for item in items}
        for items in (missed, spurious)
    )
    for start, end in sorted(expected | predicted):
        answers = expected.get((start, end)), predicted.get((start, end))
        if answers[0] != answers[1]:  # Or else only a relation differs.
            text = " ".join(tokens[start:end])
            before = tokens[max(0, start - _CONTEXT_TOKENS) : start]
            context = " ".join([*before, f"[{text}]", *tokens[end : end + _CONTEXT_TOKENS]])
            least = min(confidence[start:end]) if confidence else None
            yield Mistake(number, *answers, text, start, end, context, least)


def _scores(right: int, found: int, wanted: int) -> dict[str, float]:
    f1, counts = SpanF1(), (right, found, wanted)
    return f1.extras(counts) | {"f1": f1.score(counts), "support": wanted}
