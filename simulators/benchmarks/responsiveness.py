"""What the costliest calls do to a live loop's other callers, and what it costs when idle.

    python -m simulators responsiveness [--only idle tag parse rerank translate encoder]

While each call is served, another caller asks for small predictions, and its longest wait is noted.
"""

import argparse
import json
import random
import socket
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import psutil

from simulators.benchmarks.growth import model, sentence
from simulators.papers.translation_system import europarl_system, read_domain
from simulators.support.benchmarking import memory_by_role, print_table
from simulators.support.scenarios import load_scenario
from streaming_bls.client import Client
from streaming_bls.cluster.deployment import Loop, running_loop
from streaming_bls.cluster.session import ray_session
from streaming_bls.learners.base import Learner
from streaming_bls.limits import MAX_CANDIDATES, MAX_TOKENS, MAX_TRANSLATION_TOKENS
from streaming_bls.settings.log import LogSettings

_IDLE_S = 30
_DEAF_CLIENTS = 60
_CALLERS, _CROWDED_S = 8, 3


class Case(NamedTuple):
    name: str
    request: Any
    verdict: dict[str, Any] | None = None
    repeats: int = 1  # Of the feedback.


def rerank_request(features: int) -> dict[str, Any]:
    values = {f"f{number}": number % 7 for number in range(features)}
    return {"candidates": [{"id": str(it), "features": values} for it in range(MAX_CANDIDATES)]}


def cases_of(task: str) -> tuple[Learner, Any, list[Case]]:
    """A model, a small request, and the costly calls."""
    if task == "translate":
        words = [word for it in read_domain("news").stream[:20] for word in it.input.tokens]
        longest = {"tokens": words[:MAX_TRANSLATION_TOKENS]}
        return europarl_system(), {"text": "merci"}, [Case("200 tokens", longest, {"loss": 0.5})]
    if task == "rerank":
        cases = [
            Case("4 MB, judged 500 times", rerank_request(40), {"loss": 0.5}, 500),
            Case("8 MB", rerank_request(80), {"loss": 0.5}),
        ]
        return model(task), {"candidates": [{"id": "a", "features": {}}]}, cases
    longest, small = sentence(task, MAX_TOKENS), sentence(task, 5)
    cases = [Case("10,000 tokens, all marked wrong", longest, {"wrong": [*range(MAX_TOKENS)]})]
    if task == "parse":
        for head in (1, MAX_TOKENS):
            heads = {at: head for at in range(MAX_TOKENS) if at != head - 1}
            cases.append(Case(f"all corrected to head {head:,}", longest, {"corrections": heads}))
    else:
        cases.append(Case("a text of 1,000,000 characters", {"text": ("a" * 99 + " ") * 10_000}))
        cases.append(Case("an array of 10,000", [sentence(task, 80)] * 10_000))
    return model(task), small, cases


@contextmanager
def loop_of(learner: Learner) -> Iterator[Loop]:
    with (
        TemporaryDirectory() as state,
        running_loop(learner, state, log=LogSettings(control_share=0)) as loop,
    ):
        yield loop


def cpu_seconds(status: dict[str, Any]) -> dict[str, float]:
    return {actor["role"]: actor["cpu_seconds"] for actor in status["actors"]}


def measure(loop: Loop, small: Any, case: Case) -> dict[str, Any]:
    client, other = Client(loop.url, timeout=120), Client(loop.url, timeout=120)
    before, body = client.status(), json.dumps(case.request).encode()

    def call() -> None:
        answer = client.call("POST", "/v1/predict", body)
        if case.verdict is not None:
            events = [{"id": json.loads(answer)["id"], **case.verdict}] * case.repeats
            client.call("POST", "/v1/feedback", json.dumps(events).encode())
            wanted = before["feedback"]["received"] + case.repeats
            while (
                json.loads(client.call("GET", f"/v1/policy?received={wanted}"))["received"] < wanted
            ):
                pass

    with ThreadPoolExecutor() as pool:
        calling, longest_s = pool.submit(call), 0.0
        while not calling.done():
            began = time.perf_counter()
            other.predict(small, learn=False)
            longest_s = max(longest_s, time.perf_counter() - began)
            time.sleep(0.005)
        calling.result()
    was, now = cpu_seconds(before), cpu_seconds(client.status())
    return {
        "others' longest wait, ms": round(1000 * longest_s),
        "ingestor, CPU s": now["ingestor"] - was["ingestor"],
        "learner, CPU s": now["parameter_server"] - was["parameter_server"],
    }


