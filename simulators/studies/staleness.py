"""The progressive score when the served policy lags behind by 0 to 10,000 sentences.

python -m simulators staleness [SCENARIO...]
"""

import argparse
from typing import Any

from msgspec.structs import replace

from simulators.support.benchmarking import print_table, save
from simulators.support.scenarios import load_scenario
from streaming_bls.learners import with_settings
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.simulation.local import simulate
from streaming_bls.simulation.sentence_scores import score_policy

STALENESS = (0, 10, 100, 256, 1_000, 3_000, 10_000)


def scores(name: str) -> dict[str, Any]:
    scenario, settings = load_scenario(name)
    reference, stream = scenario.learner, scenario.stream
    assert reference is not None
    row: dict[str, Any] = {"Scenario": name}
    for staleness in STALENESS:
        learner = with_settings(reference, LearningSettings())
        late = replace(settings, in_flight=staleness + 1)
        row[f"{staleness:,}"] = simulate(learner, stream, late, score_reference=False).score
    return row | {"Frozen": score_policy(reference, stream).score}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=["pos", "np-weak", "parse"])
    rows = [scores(name) for name in parser.parse_args().scenarios]
    print_table("Progressive score by staleness in sentences", rows)
    save("staleness", rows)


if __name__ == "__main__":
    main()
