"""What a frozen encoder, or a base, is worth to `marginal`."""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from msgspec.structs import replace

from simulators.support.benchmarking import print_table, save
from simulators.support.standard import read_scenario, reference_policy, run, with_margin
from streaming_bls.corpora import read_examples
from streaming_bls.encoders.encoder import Encoder
from streaming_bls.events.decision import GivenOutput
from streaming_bls.events.example import Example
from streaming_bls.learners.base import Learner
from streaming_bls.learners.reference import train_reference
from streaming_bls.pretrained import with_pretrained
from streaming_bls.scores.spans import spans_of
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.simulation import SimulationSettings
from streaming_bls.settings.training import TrainingSettings
from streaming_bls.simulation.local import simulate
from streaming_bls.simulation.report import Report
from streaming_bls.simulation.sentence_scores import score_policy
from streaming_bls.spec import Spec
from streaming_bls.training import labels_in
from streaming_bls.weights.state import constant_tensors

Table = list[dict[str, Any]]
CLASSIFIER = TrainingSettings(
    base="dslim/bert-base-NER", rename=("PER=person", "LOC=location", "ORG=corporation", "MISC=O")
)
_WINDOW = 500
_DEPTHS = (
    *(("FacebookAI/roberta-base", layers) for layers in (6, 9, 12)),
    *(("answerdotai/ModernBERT-base", layers) for layers in (11, 22)),
)
_USERS: dict[str, dict[str, Any]] = {
    "Marks, 10% flipped": {"noise": 0.1},
    "Loss only": {"feedback": "loss"},
    "Corrections": {"feedback": "corrections"},
}


def entities(seeds: Sequence[int]) -> Table:
    """`ner`, and WNUT's test split after that stream"""
    table = []
    for encoder in (None, "small", "base"):
        stream, streamed, tested = read_scenario("ner").stream, [], []
        for seed in seeds:
            learner = reference_policy("ner", encoder, seed=seed)
            streamed.append(simulate(learner, stream))
            tested.append(score_policy(learner, read_examples("wnut17/test", learner.spec)).score)
        table.append(
            {
                "Encoder": encoder or "none",
                "Frozen": with_margin([report.reference_score or 0 for report in streamed]),
                "Marks": with_margin([report.score for report in streamed]),
                "256 in flight": _scores("ner", seeds, encoder=encoder, in_flight=256),
                "Test split": with_margin(tested),
            }
            | {name: _scores("ner", seeds, encoder=encoder, **it) for name, it in _USERS.items()}
        )
    return table


def depths(seeds: Sequence[int]) -> Table:
    """Encoders and depths on `ner` from marks, and on WNUT's test split after that stream"""
    spec, reference, stream = read_scenario("ner")
    text, table = [example.input.tokens for example in reference], []
    for source, layers in _DEPTHS:
        own, encoder = with_pretrained(
            spec, TrainingSettings(encoder=source, encoder_layers=layers), text
        )
        assert encoder is not None
        encoder.cache_bytes, began = 2**30, time.process_time()
        words = sum(map(len, encoder.encode([example.input.tokens for example in stream])))
        speed, streamed, tested = words / (time.process_time() - began), [], []
        for seed in seeds:
            own = replace(own, settings=LearningSettings(seed=seed))
            learner = train_reference(
                own, reference, labels_in(stream), constant_tensors(encoder.files)
            )
            streamed.append(simulate(learner, stream).score)
            tested.append(score_policy(learner, read_examples("wnut17/test", own)).score)
        table.append(
            {"Encoder": source, "Layers": layers, "Words a second": round(speed)}
            | {"Marks": with_margin(streamed), "Test split": with_margin(tested)}
        )
    return table


def other_tasks(seeds: Sequence[int]) -> Table:
    """Marks on the other scenarios"""
    return [
        {"Encoder": encoder or "none"}
        | {name: _scores(name, seeds, encoder=encoder) for name in ("pos", "np", "parse")}
        for encoder in (None, "small")
    ] + [{"Encoder": "base", "pos": _scores("pos", seeds, encoder="base"), "np": "", "parse": ""}]


def german(seeds: Sequence[int]) -> Table:
    """Marks on `pos-german`"""
    return [
        {"Encoder": encoder or "none", "Accuracy": _scores("pos-german", seeds, encoder=encoder)}
        for encoder in (None, "multilingual")
    ]


