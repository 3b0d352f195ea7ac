"""Search the dev set for each objective's settings on the poster's chunking problem.

python -m simulators poster_tuning
"""

from typing import Any

from simulators.papers.poster_chunking import describe, plain_form
from simulators.support.bandit import tune
from simulators.support.benchmarking import print_table
from simulators.support.noun_phrases import POSTER_MODEL, chunking_problem, read_corpus

ITERATIONS = 400_000
_L2 = (0.0, 1e-6)
CHOICES: dict[str, dict[Any, Any]] = {
    "el": {"learning_rate": (1e-3, 2e-3, 3e-3, 1e-2), "l2": _L2},
    "pr": {
        "pair_feedback": ("signed", "shifted", "continuous", "binary"),
        "learning_rate": (1e-3, 3e-3, 1e-2),
        "l2": _L2,
    },
    "ce": {
        # The largest step is the rate over the clip, so each clip has its own rates.
        ("clip", "learning_rate"): [
            *((0.01, 3e-6), (0.01, 1e-5), (0.1, 3e-5), (0.1, 1e-4)),
            *((0.5, 3e-4), (0.5, 1e-3), (1.0, 1e-3)),
        ],
        "l2": _L2,
    },
}


def main() -> None:
    problem = chunking_problem(read_corpus(), POSTER_MODEL)
    for learner, choices in CHOICES.items():
        _, tried = tune(problem, plain_form(learner), choices, ITERATIONS)
        rows = [{"Settings": describe(settings), "Dev F1": score} for settings, score in tried]
        print_table(f"{learner}, {ITERATIONS:,} iterations each", rows)


if __name__ == "__main__":
    main()
