"""The whole loop with `--encoder small`, on Ray and a real Kafka broker, over new sentences."""

import argparse
import math
import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

from simulators.support.benchmarking import kafka_broker, memory_by_role, new_log, print_table, save
from simulators.support.scenarios import load_scenario
from streaming_bls.client import Client
from streaming_bls.cluster.deployment import running_loop
from streaming_bls.cluster.session import ray_session
from streaming_bls.cluster.simulators import simulator_actors
from streaming_bls.limits import MAX_TOKENS
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.serving import ServingSettings
from streaming_bls.settings.simulation import EngineSettings, SimulationSettings
from streaming_bls.simulation.crowd import joined
from streaming_bls.simulation.pacer import Pacer
from streaming_bls.simulation.remote import kafka_producer, write_script
from streaming_bls.simulation.scenario import Scenario


def play(scenario: Scenario, url: str, log: LogSettings, rate: float | None) -> dict[str, Any]:
    """Without first scoring the frozen policy, which would fill the servers' caches."""
    engine = EngineSettings(url=url, simulators=1, rate=rate)
    script = write_script(
        scenario, SimulationSettings(in_flight=512), engine, keeps_responses=False
    )
    with simulator_actors(script, 1, partial(kafka_producer, log)) as simulators:
        report = Pacer(script, engine, simulators, None, lambda scores: None).run()
    return {
        "Sentences a second": report.details["learned"] / report.wall_seconds,
        "To serving, p99 s": report.details["feedback_to_serving_seconds"]["p99"],
    } | {
        f"{role}, ms": 1e3 * seconds / len(report.shown)
        for role, seconds in report.details["cpu_seconds_by_role"].items()
    }


def slowest_probe_ms(url: str, tokens: list[str]) -> float:
    with Client(url) as client, ThreadPoolExecutor(1) as thread:
        answer, slowest = thread.submit(client.predict, {"tokens": tokens}), 0.0
        while not answer.done():
            start = time.monotonic()
            client.call("GET", "/healthz")
            slowest = max(slowest, time.monotonic() - start)
            time.sleep(0.01)
        answer.result()
    return 1e3 * slowest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoder-workers", type=int, default=0)
    serving = ServingSettings(port=0, encoder_workers=parser.parse_args().encoder_workers)
    scenario, _ = load_scenario("pos", encoder="small")
    assert scenario.learner is not None and scenario.learner.encoder is not None
    stream = scenario.stream
    start = time.process_time()
    scenario.learner.encoder.encode([each.input.tokens for each in stream[:4000:8]])
    encoding_s = (time.process_time() - start) / 500
    allowed = (os.cpu_count() or 1) / (2 * encoding_s)
    with kafka_broker() as broker, ray_session(), TemporaryDirectory() as state:
        log = new_log(broker, control_share=0.0)
        with running_loop(scenario.learner, state, serving, log) as loop:
            full = play(replace(scenario, parts=[stream[:4000]]), loop.url, log, None)
            rate = full["Sentences a second"] / 2
            half = play(replace(scenario, parts=[stream[4000:6000]]), loop.url, log, rate)
            probe_ms = slowest_probe_ms(loop.url, joined(stream[6000:], MAX_TOKENS).input.tokens)
            memory = memory_by_role(loop.status())
    runs = [{"Load": "Full"} | full, {"Load": "Half"} | half]
    print_table(f"Two encodings of each sentence allow {allowed:,.0f} a second", runs)
    print_table("Memory, MB", [memory | {"Slowest /healthz, ms": probe_ms}])
    sizes = [
        {"Sentences a second": rate, "Encoder workers": math.ceil(rate * encoding_s)}
        | {"Prediction servers": math.ceil(rate * full["prediction_server, ms"] / 1e3)}
        for rate in (1_000, 10_000)
    ]
    print_table("Projected, each with a busy core", sizes)
    save("encoder_loop", {"allowed": allowed, "runs": runs, "memory": memory, "probe_ms": probe_ms})


if __name__ == "__main__":
    main()
