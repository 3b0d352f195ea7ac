"""Table 1 and Figures 3 and 4 of Sharaf and Daumé III (2017), on public corpora or your own.

A scenario is a name from this folder or any TOML file like them: that is how to pass the Penn
Treebank. Figure 3 uses the first scenario.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from simulators.support.benchmarking import RESULTS, print_table, save
from simulators.support.estimators import ESTIMATORS, STATISTICS, WINDOWS, estimator_statistics
from simulators.support.standard import margin, read_scenario, run, with_margin
from streaming_bls.scores.significance import paired_test
from streaming_bls.simulation.report import Report

REFERENCE, BOLTZMANN = "A. Reference", "D. `bls`, Boltzmann"
ROWS: dict[str, dict[str, Any]] = {
    "B. `lols`, epsilon": {"learner": "lols"},
    "C. `bls`, epsilon": {"learner": "bls", "explorer": "epsilon"},
    BOLTZMANN: {"learner": "bls"},
    "E. `bls`, Thompson": {"learner": "bls", "explorer": "thompson"},
    "F. `bls`, oracle": {"learner": "bls", "explorer": "oracle"},
    "G. `pg`, epsilon": {"learner": "pg"},
    "H. `dagger`": {"learner": "dagger"},
    "`bls`, best options": {"learner": "bls", "deviation": "regret", "reuse_marks": True},
}
PARTS = ("table", "figure-3", "figure-4")
EPSILONS = (0.1, 0.3, 0.6, 1.0)
# For Figure 4, feedback comes this many sentences late: batches save most of the time.
_IN_FLIGHT = 128


def table_column(scenario: str, seeds: Sequence[int]) -> dict[str, str]:
    """Each row's mean, starred if it differs from Boltzmann's with p < 0.05 over the sentences."""
    reports = {row: [run(scenario, seed=it, **ROWS[row]) for it in seeds] for row in ROWS}
    boltzmann = reports[BOLTZMANN]
    counts = {REFERENCE: [_reference_counts(report) for report in boltzmann]}
    counts |= {row: [report.counts for report in found] for row, found in reports.items()}
    column = {}
    for row, found in counts.items():
        # Seeds share their sentences, so a sentence's counts are summed over them, not repeated.
        chance = paired_test(
            boltzmann[0].metric, np.sum(found, 0), np.sum(counts[BOLTZMANN], 0), trials=1_000
        )
        column[row] = with_margin([*map(boltzmann[0].score_of, found)]) + " \\*" * (chance < 0.05)
    return column


def _reference_counts(report: Report) -> np.ndarray:
    assert report.reference_counts is not None
    return report.reference_counts


def figure_3(scenario: str, seeds: Sequence[int], path: Path) -> None:
    found = np.array([estimator_statistics(scenario, seed) for seed in seeds])
    sentences = np.arange(1, WINDOWS + 1) * len(read_scenario(scenario).stream) / WINDOWS
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    for at, (axes, statistic) in enumerate(zip(figure.subplots(1, 3), STATISTICS, strict=True)):
        for which, estimator in enumerate(ESTIMATORS):
            _plot(axes, sentences, found[:, at, which].T, estimator)
        axes.set(title=statistic.capitalize(), xlabel="Sentences")
        axes.set_yscale("linear" if statistic == "bias" else "log")
    _finish(figure, path)
    rows = [
        {"Estimator": estimator}
        | {name: with_margin(found[:, at, which].mean(1)) for at, name in enumerate(STATISTICS)}
        for which, estimator in enumerate(ESTIMATORS)
    ]
    print_table(f"Figure 3, on {scenario}", rows)


def figure_4(scenarios: Sequence[str], seeds: Sequence[int], path: Path) -> None:
    figure = Figure(figsize=(3.7 * len(scenarios), 3.4), layout="constrained")
    rows = []
    for axes, scenario in zip(
        figure.subplots(1, len(scenarios), squeeze=False)[0], scenarios, strict=True
    ):
        for learner in ("bls", "pg"):
            fixed = {"learner": learner, "explorer": "epsilon", "in_flight": _IN_FLIGHT}
            scores = [
                [run(scenario, epsilon=epsilon, seed=seed, **fixed).score for seed in seeds]
                for epsilon in EPSILONS
            ]
            _plot(axes, EPSILONS, scores, learner)
            means = dict(zip(map(str, EPSILONS), map(with_margin, scores), strict=True))
            rows.append({"Scenario": scenario, "Learner": learner} | means)
        axes.set(title=Path(scenario).stem, xlabel="Epsilon", ylabel="Progressive score")
    _finish(figure, path)
    print_table("Figure 4", rows)


def _plot(axes: Any, places: Any, samples: Any, label: str) -> None:
    means, margins = np.mean(samples, axis=1), [margin(sample) for sample in samples]
    axes.errorbar(places, means, margins, label=label, marker="o", markersize=3, capsize=2)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def _finish(figure: Figure, path: Path) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=2, frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=["pos-weak", "parse-heads", "np-weak"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--figures", type=Path, default=RESULTS, help="The folder for the plots.")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    seeds, scenarios = range(options.seeds), options.scenarios
    if "table" in options.only:
        columns = {name: table_column(name, seeds) for name in scenarios}
        rows = (REFERENCE, *ROWS)
        table = [{"": row} | {name: columns[name][row] for name in columns} for row in rows]
        print_table("Table 1", table)
        save("bls_paper", table)
    if "figure-3" in options.only:
        figure_3(scenarios[0], seeds, options.figures / "bls-estimators.png")
    if "figure-4" in options.only:
        figure_4(scenarios, seeds, options.figures / "bls-epsilon.png")


if __name__ == "__main__":
    main()
