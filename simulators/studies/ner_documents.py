"""Entities in whole articles, sent as text: the scenario `ner-docs`.

    python -m simulators ner_documents [ENCODER...]

The reference learns wikigold's first 45 articles. Each of the other 100 is written out as people
type, and sent as one text. The user marks its wrong tokens. Spans are scored by their characters,
before the article is learned from.
"""

import sys
from bisect import bisect_right
from collections.abc import Iterator
from itertools import chain

from simulators.studies.raw_text import f1, items
from simulators.support.benchmarking import print_table
from streaming_bls import Model
from streaming_bls.corpora import read_corpus
from streaming_bls.corpora.datasets import locate
from streaming_bls.events.example import Example
from streaming_bls.files import read_lines
from streaming_bls.scores.spans import labels_of
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.training import TrainingSettings
from streaming_bls.spec import Spec
from streaming_bls.text.detokenising import detokenise
from streaming_bls.training import new_spec, train

REFERENCE_ARTICLES = 45


def articles() -> list[list[Example]]:
    lines = enumerate(read_lines(locate("wikigold")), 1)
    breaks = [number for number, line in lines if line.startswith("-DOCSTART-")]
    corpus, found = read_corpus("wikigold", Spec(task="chunk")), dict[int, list[Example]]()
    for sentence, example in enumerate(corpus.examples):
        found.setdefault(bisect_right(breaks, corpus.line_of(sentence)), []).append(example)
    return list(found.values())


def stream(model: Model, texts: list[list[Example]], *, learns: bool) -> Iterator[tuple[set, set]]:
    """The gold spans and the predicted ones of each article."""
    for article in texts:
        text, places = detokenise([*chain(*(each.input.tokens for each in article))], set())
        gold = items("chunk", places, [*chain(*(each.labels or () for each in article))])
        shown = model.predict(text, learn=learns)
        offsets, labels = shown.offsets or [], shown.labels or []
        yield gold, items("chunk", offsets, labels)
        if learns:
            covered = [
                (kind, [at for at, (a, b) in enumerate(offsets) if a < end and b > start])
                for (start, end), kind in sorted(gold)
            ]
            right = labels_of([(kind, at[0], at[-1] + 1) for kind, at in covered], len(offsets))
            model.learn(shown, wrong=[at for at, label in enumerate(labels) if label != right[at]])


def scores(encoder: str | None) -> dict[str, object]:
    settings, every = TrainingSettings(task="chunk", encoder=encoder), articles()
    reference, rest = [*chain(*every[:REFERENCE_ARTICLES])], every[REFERENCE_ARTICLES:]
    model = Model(train(new_spec(settings, LearningSettings()), settings, reference))
    frozen, learning = (f1(stream(model, rest, learns=learns)) for learns in (False, True))
    return {"Encoder": encoder or "none", "Frozen": frozen, "Marks": learning}


if __name__ == "__main__":
    print_table("F1", [scores(encoder) for encoder in (None, *sys.argv[1:])])
