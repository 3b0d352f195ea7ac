"""Estimate the constants that bound each objective's convergence on the poster's chunking problem.

    python -m simulators.poster_constants

It takes the settings that `poster_chunking` tuned, or tunes them if that has not been run.
"""

import json

from simulators.bandit import Problem, Settings
from simulators.convergence import estimate
from simulators.noun_phrases import POSTER_MODEL, chunking_problem, read_corpus
from simulators.poster_chunking import POSTER, describe, tuned
from simulators.rig import RESULTS, print_table, save

HORIZON = 400_000
CHECKPOINTS = 8


def tuned_settings(problem: Problem) -> dict[str, Settings]:
    earlier = RESULTS / "poster_chunking.json"
    if earlier.exists():
        return json.loads(earlier.read_text())["tuned"]
    return {learner: tuned(problem, learner) for learner in POSTER}


def main() -> None:
    problem = chunking_problem(read_corpus(), POSTER_MODEL)
    best = tuned_settings(problem)
    posters_forms = [{**best["pr"], "pair_feedback": form} for form in ("continuous", "binary")]
    rows = []
    for settings in [*best.values(), *posters_forms]:
        constants = estimate(problem, settings, HORIZON, CHECKPOINTS)
        figures = {name: f"{value:.3g}" for name, value in constants._asdict().items()}
        rows.append({"Learner": settings["learner"], "Settings": describe(settings)} | figures)
    print_table(f"Constants over {HORIZON:,} iterations", rows)
    save("poster_constants", rows)


if __name__ == "__main__":
    main()
