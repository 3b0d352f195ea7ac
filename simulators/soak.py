"""Offer a throttled learner twice what it can take, then let it catch up, and watch the memory.

python -m simulators.soak [--minutes 30] [--capacity 100]

Catching up takes as long again as the overload did.
"""

import argparse
import math
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from msgspec.structs import replace
from streaming_bls.cluster.deployment import Loop

from simulators.rig import kafka_broker, memory_by_role, new_log, print_table, save
from simulators.scenarios import load_scenario
from streaming_bls.cluster.simulation import drive, simulation_loop
from streaming_bls.settings.simulation import EngineSettings
from streaming_bls.simulation.scoresheet import Scoresheet

SAMPLES = 30  # In the overload, and as many afterwards.
# The first fifth of the overload fills caches and touches the model's rows.
WARM_SAMPLES = SAMPLES // 5
ALLOWED_GROWTH = 1.1


def sample(loop: Loop, started: float, offered: int, rate: float) -> dict[str, Any]:
    status, seconds = loop.status(), time.monotonic() - started
    return {
        "Minute": seconds / 60,
        "Learned": (learned := status["feedback"]["learned"]),
        "Backlog": min(offered, int(seconds * rate)) - learned,
        **{f"{role}, MB": megabytes for role, megabytes in memory_by_role(status).items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30, help="of overload")
    parser.add_argument("--capacity", type=float, default=100, help="events learned a second")
    arguments = parser.parse_args()
    rate, seconds = 2 * arguments.capacity, 60 * arguments.minutes
    scenario, settings = load_scenario("pos")
    assert scenario.learner is not None
    passes = math.ceil(rate * seconds / len(scenario.stream))
    scenario.parts = [scenario.stream[: math.ceil(rate * seconds / passes)]]
    offered = passes * len(scenario.stream)
    settings = replace(settings, passes=passes, in_flight=offered)

    samples = []
    with kafka_broker() as broker:
        log = new_log(broker, learn_rate_limit=arguments.capacity)
        with (
            simulation_loop(scenario.learner, EngineSettings(), log) as loop,
            ThreadPoolExecutor() as pool,
        ):
            engine = EngineSettings(url=loop.url, simulators=1, rate=rate)
            streaming = Future[float]()

            def watch(sheet: Scoresheet) -> None:
                if not sheet:
                    streaming.set_result(time.monotonic())

            run = pool.submit(drive, scenario, settings, engine, watch=watch)
            while not run.done():
                wait([run], seconds / SAMPLES)
                samples.append(sample(loop, streaming.result(timeout=600), offered, rate))
                print(samples[-1], file=sys.stderr, flush=True)
            report = run.result()

    growth = {
        column: max(each.get(column, 0) for each in samples) / warm
        for column, warm in samples[WARM_SAMPLES - 1].items()
        if column.endswith("MB")
    }
    checks = {
        "Every prediction logged": report.details["unlogged"] == 0,
        "Every event learned": report.details["learned"] == offered,
        "Overloaded": max(each["Backlog"] for each in samples) > 0.4 * offered,
        "Memory flat": max(growth.values()) <= ALLOWED_GROWTH,
    }
    print_table(
        f"{offered:,} sentences at {rate:g} a second", samples[WARM_SAMPLES - 1 :: WARM_SAMPLES]
    )
    print_table("Peak memory over that when warm", [growth])
    print_table("Checks", [checks])
    save("soak", {"samples": samples, "growth": growth, "checks": checks} | report.summary())
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
