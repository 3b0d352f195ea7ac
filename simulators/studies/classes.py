"""`classify` from all labels and from right or wrong alone, beside Vowpal Wabbit's bandits.

python -m simulators classes [CORPUS...] [--encoders none small] [--learners marginal bls] [--vw]
"""

import argparse
import random
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from simulators.support.benchmarking import print_table, save
from streaming_bls import Model
from streaming_bls.corpora import read_examples
from streaming_bls.events.decision import Input
from streaming_bls.events.example import Example
from streaming_bls.learners.base import Learner
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.simulation import SimulationSettings
from streaming_bls.settings.training import TrainingSettings
from streaming_bls.simulation.local import simulate
from streaming_bls.simulation.sentence_scores import score_policy
from streaming_bls.spec import Spec
from streaming_bls.tasks.classify import bags_of
from streaming_bls.training import new_spec, train

CORPORA = ("banking77", "snips-intents", "crossner")
_EXAMPLES_A_CLASS, _VW_START_PASSES, _BATCH = 2, 3, 64
_VW_EXPLORERS = ("--epsilon 0", "--epsilon 0.05", "--first 100", "--bag 4", "--cover 3 --nounif")
_VW_SETTINGS = [
    *(f"{explorer} -l 0.5" for explorer in _VW_EXPLORERS),
    *(f"--epsilon 0 -l {rate}" for rate in (0.1, 1, 2, 4)),
    *(f"--epsilon 0 --cb_type dr -l {rate}" for rate in (0.05, 0.1, 0.2, 0.5)),
    "--epsilon 0 --cb_type ips -l 0.1",
]


def read(corpus: str, split: str) -> list[Example]:
    """The class of a sentence of CrossNER is its domain."""
    if corpus != "crossner":
        return read_examples(f"{corpus}/{split}", Spec(task="classify"))
    return [
        Example(Input([" ".join(each.input.tokens)]), [domain])
        for domain in ("ai", "music", "politics")
        for part in (("train", "dev") if split == "train" else ("test",))
        for each in read_examples(f"crossner/{domain}/{part}", Spec(task="chunk"))
    ]


def start_and_stream(examples: Sequence[Example], seed: int) -> tuple[list[Example], list[Example]]:
    seen, start, stream = Counter[str](), list[Example](), list[Example]()
    for example in random.Random(seed).sample(examples, len(examples)):
        seen[label_of(example)] += 1
        (start if seen[label_of(example)] <= _EXAMPLES_A_CLASS else stream).append(example)
    return start, stream


def label_of(example: Example) -> str:
    return (example.labels or [""])[0]


def trained(examples: Sequence[Example], encoder: str, **settings: Any) -> Learner:
    training = TrainingSettings(task="classify", encoder=None if encoder == "none" else encoder)
    return train(new_spec(training, LearningSettings(**settings)), training, examples)


def ours(corpus: str, encoder: str, learner: str, seeds: int) -> dict[str, Any]:
    examples, test = read(corpus, "train"), read(corpus, "test")
    supervised = score_policy(trained(examples, encoder, learner=learner), test).score
    starts, progressive = [], []
    for seed in range(seeds):
        start, stream = start_and_stream(examples, seed)
        model = trained(start, encoder, learner=learner, seed=seed)
        report = simulate(model, stream, SimulationSettings(feedback="loss")).summary()
        starts.append(report["reference_score"])
        progressive.append(report["score"])
    return {
        **{"Corpus": corpus, "Encoder": encoder, "Learner": learner, "All labels": supervised},
        **{"Start": fmean(starts), **spread(progressive)},
    }


def best_of_vw(corpus: str, seeds: int) -> dict[str, Any]:
    """The setting is chosen on the first seed."""
    first = {settings: vowpal_wabbit(corpus, settings, 0) for settings in _VW_SETTINGS}
    best = max(first, key=first.__getitem__)
    scores = [first[best], *(vowpal_wabbit(corpus, best, seed) for seed in range(1, seeds))]
    return {"Corpus": corpus, "--cb_explore": best, **spread(scores)}


