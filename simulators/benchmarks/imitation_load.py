"""How long feedback takes to be served under a flood of answers with a base, on Ray."""

import argparse
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from simulators.support.benchmarking import print_table, save
from streaming_bls.client import Client
from streaming_bls.cluster.deployment import running_loop
from streaming_bls.cluster.session import ray_session
from streaming_bls.corpora.generated import generate
from streaming_bls.learners.reference import train_reference
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.serving import ServingSettings
from streaming_bls.spec import Spec

_ARRAY = 200


def flood(client: Client, requests: list[dict[str, Any]], stop: threading.Event) -> int:
    endless, sent = cycle(requests), 0
    while not stop.is_set():
        sent += len(client.predict([*islice(endless, _ARRAY)]))
    return sent


def measure(imitates: bool, seconds: float) -> dict[str, Any]:
    examples = generate("chat", "chunk", 5_000)
    labels = {label for each in examples for label in each.labels or ()}
    model = train_reference(Spec(task="chunk", base="request"), [], labels)
    requests = [{"tokens": it.input.tokens, "base": {"labels": it.labels}} for it in examples]
    serving, log, stop = ServingSettings(port=0), LogSettings(imitate=imitates), threading.Event()
    with (
        TemporaryDirectory() as state,
        running_loop(model, state, serving, log) as loop,
        Client(loop.url) as client,
        ThreadPoolExecutor(1) as thread,
    ):
        flooding, waits = thread.submit(flood, client, requests, stop), list[float]()
        end = time.time() + seconds
        try:
            while time.time() < end:
                client.feedback(client.predict(requests[len(waits)]), wrong=[])
                sent_s = time.monotonic()
                while client.policy(len(waits) + 1)["received"] <= len(waits):
                    pass
                waits.append(1e3 * (time.monotonic() - sent_s))
            base = client.status()["base"]
        finally:
            stop.set()
        return {
            "Imitation": "On" if imitates else "Off",
            "Answers a second": flooding.result() / seconds,
            "Imitated a second": base["imitated"] / seconds,
            "`share`": base["share"],
            "Feedback to serving, median ms": median(waits),
            "Longest": max(waits),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    seconds = parser.parse_args().seconds
    with ray_session():
        rows = [measure(imitates, seconds) for imitates in (False, True)]
    print_table("One event at a time, beside arrays of requests at full speed", rows)
    save("imitation_load", rows)


if __name__ == "__main__":
    main()
