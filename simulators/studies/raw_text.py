"""How much a model loses when it is sent raw text, and not the tokens of its corpus.

    python -m simulators raw_text [tokens | sentences | parser | relations | cost]

Tokens: train on the first four fifths of a file, and score (place, label) on the rest.
"""

import sys
import time
from collections.abc import Iterable, Sequence
from itertools import pairwise
from operator import eq

from msgspec.structs import replace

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
CORPORA: list[tuple[str, TaskName]] = [
    *(("tweebank/train", "tag"), ("pud/de", "tag"), ("pud/zh", "tag"), ("ewt/train", "tag")),
    *(("wnut17/train", "chunk"), ("wikigold", "chunk"), ("btc/g", "chunk")),
]


def trained(task: TaskName, examples: Sequence[Example], version: int = 3) -> Model:
    settings = TrainingSettings(task=task)
    spec = replace(new_spec(settings, LearningSettings()), tokeniser_version=version)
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


def tokens() -> None:
    print("corpus, ready tokens, text under version 1, text under version 3, token F1 under 3")
    print("(and in brackets under 3, with a contraction such as `im` scored as one token)")
    for name, task in CORPORA:
        examples = read_examples(name, Spec(task=task))
        cut = len(examples) * 4 // 5
        old, new = (trained(task, examples[:cut], version) for version in (1, 3))
        rows, once = [], []
        for example in examples[cut:]:
            text, places = placed(example)
            gold = items(task, places, example.labels or [])
            ready = new.predict(example.input.tokens, learn=False)
            raw = [model.predict(text, learn=False) for model in (old, new)]
            found = [items(task, it.offsets or places, it.labels or []) for it in (ready, *raw)]
            rows.append(
                [*((gold, each) for each in found), (set(places), set(raw[1].offsets or ()))]
            )
            whole = {place for place in places if places.count(place) > 1}
            later = {(at, tag) for at, tag in gold if at in whole} - {
                (at, (example.labels or [])[places.index(at)]) for at in whole
            }
            once.append((gold - later, found[2]))
        print(
            name,
            *(f"{f1(column):.2f}" for column in zip(*rows, strict=True)),
            f"({f1(once):.2f})",
            flush=True,
        )


def paragraphs(name: str) -> list[list[str]]:
    found: list[list[str]] = []
    for example in read_examples(name, Spec(task="tag")):
        assert example.written is not None
        if not (found and example.written.continues):
            found.append([])
        found[-1].append(example.written.text)
    return found


def sentences() -> None:
    print("model, split, F1 of boundaries inside paragraphs, F1 of whole sentences")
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
        print(name, split, f"{f1(inner):.2f} {f1(whole):.2f}", flush=True)


def parser() -> None:
    print("split, UAS with gold tags, UAS with the parser's own")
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
            scores.append(f"{100 * sum(right) / len(right):.2f}")
        print(split, *scores, flush=True)


def relations() -> None:
    print("LAS over the first 4,000 sentences of ewt/train: heads corrected, and relations too")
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
        scores.append(f"{100 * sum(right) / len(right):.2f}")
    print(*scores, flush=True)


def arcs(tree: Example | Prediction) -> Iterable[tuple[int, str]]:
    return zip(tree.heads or (), tree.labels or (), strict=True)


def cost() -> None:
    print("corpus, CPU microseconds for a request with text under version 1, under 3, ratio")
    for name in ("ewt/dev", "pud/zh"):
        examples = read_examples(name, Spec(task="tag"))
        models = [trained("tag", examples, version) for version in (1, 3)]
        texts = [placed(example)[0] for example in examples]
        rounds = [[seconds(model, texts) for model in models] for _ in range(5)]
        old, new = (1e6 * min(times) / len(texts) for times in zip(*rounds, strict=True))
        print(f"{name} {old:.0f} {new:.0f} {new / old:.2f}", flush=True)


def seconds(model: Model, texts: Sequence[str]) -> float:
    start = time.process_time()
    for text in texts:
        model.predict(text)
    return time.process_time() - start


if __name__ == "__main__":
    parts = {each.__name__: each for each in (tokens, sentences, parser, relations, cost)}
    for part in sys.argv[1:] or parts:
        parts[part]()