def crowded_encoder() -> None:
    corpus = {"reference": ("generated/news",), "stream": ("generated/chat",)}
    scenario, _ = load_scenario("pos", **corpus, dev="generated/chat", encoder="small")
    assert scenario.learner is not None
    words = [word for example in scenario.stream for word in example.input.tokens]
    with loop_of(scenario.learner) as loop:
        rows = [_beside_long_texts(loop, words, size) for size in (500, 2_000, 15_000, 40_000)]
    print_table(f"A short request beside {_CALLERS} callers, with an encoder", rows)


def _beside_long_texts(loop: Loop, words: list[str], size: int) -> dict[str, Any]:
    def ask(client: Client, characters: int) -> float:
        text = " ".join(random.choices(words, k=characters))[:characters]  # No cache has it.
        began = time.perf_counter()
        client.predict(text, learn=False)
        return time.perf_counter() - began

    def keep_asking() -> None:
        with Client(loop.url, timeout=120) as client:
            while time.monotonic() < end_s:
                ask(client, size)

    end_s, waits = time.monotonic() + _CROWDED_S, []
    with ThreadPoolExecutor(_CALLERS) as pool, Client(loop.url, timeout=120) as other:
        callers = [pool.submit(keep_asking) for _ in range(_CALLERS)]
        while not all(each.done() for each in callers):
            waits.append(ask(other, 80))
            time.sleep(0.02)
        for each in callers:
            each.result()
    return {
        "their bytes": size,
        "median wait, ms": round(1000 * statistics.median(waits)),
        "longest, ms": round(1000 * max(waits)),
    }


class EmptyActor:
    async def cpu_s(self) -> float:
        return time.process_time()


def idle_and_deaf() -> None:
    import ray

    with loop_of(model("tag")) as loop, ExitStack() as stack:
        empty: Any = ray.remote(EmptyActor).options(num_cpus=0).remote()
        ray.get(empty.cpu_s.remote())  # A first answer imports much.
        time.sleep(10)
        before, empty_s = cpu_seconds(loop.status()), ray.get(empty.cpu_s.remote())
        time.sleep(_IDLE_S)
        floor = 100 * (ray.get(empty.cpu_s.remote()) - empty_s) / _IDLE_S
        status = loop.status()
        used = {
            role: 100 * (it - before[role]) / _IDLE_S for role, it in cpu_seconds(status).items()
        }
        print_table(
            "Idle, % of a core", [used | {"all": sum(used.values()), "an empty actor": floor}]
        )

        body = json.dumps([{"text": "a " * 9_000, "learn": False}] * 40).encode()
        head = b"POST /v1/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
        (server,) = (it["pid"] for it in status["actors"] if it["role"] == "prediction_server")
        peak = 0
        for _ in range(_DEAF_CLIENTS):
            address = "127.0.0.1", loop.pool.plan.serving.port
            caller = stack.enter_context(socket.create_connection(address))
            caller.sendall(head % len(body) + body)
            caller.recv(1)
            peak = max(peak, psutil.Process(server).memory_info().rss // 10**6)
        row = {"before": memory_by_role(status)["prediction_server"], "peak": peak}
        print_table(f"A server's MB, with {_DEAF_CLIENTS} clients that never read", [row])


def main() -> None:
    parts = ["idle", "tag", "parse", "rerank", "translate", "encoder"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    with ray_session():
        for task in parser.parse_args().only:
            if task == "idle":
                idle_and_deaf()
                continue
            if task == "encoder":
                crowded_encoder()
                continue
            learner, small, cases = cases_of(task)
            with loop_of(learner) as loop:
                rows = [{"call": it.name, **measure(loop, small, it)} for it in cases]
            print_table(task, rows)


if __name__ == "__main__":
    main()