def bases(seeds: Sequence[int]) -> Table:
    """`ner` over a classifier, with no reference data"""
    stream = read_scenario("ner").stream
    given = with_base_outputs(over_classifier(0), stream)
    table = []
    for name, build, examples in (
        ("classifier", over_classifier, stream),
        ("request", lambda seed: over_requests("ner", seed), given),
    ):
        row = {"Base": name, "Before feedback": f"{score_policy(build(0), examples).score:.2f}"}
        for kind in ("marks", "corrections"):
            user = SimulationSettings(feedback=kind)
            row[kind] = with_margin([simulate(build(seed), examples, user).score for seed in seeds])
        table.append(row)
    return table


def strong_base(seeds: Sequence[int]) -> Table:
    """`np` over its own reference as a base, from marks"""
    table = []
    for seed in seeds:
        stream = with_base_outputs(reference_policy("np", seed=seed), read_scenario("np").stream)
        report = simulate(over_requests("np", seed), stream)
        gains = window_gains(report)
        table.append(
            {"Seed": seed, "Base": report.reference_score, "Over it": report.score}
            | {"Worst window": min(gains[::_WINDOW]), "Worst from any start": min(gains)}
        )
    return table


def agreement(seeds: Sequence[int]) -> Table:
    """The classifier's spans in transformers that are among our first answers"""
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(CLASSIFIER.base)
    model = transformers.AutoModelForTokenClassification.from_pretrained(CLASSIFIER.base).eval()
    learner, found = over_classifier(0), []
    inputs = [example.input for example in read_scenario("ner").stream[::4]]
    for given, output in zip(inputs, learner.exploit(inputs), strict=True):
        pieces = tokenizer(given.tokens, is_split_into_words=True, return_tensors="pt")
        with torch.no_grad():
            best = model(**pieces).logits[0].argmax(dim=1).tolist()
        firsts = map(pieces.word_to_tokens, range(len(given.tokens)))
        labels = [learner.spec.classifier_labels[best[it.start]] if it else "O" for it in firsts]
        found += [span in spans_of(output.labels or []) for span in spans_of(labels)]
    return [{"Spans": len(found), "The same, %": 100 * statistics.mean(found)}]


def window_gains(report: Report) -> list[float]:
    """The gain over the frozen start in every stretch of 500 sentences."""
    assert report.reference_counts is not None
    ours, theirs = report.counts, report.reference_counts
    windows = (np.s_[start : start + _WINDOW] for start in range(len(ours) - _WINDOW + 1))
    return [report.score_of(ours[each]) - report.score_of(theirs[each]) for each in windows]


def with_base_outputs(base: Learner, stream: Sequence[Example]) -> list[Example]:
    outputs = base.exploit([example.input for example in stream])
    return [
        replace(example, input=replace(example.input, base=GivenOutput(output.labels)))
        for example, output in zip(stream, outputs, strict=True)
    ]


def over_classifier(seed: int) -> Learner:
    spec, encoder = _classifier()
    assert encoder is not None
    labels = {*labels_in(read_scenario("ner").stream), *spec.classifier_labels}
    spec = replace(spec, settings=LearningSettings(seed=seed))
    return train_reference(spec, [], labels, constant_tensors(encoder.files))


def over_requests(scenario: str, seed: int) -> Learner:
    spec, _, stream = read_scenario(scenario)
    settings, columns = LearningSettings(seed=seed), len(stream[0].input.columns)
    spec = replace(spec, settings=settings, columns=columns, base="request")
    return train_reference(spec, [], labels_in(stream))


@cache
def _classifier() -> tuple[Spec, Encoder | None]:
    return with_pretrained(read_scenario("ner").spec, CLASSIFIER, [])


def _scores(scenario: str, seeds: Sequence[int], **settings: Any) -> str:
    return with_margin([run(scenario, seed=seed, **settings).score for seed in seeds])


TABLES: dict[str, Callable[[Sequence[int]], Table]] = {
    each.__name__: each
    for each in (entities, depths, other_tasks, german, bases, strong_base, agreement)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=TABLES, help=", ".join(TABLES))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for name in options.tables:
        table = TABLES[name](range(options.seeds))
        print_table(TABLES[name].__doc__ or name, table)
        save(f"encoder_study_{name}", table)


if __name__ == "__main__":
    main()
