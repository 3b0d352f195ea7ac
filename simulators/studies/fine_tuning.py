"""`train --fine-tune` against the frozen encoder: the score on a test split, and the speed.

    python -m simulators fine_tuning [bc5cdr wnut17] [--encoder small]

The recipe was chosen on WNUT's training and dev splits. Each corpus takes some CPU minutes.
"""

import argparse
import time
from collections.abc import Sequence

from simulators.support.benchmarking import print_table, save
from streaming_bls.events.example import Example
from streaming_bls.learners.base import Learner
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.training import TrainingSettings
from streaming_bls.simulation.sentence_scores import score_policy
from streaming_bls.training import new_spec, read_corpora, train

_TIMED, _ROUNDS = 200, 3


def _encoding_seconds(learner: Learner, test: Sequence[Example]) -> float:
    """Past the cache. The rest of an answer is the same work with either encoder."""
    assert learner.encoder is not None
    began_s = time.process_time()
    for example in test[:_TIMED]:
        learner.encoder.run(tuple(example.input.tokens))
    return time.process_time() - began_s


def compare(corpus: str, encoder: str) -> dict[str, object]:
    spec = new_spec(TrainingSettings(task="chunk", encoder=encoder), LearningSettings())
    examples, test = read_corpora([f"{corpus}/train", f"{corpus}/test"], spec)
    row: dict[str, object] = {"corpus": corpus, "sentences": len(examples)}
    models = []
    for title, tunes in (("frozen", False), ("fine-tuned", True)):
        began_s = time.process_time()
        training = TrainingSettings(task="chunk", encoder=encoder, fine_tune=tunes)
        models.append(train(spec, training, examples))
        row[f"{title} CPU s"] = round(time.process_time() - began_s)
        row[f"{title} F1"] = score_policy(models[-1], test).score
    rounds = [[_encoding_seconds(model, test) for model in models] for _ in range(_ROUNDS)]
    frozen_s, tuned_s = map(min, zip(*rounds, strict=True))
    return row | {"speed, as a share of the frozen": frozen_s / tuned_s}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m simulators fine_tuning", description=__doc__)
    parser.add_argument("corpora", nargs="*", default=["bc5cdr", "wnut17"])
    parser.add_argument("--encoder", default="small")
    options = parser.parse_args()
    for corpus in options.corpora:
        print_table(corpus, rows := [compare(corpus, options.encoder)])
        save(f"fine_tuning-{corpus}", rows)


if __name__ == "__main__":
    main()
