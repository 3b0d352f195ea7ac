"""How much a model loses when it is sent raw text, and not the tokens of its corpus.

    python -m simulators raw_text [tokens | sentences | parser | relations]

Tokens: train on the first four fifths of a file, and score (place, label) on the rest.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from operator import eq
from typing import Any

from simulators.support.benchmarking import print_table
from streaming_bls import Model
from streaming_bls.corpora import read_examples
from streaming_bls.events.example import Example
from streaming_bls.events.prediction import Prediction
from streaming_bls.scores.spans import spans_of
from streaming_bls.settings.learning import LearningSettings, TaskName
from streaming_bls.settings.training import TrainingSettings
from streaming_bls.spec import Spec
from streaming_bls.text.alignment import find_tokens
from streaming_bls.text.detokenising import detokenise
from streaming_bls.training import new_spec, train

Place = tuple[int, int]
Row = dict[str, Any]
CORPORA: list[tuple[str, TaskName]] = [
    *(("tweebank/train", "tag"), ("pud/de", "tag"), ("pud/zh", "tag"), ("ewt/train", "tag")),
    *(("wnut17/train", "chunk"), ("wikigold", "chunk"), ("btc/g", "chunk")),
]


def trained(task: TaskName, examples: Sequence[Example]) -> Model:
    settings = TrainingSettings(task=task)
    spec = new_spec(settings, LearningSettings())
    return Model(train(spec, settings, examples))


def placed(example: Example) -> tuple[str, list[Place]]:
    """The text, and each word's place. The words of `im` both have the place of the whole."""
    tokens, written = example.input.tokens, example.written
    if written is None:
        return detokenise(tokens, set())
    surface, owners = list[str](), list[int]()
    fused = {
        first: (end, it)
        for first, end, it in written.contractions
        if it != "".join(tokens[first:end])
    }
    while (at := len(owners)) < len(tokens):
        end, form = fused.get(at, (at + 1, tokens[at]))
        owners += [len(surface)] * (end - at)
        surface.append(form)
    if (offsets := find_tokens(written.text, surface)) is None:
        return detokenise(tokens, set())
    return written.text, [offsets[owner] for owner in owners]


def items(task: str, places: Sequence[Place], labels: Sequence[str]) -> set[tuple[Place, str]]:
    if task == "tag":
        return set(zip(places, labels, strict=True))
    return {((places[a][0], places[b - 1][1]), kind) for kind, a, b in spans_of(labels)}


def f1(pairs: Iterable[tuple[set, set]]) -> float:
    counts = [(len(gold & found), len(gold) + len(found)) for gold, found in pairs]
    return 200 * sum(right for right, _ in counts) / sum(both for _, both in counts)


def tokens() -> Iterator[Row]:
    """F1 of (place, label)"""
    for name, task in CORPORA:
        examples = read_examples(name, Spec(task=task))
        cut = len(examples) * 4 // 5
        model, rows = trained(task, examples[:cut]), []
        for example in examples[cut:]:
            text, places = placed(example)
            gold = items(task, places, example.labels or [])
            ready, raw = (model.predict(it, learn=False) for it in (example.input.tokens, text))
            found = [items(task, it.offsets or places, it.labels or []) for it in (ready, raw)]
            rows.append([*((gold, each) for each in found), (set(places), set(raw.offsets or ()))])
        scores = map(f1, zip(*rows, strict=True))
        titles = "Ready tokens", "Raw text", "F1 of the tokens alone"
        yield {"Corpus": name} | dict(zip(titles, scores, strict=True))


def paragraphs(name: str) -> list[list[str]]:
    found: list[list[str]] = []
    for example in read_examples(name, Spec(task="tag")):
        assert example.written is not None
        if not (found and example.written.continues):
            found.append([])
        found[-1].append(example.written.text)
    return found


def sentences() -> Iterator[Row]:
    """F1 of sentences in EWT"""
    models = {
        "ewt/train": Model.train("ewt/train", task="tag"),
        "blank": Model.train(task="tag", labels=["X"]),
    }
    for (name, model), split in ((each, s) for each in models.items() for s in ("dev", "test")):
        inner, whole = [], []
        for paragraph in paragraphs(f"ewt/{split}"):
            answer = model.predict(" ".join(paragraph), learn=False)
            gold = [len(" ".join([*paragraph[:at], ""])) for at in range(len(paragraph))]
            found = [(answer.offsets or [])[first][0] for first, _ in answer.sentences or ()]
            inner.append((set(gold[1:]), set(found[1:])))
            whole.append((set(pairwise([*gold, -1])), set(pairwise([*found, -1]))))
        yield {"Trained on": name, "Split": split} | {
            "Boundaries in paragraphs": f1(inner),
            "Whole sentences": f1(whole),
        }


def parser() -> Iterator[Row]:
    """UAS on EWT"""
    model = Model.train("ewt/train", task="parse")
    for split in ("dev", "test"):
        examples = read_examples(f"ewt/{split}", Spec(task="parse"))
        scores = []
        for gold_tags in (True, False):
            right = [
                found == head
                for each in examples
                for answer in [
                    model.predict(
                        each.input.tokens, columns=each.input.columns * gold_tags, learn=False
                    )
                ]
                for found, head in zip(answer.heads or (), each.heads or (), strict=True)
            ]
            scores.append(100 * sum(right) / len(right))
        yield {"Split": split, "Gold tags": scores[0], "The parser's own": scores[1]}


def relations() -> Iterator[Row]:
    """LAS over the first 4,000 sentences of `parse`"""
    stream, scores = read_examples("ewt/train", Spec(task="parse"))[:4_000], []
    for names_relations in (False, True):
        model, right = Model.train("tweebank/train", task="parse"), list[bool]()
        for each in stream:
            shown = model.predict(each.input.tokens, columns=each.input.columns)
            gold = [(head, label.partition(":")[0]) for head, label in arcs(each)]
            found = [(head, label.partition(":")[0]) for head, label in arcs(shown)]
            right += map(eq, gold, found)
            wrong = {at: arc for at, arc in enumerate(gold) if arc != found[at]}
            named = {at: label for at, (_, label) in wrong.items() if label in model.labels}
            corrections = {at: head for at, (head, _) in wrong.items()}
            model.learn(
                shown, corrections=corrections, relations=named if names_relations else None
            )
        scores.append(100 * sum(right) / len(right))
    yield {"Heads are corrected": scores[0], "And relations too": scores[1]}


def arcs(tree: Example | Prediction) -> Iterable[tuple[int, str]]:
    return zip(tree.heads or (), tree.labels or (), strict=True)


if __name__ == "__main__":
    parts = {each.__name__: each for each in (tokens, sentences, parser, relations)}
    for part in sys.argv[1:] or parts:
        print_table(parts[part].__doc__ or "", [*parts[part]()])
