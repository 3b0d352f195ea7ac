"""How a request's cost grows with its size.

Each case goes through all that a loop does with it, but for the network: decoding, predicting,
encoding the log record and the answer, and learning from feedback. It runs at a usual size, at ten
times that, and at the limit. Growth is linear if the cost grows no faster than the size.
"""

import json
import time
import tracemalloc
from collections.abc import Callable
from functools import cache
from itertools import cycle, islice
from typing import Any, NamedTuple

import msgspec

from simulators.support.learning import learn
from streaming_bls.corpora.generated import generate
from streaming_bls.events.decoding import decode_feedback, decode_request, split_items
from streaming_bls.learners.base import Learner
from streaming_bls.learners.reference import train_reference
from streaming_bls.limits import MAX_CANDIDATES, MAX_LABELS, MAX_TOKEN_BYTES, MAX_TOKENS
from streaming_bls.loop.log.decisions import encode_decisions
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.serving import ServingSettings
from streaming_bls.spec import Spec
from streaming_bls.weights.random import new_random

REPEATS = 5
Work = tuple[Learner, list[dict[str, Any]]]


class Case(NamedTuple):
    name: str
    usual: int
    limit: int
    work: Callable[[int], Work]


@cache
def model(task: Any, labels: int = 0) -> Learner:
    spec = Spec(task=task, settings=LearningSettings(bits=14))
    examples = [] if task == "rerank" else generate("news", task, 100)
    found = {label for example in examples for label in example.labels or ()}
    return train_reference(spec, examples, [f"L{n}" for n in range(labels - len(found))])


def sentence(task: Any, length: int) -> dict[str, Any]:
    inputs = [example.input for example in generate("chat", task, 50)]
    rows = [row for each in inputs for row in zip(each.tokens, *each.columns, strict=True)]
    tokens, *columns = zip(*islice(cycle(rows), length), strict=True)
    return {"tokens": tokens, "columns": columns}


def candidates(count: int) -> Work:
    offered = [{"id": str(n), "features": {f"f{n % 50}": n / count}} for n in range(count)]
    return model("rerank"), [{"candidates": offered}]


def tokens_for(task: str) -> Callable[[int], Work]:
    return lambda length: (model(task), [sentence(task, length)])


CASES = [
    Case(
        "items an array",
        100,
        ServingSettings().max_batch,
        lambda count: (model("tag"), [sentence("tag", 20)] * count),
    ),
    *(
        Case(f"tokens, {task}", 40, MAX_TOKENS, tokens_for(task))
        for task in ("tag", "chunk", "parse")
    ),
    Case(
        "words of a text",
        40,
        MAX_TOKENS,
        lambda words: (
            model("tag"),
            [{"text": "naïve 語 " * (words // 2), "offset_unit": "utf16"}],
        ),
    ),
    Case(
        "bytes a token",
        10,
        MAX_TOKEN_BYTES,
        lambda size: (model("tag"), [{"tokens": ["a" * size] * 20}]),
    ),
    Case("labels", 50, MAX_LABELS, lambda count: (model("tag", count), [sentence("tag", 20)])),
    Case("candidates", 100, MAX_CANDIDATES, candidates),
]


def handle(learner: Learner, body: bytes) -> None:
    decisions = [learner.read(decode_request(item), "id", 0) for item in split_items(body) or ()]
    learner.decide(decisions, new_random(0))
    encode_decisions(decisions)
    msgspec.json.encode(learner.task.respond(decisions, logged=True))
    events = []
    for decision in decisions:
        wrong = list(range(0, len(decision.input.tokens), 5))
        event = {"id": "id", "wrong": wrong} if wrong else {"id": "id", "loss": 0.5}
        events.append((decision, decode_feedback(msgspec.json.encode(event))))
        learner.check_feedback(*events[-1])
    learn(learner, events)


def cost(work: Work) -> tuple[float, float]:
    """The least CPU milliseconds of a few runs, and the peak megabytes allocated in one."""
    learner, body = work[0], json.dumps(work[1]).encode()
    times = []
    for _ in range(REPEATS):
        began = time.process_time()
        handle(learner, body)
        times.append(time.process_time() - began)
    tracemalloc.start()
    handle(learner, body)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(times) * 1e3, peak / 1e6


def main() -> None:
    print("| Grows | Sizes | CPU ms | Peak MB |\n|---|---|---|---|")
    for case in CASES:
        sizes = (case.usual, 10 * case.usual, case.limit)
        times, peaks = zip(*(cost(case.work(size)) for size in sizes), strict=True)
        cells = [
            " / ".join(f"{size:,}" for size in sizes),
            " / ".join(f"{each:.1f}" for each in times),
            " / ".join(f"{each:.2f}" for each in peaks),
        ]
        print(f"| {case.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
