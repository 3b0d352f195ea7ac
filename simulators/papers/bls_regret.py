"""Where `bls` loses against full supervision: to exploring, to its regressors, or to its policy.

Each sentence is also answered by the policy's best output, which shows the cost of exploring. With
corrections and `reuse_marks`, every cost of every roll-out is the true one.
"""

import argparse
from statistics import mean
from typing import Any

from simulators.support.benchmarking import print_table, save
from simulators.support.learning import learn
from simulators.support.standard import read_scenario, reference_policy, run
from streaming_bls.events.decision import Decision
from streaming_bls.scores import Tally
from streaming_bls.settings.simulation import UserKind, UserSettings
from streaming_bls.simulation.user import SimulatedUser
from streaming_bls.tasks import metric_for
from streaming_bls.weights.random import new_random

VARIANTS: dict[str, dict[str, Any]] = {
    "`--no-normalised`": {"normalised": False},
    "The default": {},
    "`--deviation regret --reuse-marks`": {"deviation": "regret", "reuse_marks": True},
}


def shown_and_best(scenario: str, kind: UserKind, **settings: Any) -> tuple[float, float]:
    learner = reference_policy(scenario, learner="bls", **settings)
    task, random = learner.spec.task, new_random(settings["seed"], 1)
    user = SimulatedUser(task, [kind], UserSettings(), 0)
    shown, best = Tally(metric_for(task)), Tally(metric_for(task))
    for example in read_scenario(scenario).stream:
        best.add(example, learner.exploit([example.input])[0])
        ((output, _),) = learner.explore([example.input], random)
        shown.add(example, output)
        if feedback := user.judge("0", example, output):
            learn(learner, [(Decision("0", 0, example.input, output), feedback)])
    return shown.score, best.score


def split_regret(scenario: str, seeds: range) -> list[dict[str, Any]]:
    ceiling = mean(run(scenario, learner="dagger", seed=seed).score for seed in seeds)
    rows = []
    for name, settings in VARIANTS.items():
        runs = [shown_and_best(scenario, "marks", seed=seed, **settings) for seed in seeds]
        shown, best = map(mean, zip(*runs, strict=True))
        exact = settings | {"reuse_marks": True}
        true = mean(shown_and_best(scenario, "corrections", seed=it, **exact)[1] for it in seeds)
        parts = {"Exploring": best - shown, "Estimates": true - best, "Slowness": ceiling - true}
        rows.append(
            {"Scenario": scenario, "`bls`": name, "Score": shown, **parts, "`dagger`": ceiling}
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=["pos-weak", "parse-heads", "np-weak"])
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    rows = [row for name in options.scenarios for row in split_regret(name, range(options.seeds))]
    print_table("Points lost against full supervision", rows)
    save("bls_regret", rows)


if __name__ == "__main__":
    main()
