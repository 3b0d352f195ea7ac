"""Compare the speed of the log-linear learners with CRFsuite's SGD, on the poster's chunking data.

    python -m simulators crf_speed

Both get the same attributes of each token, ready in advance. CRFsuite learns from gold labels; our
iterations also include sampling an output and the simulated user's scoring of it.
"""

import re
import statistics
import tempfile
from pathlib import Path

import pycrfsuite

from simulators.support.bandit import Problem, Settings, stages
from simulators.support.benchmarking import print_table
from simulators.support.noun_phrases import Corpus, chunking_problem, read_corpus

EPOCHS = 5
ROUNDS = 3
LEARNERS: dict[str, Settings] = {
    "el, plain": {"learner": "el", "plain": True},
    "pr, plain": {"learner": "pr", "plain": True},
    "ce, plain": {"learner": "ce", "plain": True},
    "el, defaults": {"learner": "el"},
}


class TimedTrainer(pycrfsuite.Trainer):
    """Keeps the CPU seconds that CRFsuite reports for each epoch, so set-up does not count."""

    def __init__(self) -> None:
        super().__init__(algorithm="l2sgd")
        self.epoch_seconds: list[float] = []

    def message(self, message: str) -> None:
        if found := re.search(r"Seconds required for this iteration: ([\d.]+)", message):
            self.epoch_seconds.append(float(found[1]))


def crfsuite_trainer(corpus: Corpus, problem: Problem) -> TimedTrainer:
    trainer = TimedTrainer()
    trainer.set_params({"max_iterations": EPOCHS, "calibration.max_trials": 1})
    for example, trellis in zip(corpus.train, problem.stream, strict=True):
        attributes = trellis.rows[trellis.slots].tolist()  # type: ignore[attr-defined]
        trainer.append([list(map(str, token)) for token in attributes], example.labels)
    return trainer


def main() -> None:
    corpus = read_corpus()
    size = len(corpus.train)
    problems = {order: chunking_problem(corpus, {"order": order, "bits": 20}) for order in (1, 2)}
    trainer = crfsuite_trainer(corpus, problems[1])
    seconds: dict[tuple[str, int], list[float]] = {("CRFsuite l2sgd", 1): trainer.epoch_seconds}
    # Rounds interleave the systems, so that a change in the machine's load falls on all of them.
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as scratch:
            trainer.train(str(Path(scratch, "model")))
        for order, problem in problems.items():
            for name, settings in LEARNERS.items():
                epochs = stages(problem, problem.build(settings), EPOCHS * size, EPOCHS)
                seconds.setdefault((name, order), []).extend(spent for _, spent in epochs)
    peer = statistics.median(trainer.epoch_seconds)
    medians = {system: statistics.median(spent) for system, spent in seconds.items()}
    print_table(
        "Learning noun phrases",
        [
            {
                "System": name,
                "Order": order,
                "Sentences a CPU second": size / spent,
                "Times CRFsuite": peer / spent,
            }
            for (name, order), spent in medians.items()
        ],
    )


if __name__ == "__main__":
    main()
