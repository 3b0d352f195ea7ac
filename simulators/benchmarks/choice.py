"""What an encoder buys and costs: F1 on `ner` from marks, against words a second from raw text.

    python -m simulators choice

It needs the extra `export`, and draws docs/figures/choice.png.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any

from simulators.studies.encoder_study import CLASSIFIER
from simulators.support.benchmarking import RESULTS, print_table, save
from simulators.support.standard import read_scenario
from streaming_bls import Model
from streaming_bls.events.example import Example
from streaming_bls.scores.spans import spans_of
from streaming_bls.simulation.local import simulate
from streaming_bls.text.detokenising import detokenise

CHOICES: dict[str, dict[str, Any]] = {
    "no encoder": {},
    **{name: {"encoder": name} for name in ("fast", "small", "multilingual", "base")},
    "small, fine-tuned": {"encoder": "small", "fine_tune": True},
}
_BATCH, _SECONDS = 64, 4.0
_EVERY = 8  # Of the stream's sentences, the classifier is scored on one in so many.


def words_a_second(answer: Callable[[list[str]], object], stream: Sequence[Example]) -> float:
    """On one core, in batches, over text that no cache has met."""
    texts, words = [detokenise(each.input.tokens, set())[0] for each in stream], 0
    answer(texts[:2])
    began = time.process_time()
    for first in range(2, len(texts), _BATCH):
        answer(texts[first : first + _BATCH])
        words += sum(len(each.input.tokens) for each in stream[first : first + _BATCH])
        if time.process_time() - began > _SECONDS:
            break
    return words / (time.process_time() - began)


def ours(settings: dict[str, Any], stream: Sequence[Example]) -> tuple[float, float]:
    model = Model.train("wnut17/dev", task="chunk", **settings)
    speed = words_a_second(model.predict_many, stream)
    return simulate(model._learner, stream, score_reference=False).score, speed


def in_transformers(stream: Sequence[Example]) -> tuple[float, float]:
    """It does not learn."""
    import torch
    from transformers import pipeline

    torch.set_num_threads(1)
    tagger = pipeline("token-classification", CLASSIFIER.base, aggregation_strategy="first")
    names, right, spans = dict(each.split("=") for each in CLASSIFIER.rename or ()), 0, 0
    speed = words_a_second(tagger, stream)
    for example in stream[::_EVERY]:
        text, places = detokenise(example.input.tokens, set())
        gold = {
            (places[a][0], places[b - 1][1], kind) for kind, a, b in spans_of(example.labels or ())
        }
        found = {(it["start"], it["end"], names[it["entity_group"]]) for it in tagger(text)}
        found = {span for span in found if span[2] != "O"}
        right, spans = right + len(gold & found), spans + len(gold) + len(found)
    return 200 * right / spans, speed


def plot(points: dict[str, tuple[float, float]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, (score, speed) in points.items():
        axes.plot(speed, score, "o", color="C0" if name in CHOICES else "C1")
        offset = (0, -15) if "fine-tuned" in name else (7, -3)  # That one lies by its original.
        axes.annotate(name, (speed, score), offset, textcoords="offset points")
    axes.set(xscale="log", xlabel="Words a second from raw text, on one core")
    axes.set(ylabel="F1 on tweets, learning from marks")
    axes.margins(0.22, 0.1)
    axes.grid(alpha=0.3)
    figure.savefig(RESULTS.with_name("docs") / "figures" / "choice.png", dpi=110)


def main() -> None:
    stream = read_scenario("ner").stream
    points = {name: ours(settings, stream) for name, settings in CHOICES.items()}
    points["hub classifier in transformers, frozen"] = in_transformers(stream)
    rows = [
        {
            "": name,
            "F1": score,
            "Words a second": round(speed),
            "Times small": speed / points["small"][1],
        }
        for name, (score, speed) in points.items()
    ]
    print_table("The choice of an encoder", rows)
    save("choice", rows)
    plot(points)


if __name__ == "__main__":
    main()