def spread(scores: list[float]) -> dict[str, float]:
    return {"Progressive": fmean(scores), "Lowest": min(scores), "Highest": max(scores)}


def vowpal_wabbit(corpus: str, settings: str, seed: int) -> float:
    """It has our features, the same texts, and the cost of every class for the start."""
    from vowpalwabbit import Workspace

    start, stream = start_and_stream(read(corpus, "train"), seed)
    labels, chance = sorted(set(map(label_of, start))), random.Random(seed)
    workspace = Workspace(f"--cb_explore {len(labels)} -b 24 --quiet {settings}")
    for _, (features, gold) in product(range(_VW_START_PASSES), [*_for_vw(start)]):
        for action, label in enumerate(labels, 1):
            workspace.learn(f"{action}:{-(label == gold)}:1 | {features}")
    right = 0
    for features, gold in _for_vw(stream):
        chances = workspace.predict(f"| {features}")
        (action,) = chance.choices(range(len(labels)), chances)
        right += (is_right := labels[action] == gold)
        workspace.learn(f"{action + 1}:{-is_right}:{chances[action]} | {features}")
    workspace.finish()
    return 100 * right / len(stream)


def speed(corpus: str) -> dict[str, Any]:
    """Texts a CPU second, predicted and learned from right or wrong.

    Ours go in as strings, 64 at a time. VW's native driver reads our features from its cache, with
    the actions that ours chose.
    """
    from vowpalwabbit import Workspace

    start, stream = start_and_stream(read(corpus, "train"), 0)
    labels, model = sorted(set(map(label_of, start))), Model(trained(start, "none"))
    model.learn(model.predict("warm"), loss=1)
    lines, began = list[tuple[str | None, int]](), time.process_time()
    for first in range(0, len(stream), _BATCH):
        batch = stream[first : first + _BATCH]
        answers = model.predict_many([each.input.tokens[0] for each in batch])
        losses = [int(it.label != label_of(gold)) for it, gold in zip(answers, batch, strict=True)]
        model.learn_many((it, {"loss": loss}) for it, loss in zip(answers, losses, strict=True))
        lines += zip([it.label for it in answers], losses, strict=True)
    own = len(stream) / (time.process_time() - began)
    with TemporaryDirectory() as folder:
        Path(folder, "log").write_text(
            "".join(
                f"{labels.index(label or '') + 1}:{loss - 1}:1 | {features}\n"
                for (label, loss), (features, _) in zip(lines, _for_vw(stream), strict=True)
            )
        )
        for _ in range(2):  # The first pass writes the cache.
            workspace = Workspace(
                f"{folder}/log -c --cb_explore {len(labels)} -b 24 --quiet --epsilon 0"
            )
            began = time.process_time()
            workspace.run_parser()
            theirs = len(stream) / (time.process_time() - began)
            workspace.finish()
    return {"Corpus": corpus, "Ours": round(own), "VW": round(theirs), "Times VW": own / theirs}


def _for_vw(examples: Sequence[Example]) -> Iterator[tuple[str, str]]:
    for example in examples:
        rows = bags_of(example.input.tokens, 30).rows
        yield " ".join(f"f{row}" for row in rows), label_of(example)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="*", default=CORPORA)
    parser.add_argument("--encoders", nargs="*", default=["none", "small"])
    parser.add_argument("--learners", nargs="*", default=["marginal"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--vw", action="store_true", help="Also run Vowpal Wabbit.")
    parser.add_argument("--speed", action="store_true", help="Instead, time both.")
    asked = parser.parse_args()
    if asked.speed:
        print_table("Texts a second", [*map(speed, asked.corpora)])
        return
    cases = product(asked.corpora, asked.encoders, asked.learners)
    rows = [ours(*case, seeds=asked.seeds) for case in cases]
    peers = [best_of_vw(corpus, asked.seeds) for corpus in asked.corpora if asked.vw]
    for title, table in {"Accuracy": rows, "Vowpal Wabbit's accuracy": peers}.items():
        if table:
            print_table(title, table)
    save("classes", rows + peers)


if __name__ == "__main__":
    main()
