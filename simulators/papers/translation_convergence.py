"""The poster's comparison of objectives in their plain form, over the forests of captions.

python -m simulators translation_convergence
"""

from simulators.papers.poster_chunking import describe
from simulators.papers.translation_adaptation import Choices, prepare, results_on_test, tuned_runs
from simulators.support.bandit import Run
from simulators.support.benchmarking import print_table, save
from simulators.support.convergence import estimate

HORIZON = 16_000
MILESTONE = 0.5  # BLEU over the baseline. On a flat curve the best check is chance.
_L2 = (0.0, 1e-5)
CHOICES: Choices = {
    "el": {"learning_rate": (1e-3, 3e-3, 1e-2), "l2": _L2},
    "pr": {
        # A binary loss is far larger than a difference in BLEU, so each form has its own rates.
        ("pair_feedback", "learning_rate"): [
            *(("signed", 0.03), ("signed", 0.1), ("continuous", 0.03), ("continuous", 0.1)),
            *(("binary", 0.003), ("binary", 0.01), ("binary", 0.03), ("binary", 0.1)),
        ],
        "l2": _L2,
    },
    "ce": {
        # The largest step is the rate over the clip.
        ("clip", "learning_rate"): [
            *((1.0, 0.03), (1.0, 0.1), (0.01, 1e-4), (0.01, 3e-4), (0.01, 1e-3), (1e-4, 3e-6))
        ],
        "l2": _L2,
    },
}


def iterations_to_milestone(result: Run) -> int | str:
    wanted = result.curve[0][1] + MILESTONE
    return next((done for done, score in result.curve if score >= wanted), "never")


def main() -> None:
    adaptation = prepare("captions", "forests")
    runs = tuned_runs(adaptation, CHOICES, {"plain": True})
    rows = results_on_test(adaptation, runs)
    for row in rows:
        reached = iterations_to_milestone(runs[row["Learner"]]) if row["Learner"] in runs else ""
        row[f"Iterations to +{MILESTONE:g} on dev"] = reached
    print_table("Plain form", rows)

    tuned = [result.settings for result in runs.values()]
    forms = [{**runs["pr"].settings, "pair_feedback": form} for form in ("continuous", "binary")]
    constants = []
    for settings in tuned + [each for each in forms if each not in tuned]:
        found = estimate(adaptation.problem, settings, HORIZON, samples=4_000)
        figures = {name: f"{value:.3g}" for name, value in found._asdict().items()}
        constants.append({"Learner": settings["learner"], "Settings": describe(settings)} | figures)
    print_table(f"Constants over {HORIZON:,} iterations", constants)
    curves = {learner: result.curve for learner, result in runs.items()}
    save("translation_convergence", {"test": rows, "constants": constants, "curves": curves})


if __name__ == "__main__":
    main()
