"""Offer a throttled learner twice what it can take, then let it catch up, and watch the memory.

python -m simulators soak [--minutes 30] [--capacity 100] [--lift-after MINUTES]

Under the throttle, catching up takes as long again as the overload did.
"""

import argparse
import sys
import time
from collections.abc import Callable
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from msgspec.structs import replace

from simulators.support.benchmarking import kafka_broker, memory_by_role, new_log, print_table, save
from simulators.support.scenarios import load_scenario
from streaming_bls.cluster.deployment import Loop
from streaming_bls.cluster.session import ray_session
from streaming_bls.cluster.simulation import simulation_loop
from streaming_bls.settings.simulation import EngineSettings, SimulationSettings
from streaming_bls.simulation.remote import write_script
from streaming_bls.simulation.scenario import Scenario
from streaming_bls.simulation.simulator import Simulator

TICK_S = 0.25
SAMPLE_S = 10.0
LIFTED_LIMIT_S = 900.0
# Memory is compared between stretches of the overload. The first fills caches and model rows.
STRETCHES = 5
ALLOWED_GROWTH = 1.1


class Soak:
    def __init__(self, scenario: Scenario) -> None:
        self.offered = self.acknowledged = 0
        self.samples: list[dict[str, Any]] = []
        self._scenario = scenario
        self._started = self._sampled = 0.0

    def overload(self, loop: Loop, rate: float, seconds: float) -> None:
        script = write_script(self._scenario, SimulationSettings(), EngineSettings(url=loop.url))
        simulator, total = Simulator(script, 0), round(rate * seconds)
        self._started = time.monotonic()

        def offer() -> bool:
            due = min(total, int(rate * (time.monotonic() - self._started)), self.offered + 1000)
            if indices := [at % len(script.stream) for at in range(self.offered, due)]:
                self.acknowledged += simulator.play(self.offered, indices).events
                self.offered = due
            return self.offered == total

        self._run(loop, "overload", 2 * seconds, offer)

    def catch_up(self, loop: Loop, phase: str, limit_s: float) -> None:
        self._run(loop, phase, limit_s, lambda: self.backlog == 0)

    @property
    def backlog(self) -> int:
        return self.samples[-1]["Backlog"]

    def _run(self, loop: Loop, phase: str, limit_s: float, step: Callable[[], bool]) -> None:
        deadline = time.monotonic() + limit_s
        while not step() and time.monotonic() < deadline:
            if time.monotonic() > self._sampled + SAMPLE_S:
                self._sample(loop, phase)
            time.sleep(TICK_S)
        self._sample(loop, phase)

    def _sample(self, loop: Loop, phase: str) -> None:
        status, self._sampled = loop.status(), time.monotonic()
        if not status["down"]:
            self.samples.append(
                {
                    "Phase": phase,
                    "Minute": (self._sampled - self._started) / 60,
                    "Backlog": self.acknowledged - status["feedback"]["learned"],
                }
                | {f"{role}, MB": size for role, size in memory_by_role(status).items()}
            )
            print(self.samples[-1], file=sys.stderr, flush=True)


def stretches(samples: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The end of each stretch, with its median memory: a snapshot takes more for a moment."""
    overload = [each for each in samples if each["Phase"] == "overload"]
    size = -(-len(overload) // STRETCHES)
    groups = [overload[start : start + size] for start in range(0, len(overload), size)]
    later = dict.fromkeys(each["Phase"] for each in samples[len(overload) :])
    groups += [[each for each in samples if each["Phase"] == phase] for phase in later]
    return [
        group[-1] | {key: median(each[key] for each in group) for key in group[0] if "MB" in key}
        for group in groups
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30, help="of overload")
    parser.add_argument("--capacity", type=float, default=100, help="events learned a second")
    parser.add_argument("--lift-after", type=float, help="minutes of catching up; then no throttle")
    arguments = parser.parse_args()
    rate, seconds = 2 * arguments.capacity, 60 * arguments.minutes
    scenario, _ = load_scenario("pos")
    assert scenario.learner is not None
    soak, lift_after = Soak(scenario), arguments.lift_after
    with kafka_broker() as broker, ray_session(), TemporaryDirectory() as state:
        engine = EngineSettings(state=state)
        log = new_log(broker, learn_rate_limit=arguments.capacity, batch_interval=TICK_S)
        with simulation_loop(scenario.learner, engine, log) as loop:
            soak.overload(loop, rate, seconds)
            soak.catch_up(
                loop, "catching up", 2 * seconds if lift_after is None else 60 * lift_after
            )
        if soak.backlog and lift_after is not None:
            lifted = replace(log, learn_rate_limit=None)
            with simulation_loop(scenario.learner, engine, lifted) as loop:
                soak.catch_up(loop, "restarted, no throttle", LIFTED_LIMIT_S)

    rows = stretches(soak.samples)
    throttled = [row for row in rows[1:] if row["Phase"] in ("overload", "catching up")]
    growth = {
        key: max(row[key] for row in throttled) / rows[1][key] for key in rows[0] if "MB" in key
    }
    checks = {
        "Overloaded": max(row["Backlog"] for row in rows) > 0.4 * rate * seconds,
        "Every prediction logged": soak.acknowledged == round(rate * seconds),
        "Every event learned": soak.backlog == 0,
        "Memory flat": max(growth.values()) <= ALLOWED_GROWTH,
    }
    print_table(f"{soak.offered:,} sentences at {rate:g} a second", rows)
    print_table("Most memory, over that of the second stretch", [growth])
    print_table("Checks", [checks])
    save("soak", {"samples": soak.samples, "checks": checks})
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
