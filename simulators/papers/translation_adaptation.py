"""Adapt the Europarl system from sentence BLEU alone: tune on dev, learn, and test once.

python -m simulators translation_adaptation captions|news forests|lists
"""

import argparse
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from simulators.papers.poster_chunking import describe
from simulators.papers.translation_system import europarl_system, read_domain
from simulators.support.bandit import Run, Settings, run, tune
from simulators.support.benchmarking import print_table, save
from simulators.support.translation_problems import Adaptation, bleu_of, over_forests, over_lists
from streaming_bls.scores.significance import bootstrap_interval
from streaming_bls.tasks import metric_for

Choices = Mapping[str, Mapping[Any, Sequence[Any]]]

STRUCTURES = {"forests": over_forests, "lists": over_lists}
PASSES, TUNING_PASSES, CHECKS = 8, 2, 16
STREAM_SENTENCES = 8_000  # The first of a domain. Their forests take 0.7 GB.
_RATES, _L2 = (0.03, 0.1, 0.3, 1.0), (0.0, 1e-5)
CHOICES: Choices = {
    "el": {"learning_rate": _RATES, "l2": _L2},
    "pr": {"learning_rate": _RATES, "pair_feedback": ("signed", "continuous", "binary"), "l2": _L2},
    "ce": {"learning_rate": _RATES, "clip": (1.0, 0.01, 1e-4), "l2": _L2},
}


def prepare(domain_name: str, structure: str) -> Adaptation:
    domain = read_domain(domain_name)
    domain = domain._replace(stream=domain.stream[:STREAM_SENTENCES])
    return STRUCTURES[structure](europarl_system(), domain)


def tuned_runs(adaptation: Adaptation, choices: Choices, fixed: Settings) -> dict[str, Run]:
    """For each learner, a run with the settings that did best on dev in shorter ones."""
    problem, runs = adaptation.problem, {}
    for learner, own in choices.items():
        iterations = TUNING_PASSES * len(problem.stream)
        best, tried = tune(problem, {"learner": learner, **fixed}, own, iterations)
        rows = [{"Settings": describe(settings), "Dev BLEU": score} for settings, score in tried]
        print_table(f"Tuning {learner}, {iterations:,} iterations each", rows, sys.stderr)
        runs[learner] = run(problem, best, PASSES * len(problem.stream), CHECKS)
    return runs


def results_on_test(adaptation: Adaptation, runs: Mapping[str, Run]) -> list[dict[str, Any]]:
    """The baseline, then the weights that each run chose on dev."""
    start = adaptation.problem.build({}).weights
    baseline = adaptation.test_counts(start)

    def row(name: str, result: Run) -> dict[str, Any]:
        counts = adaptation.test_counts(result.weights)
        low, high = bootstrap_interval(metric_for("translate"), counts, baseline)
        return {
            "Learner": name,
            "Tuned": describe(result.settings),
            "Iterations": result.iterations,
            "Dev BLEU": result.dev_score,
            "Test BLEU": bleu_of(counts),
            "Gain, 95%": f"{bleu_of(counts) - bleu_of(baseline):+.2f} ({low:+.2f} to {high:+.2f})",
        }

    unadapted = Run({}, [], 0, adaptation.problem.dev_score(start), start, 0.0)
    return [row(name, result) for name, result in {"baseline": unadapted, **runs}.items()]


def adapt(domain: str, structure: str) -> None:
    adaptation = prepare(domain, structure)
    runs = tuned_runs(adaptation, CHOICES, {})
    rows = results_on_test(adaptation, runs)
    print_table(f"Europarl to {domain}, over {structure}", rows)
    curves = {learner: result.curve for learner, result in runs.items()}
    save(f"translation_{domain}_{structure}", {"test": rows, "curves": curves})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("domain", choices=("captions", "news"))
    parser.add_argument("structure", choices=list(STRUCTURES))
    adapt(**vars(parser.parse_args()))
