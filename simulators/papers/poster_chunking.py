"""Reproduce the poster's chunking experiment: learn from losses alone, stop on dev, test once.

python -m simulators poster_chunking
"""

from typing import Any

from matplotlib.figure import Figure

from simulators.support.bandit import Run, Settings, run
from simulators.support.benchmarking import RESULTS, print_table, save
from simulators.support.noun_phrases import (
    POSTER_MODEL,
    Scorer,
    build,
    chunking_problem,
    read_corpus,
)

POSTER = {"el": (7_500_000, 92.3), "pr": (4_700_000, 91.4), "ce": (5_900_000, 89.1)}
POSTER_SUPERVISED = 93.5
# What `poster_tuning` chooses on the dev set.
TUNED: dict[str, Settings] = {
    "el": {"learning_rate": 2e-3, "l2": 0.0},
    "pr": {"learning_rate": 3e-3, "l2": 0.0, "pair_feedback": "shifted"},
    "ce": {"learning_rate": 1e-3, "l2": 1e-6, "clip": 0.5},
}
PLAIN_ITERATIONS = {"el": 4_000_000, "pr": 2_000_000, "ce": 1_000_000}
DEFAULT_ITERATIONS = 1_000_000
CHECK_EVERY = 50_000
MILESTONE = 90.0  # The best check on a flat curve is chance, so speed is also measured to here.


def plain_form(learner: str) -> Settings:
    return {"learner": learner, "plain": True, **TUNED[learner]}


def describe(settings: Settings) -> str:
    shown = {name: value for name, value in settings.items() if name not in ("learner", "plain")}
    return ", ".join(f"{name} {value}" for name, value in shown.items())


def summary(result: Run, test: Scorer) -> dict[str, Any]:
    passed = [iterations for iterations, score in result.curve if score >= MILESTONE]
    return {
        f"Iterations to dev F1 {MILESTONE:g}": passed[0] if passed else "never",
        "Iterations chosen": result.iterations,
        "Dev F1": result.dev_score,
        "Test F1": test(result.weights),
    }


def plot(curves: dict[str, list[tuple[int, float]]]) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        colour, style = f"C{list(POSTER).index(name[:2])}", "-" if "plain" in name else "--"
        axes.plot(*zip(*curve[1:], strict=True), style, color=colour, label=name, linewidth=1.2)
    axes.set(xscale="log", ylim=(80, 95), xlabel="Iterations", ylabel="Dev F1")
    axes.set_title("Noun phrases from zero weights and losses alone")
    axes.grid(alpha=0.3)
    axes.legend(ncols=2, loc="lower right")
    figure.savefig(RESULTS / "poster_chunking.png", dpi=120)


def main() -> None:
    corpus = read_corpus()
    supervised = build({"learner": "el", **POSTER_MODEL})
    supervised.fit(corpus.train)
    problem, test = chunking_problem(corpus, POSTER_MODEL), Scorer(corpus.test, supervised)
    dev_score, test_score = problem.dev_score(supervised.weights), test(supervised.weights)
    full = {"Dev F1": dev_score, "Test F1": test_score, "Poster F1": POSTER_SUPERVISED}
    print_table("Full supervision", [full])

    plain, curves = [], {}
    for learner, (iterations, published) in POSTER.items():
        horizon = PLAIN_ITERATIONS[learner]
        result = run(problem, plain_form(learner), horizon, horizon // CHECK_EVERY)
        curves[f"{learner}, plain"] = result.curve
        plain.append(
            {"Learner": learner, "Tuned": describe(result.settings)}
            | summary(result, test)
            | {"Poster iterations": iterations, "Poster F1": published}
        )
    print_table("Plain form", plain)

    result = run(problem, {"learner": "el"}, DEFAULT_ITERATIONS, DEFAULT_ITERATIONS // CHECK_EVERY)
    curves["el, defaults"], defaults = result.curve, summary(result, test)
    print_table("el with its defaults", [defaults])

    tables = {"supervised": full, "plain": plain, "defaults": defaults}
    save("poster_chunking", tables | {"curves": curves})
    plot(curves)


if __name__ == "__main__":
    main()
