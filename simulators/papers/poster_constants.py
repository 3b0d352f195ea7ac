"""Estimate the constants that bound each objective's convergence on the poster's chunking problem.

python -m simulators poster_constants
"""

from simulators.papers.poster_chunking import POSTER, describe, plain_form
from simulators.support.benchmarking import print_table, save
from simulators.support.convergence import estimate
from simulators.support.noun_phrases import POSTER_MODEL, chunking_problem, read_corpus

HORIZON = 200_000
CHECKPOINTS = 4


def main() -> None:
    problem = chunking_problem(read_corpus(), POSTER_MODEL)
    posters_forms = [
        {**plain_form("pr"), "pair_feedback": form} for form in ("continuous", "binary")
    ]
    rows = []
    for settings in [*map(plain_form, POSTER), *posters_forms]:
        constants = estimate(problem, settings, HORIZON, CHECKPOINTS)
        figures = {name: f"{value:.3g}" for name, value in constants._asdict().items()}
        rows.append({"Learner": settings["learner"], "Settings": describe(settings)} | figures)
    print_table(f"Constants over {HORIZON:,} iterations", rows)
    save("poster_constants", rows)


if __name__ == "__main__":
    main()
