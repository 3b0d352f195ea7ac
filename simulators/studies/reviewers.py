"""Correcting the tenth that the review queue gives, against a random tenth.

python -m simulators reviewers [CORPUS...] [--seeds N] [--encoder small] [--ways random queue]
"""

import argparse
import random
from collections.abc import Sequence
from operator import ne
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from simulators.support.benchmarking import print_table, save
from simulators.support.reviewing import corrected, score_of
from simulators.support.stepped_loop import SteppedLoop
from streaming_bls.corpora import read_examples
from streaming_bls.events.example import Example
from streaming_bls.learners import build_learner
from streaming_bls.learners.base import Learner
from streaming_bls.scores.doubt import doubts_of
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.training import TrainingSettings
from streaming_bls.spec import Spec
from streaming_bls.training import new_spec, train

CORPORA = ("ner-shift", "bc5cdr", "snips")
# `worst` is the tenth of each batch with the most wrong tokens, which only gold labels can tell.
WAYS = ("random", "queue", "worst")
_START, _HELD_OUT, _BATCH = 100, 1_500, 100


def read(corpus: str) -> tuple[list[Example], list[Example], list[Example]]:
    """The first model's sentences, the stream, and those held out."""
    chance = random.Random(0)
    if corpus == "ner-shift":
        spec = Spec(task="chunk", keep_types=("PER", "LOC", "ORG"))
        tweets = [it for part in "abefgh" for it in read_examples(f"btc/{part}", spec)]
        chance.shuffle(tweets)
        return read_examples("wikigold", spec), tweets[_HELD_OUT:], tweets[:_HELD_OUT]
    first, second, test = (
        read_examples(f"{corpus}/{split}", Spec(task="chunk")) for split in ("train", "dev", "test")
    )
    stream = chance.sample(first + second, len(first + second))
    return stream[:_START], stream[_START:], chance.sample(test, min(len(test), _HELD_OUT))


def review(loop: SteppedLoop, stream: Sequence[Example], way: str) -> dict[str, float]:
    gold, served, words = dict[str, Example](), list[float](), 0
    for start in range(0, len(stream), _BATCH):
        part = stream[start : start + _BATCH]
        decisions = loop.play(part, lambda shown, example: None)
        gold |= {shown.id: example for shown, example in zip(decisions, part, strict=True)}
        served += doubts_of([each.output for each in decisions])
        if way == "queue":
            decisions = [each.decision for each in loop.ingestor.review(len(part) // 10) or ()]
        elif way == "worst":
            decisions.sort(
                key=lambda it: -sum(map(ne, it.output.labels or (), gold[it.id].labels or ()))
            )
        chosen = decisions[: len(part) // 10]
        events = [corrected(each, gold[each.id]) for each in chosen]
        loop.log.append("feedback", [msgspec.json.encode(events)])
        loop.settle()
        words += sum(len(each.input.tokens) for each in chosen)
    gain = loop.parameter_server.applier.loop_state.gain.status
    return {
        "Words read": words,
        "Alarms": sum(loop.guard.raised.values()),
        "Gain in `status`": gain.scores["f1"].gain if gain else 0.0,
        "Called doubtful": loop.checks.favours_doubt(served[-1000:]),
    }


def study(corpus: str, encoder: str, ways: Sequence[str], seeds: int) -> list[dict[str, Any]]:
    start, stream, held_out = read(corpus)
    training = TrainingSettings(task="chunk", encoder=encoder or None)
    labels = {label for each in stream for label in each.labels or ()}
    first = train(new_spec(training, LearningSettings()), training, start, labels)
    if first.encoder:
        first.encoder.cache_bytes = 2**30  # Each run meets the same sentences.

    def score(learner: Learner) -> float:
        outputs = learner.exploit_all([each.input for each in held_out])
        return score_of(learner.task.metric, held_out, outputs)

    def run(way: str, seed: int) -> dict[str, float]:
        model = build_learner(first.spec, first.state.export())
        with TemporaryDirectory() as at, SteppedLoop(model, LogSettings(), Path(at), seed) as loop:
            figures = review(loop, random.Random(seed).sample(stream, len(stream)), way)
            return {"End": score(loop.learner), **figures}

    rows = []
    for way in ways:
        runs = [run(way, seed) for seed in range(seeds)]
        means = {name: fmean(each[name] for each in runs) for name in runs[0]}
        rows.append({"Corpus": corpus, "Tenth": way, "Start": score(first), **means})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="*", default=CORPORA)
    parser.add_argument("--encoder", default="")
    parser.add_argument("--ways", nargs="*", choices=WAYS, default=WAYS)
    parser.add_argument("--seeds", type=int, default=3)
    asked = parser.parse_args()
    rows = [it for at in asked.corpora for it in study(at, asked.encoder, asked.ways, asked.seeds)]
    print_table("F1 on held-out sentences, after a tenth of the stream was corrected", rows)
    save("reviewers", rows)


if __name__ == "__main__":
    main()
