"""What each kind of feedback is worth to `marginal`, and the paper's two open questions."""

import argparse
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from simulators.support.benchmarking import print_table, save
from simulators.support.peers import bandit_score
from simulators.support.standard import read_scenario, reference_policy, run, with_margin
from streaming_bls.corpora import read_examples
from streaming_bls.settings.simulation import SimulationSettings
from streaming_bls.simulation.local import simulate

Table = list[dict[str, Any]]
SCENARIOS = ("pos", "np", "np-weak", "ner", "parse")
_HELD_OUT = ("pos-weak", "parse-heads")  # No default was chosen on these.
MAIN: dict[str, dict[str, Any]] = {
    "`dagger`": {"learner": "dagger"},
    "Corrections": {"feedback": "corrections"},
    "Marks": {},
    "Marks, 10% flipped": {"noise": 0.1},
    "Loss only": {"feedback": "loss"},
}
_STARS = {"feedback": "loss", "loss_levels": 5}
_THUMBS = {"feedback": "loss", "loss_levels": 2}
USERS: dict[str, dict[str, Any]] = {
    "Marks": {},
    "Marks on a random 20%": {"judged": 0.2},
    "Marks on the least confident 20%": {"judged": 0.2, "judged_by": "confidence"},
    "Marks that miss 30% of errors": {"miss": 0.3},
    "All kinds mixed": {"feedback": "mixed"},
    "All kinds mixed, 10% noise, 30% missed": {"feedback": "mixed", "noise": 0.1, "miss": 0.3},
    "Five stars": _STARS,
    "Five stars, 20% at random": _STARS | {"noise": 0.2},
    "Thumbs, up only if perfect": _THUMBS | {"loss_rounding": "up"},
    "Thumbs, up if half right": _THUMBS,
    "Marks, cold start": {"epochs": 0},
}
_BATCHED = 128  # Sentences in flight, where a table has many runs.
_LONG_STREAM_TOKENS = 10_000_000


def main_table(seeds: Sequence[int]) -> Table:
    columns: dict[str, dict[str, str]] = {}
    for scenario in SCENARIOS + _HELD_OUT:
        reports = {row: [run(scenario, seed=it, **MAIN[row]) for it in seeds] for row in MAIN}
        frozen = [report.reference_score or 0 for report in reports["Marks"]]
        errors = [100 * (report.shown.calibration_error or 0) for report in reports["Marks"]]
        columns[scenario] = {
            "Frozen reference": with_margin(frozen),
            **{row: with_margin([it.score for it in found]) for row, found in reports.items()},
            "Calibration error with marks, %": f"{statistics.mean(errors):.2f}",
        }
    return _rows(columns)


def deployed(seeds: Sequence[int]) -> Table:
    """The README's table: one seed, with as many sentences in flight as the Ray engine has."""
    columns: dict[str, dict[str, float | None]] = {}
    for scenario in ("pos", "np-weak", "ner", "parse"):
        reports = {
            row: run(scenario, seed=seeds[0], in_flight=256, **MAIN[row])
            for row in ("Loss only", "Marks", "Corrections")
        }
        scores = {row: report.score for row, report in reports.items()}
        columns[scenario] = {"Frozen reference": reports["Marks"].reference_score, **scores}
    return _rows(columns)


def users(seeds: Sequence[int]) -> Table:
    """One seed. In shadow mode the user sees only the frozen reference's outputs."""
    columns: dict[str, dict[str, float]] = {}
    for scenario in SCENARIOS:
        learner, frozen = (reference_policy(scenario, seed=seeds[0]) for _ in range(2))
        settings = SimulationSettings(in_flight=_BATCHED)
        shadow = simulate(learner, read_scenario(scenario).stream, settings, shadow=frozen)
        columns[scenario] = {
            "Frozen reference": shadow.score,
            **{
                row: run(scenario, seed=seeds[0], in_flight=_BATCHED, **user).score
                for row, user in USERS.items()
            },
            "Marks in shadow mode": shadow.summary()["own_score"],
        }
    return _rows(columns)


def vowpal_wabbit(seeds: Sequence[int]) -> Table:
    return _rows(
        {
            scenario: {
                "`marginal`": run(scenario, seed=seeds[0]).score,
                "VW's per-token bandit": bandit_score(scenario),
            }
            for scenario in ("pos", "np")
        }
    )


def deviation(seeds: Sequence[int]) -> Table:
    def score(scenario: str, step: str, reuse: bool) -> str:
        fixed = {"learner": "bls", "deviation": step, "reuse_marks": reuse, "in_flight": _BATCHED}
        return with_margin([run(scenario, seed=seed, **fixed).score for seed in seeds])

    return _rows(
        {
            scenario: {
                step + ", marks reused" * reuse: score(scenario, step, reuse)
                for reuse in (False, True)
                for step in ("uniform", "uncertainty", "regret")
            }
            for scenario in (*_HELD_OUT, "np-weak")
        }
    )


def drift(seeds: Sequence[int]) -> Table:
    """Each part of the drift scenario; then its tweets, met after a short and a long life."""
    report, table = run("drift", seed=seeds[0]), []
    assert report.reference_counts is not None
    spec = replace(read_scenario("drift").spec, labels=())
    web, tweets = read_examples("ewt/train", spec), read_examples("tweebank/train", spec)
    parts = {"Web text": (0, 2_000), "Tweets": (2_000, 2_000 + len(tweets))}
    for part, (start, end) in (parts | {"Web text again": (parts["Tweets"][1], None)}).items():
        frozen, live = (it[start:end] for it in (report.reference_counts, report.counts))
        table.append({"": part, "Frozen": report.score_of(frozen), "Live": report.score_of(live)})
    tokens = sum(len(example.input.tokens) for example in web)
    for passes in (1, -(-_LONG_STREAM_TOKENS // tokens)):
        # Noise keeps the gradients coming, as new text would; a repeated corpus is soon known.
        life = SimulationSettings(passes=passes, in_flight=512, noise=0.05)
        learner = reference_policy("drift", seed=seeds[0])
        simulate(learner, web, life, score_reference=False)
        after = simulate(learner, tweets)
        title = f"Tweets, after {passes * tokens:,} tokens of web text"
        table.append({"": title, "Frozen": after.reference_score, "Live": after.score})
    return table


def _rows(columns: Mapping[str, Mapping[str, Any]]) -> Table:
    titles = next(iter(columns.values()))
    return [{"": row} | {name: cells[row] for name, cells in columns.items()} for row in titles]


STUDIES: dict[str, Callable[[Sequence[int]], Table]] = {
    "deployed": deployed,
    "main": main_table,
    "users": users,
    "vw": vowpal_wabbit,
    "deviation": deviation,
    "drift": drift,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=STUDIES, default=STUDIES)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for name in options.only:
        table = STUDIES[name](range(options.seeds))
        print_table(name, table)
        save(f"feedback_{name}", table)


if __name__ == "__main__":
    main()
