"""Pacing simulators against a running loop: who plays what, and when."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import cycle
from queue import Empty, SimpleQueue
from typing import Any, BinaryIO

import msgspec
import numpy as np

from streaming_bls.client import Client, UnavailableError
from streaming_bls.events.feedback import Feedback
from streaming_bls.settings.simulation import EngineSettings
from streaming_bls.simulation.local import Watcher
from streaming_bls.simulation.play_order import play_order
from streaming_bls.simulation.report import Counts, Report
from streaming_bls.simulation.sentence_scores import SentenceScores
from streaming_bls.simulation.simulator import PlayedBatch, Script

# Calls a method of one Simulator, by name, wherever that simulator runs.
Caller = Callable[..., Future[Any]]

DEFAULT_IN_FLIGHT = 256
_MAX_BATCH = 512
_MAX_BATCH_BYTES = 2**20
_BATCH_INTERVAL_S = 0.05  # Under --rate, so that the load is even.
_BATCHES_PER_SIMULATOR = 2  # One under way, and one ready to follow it.
_PATIENCE_S = 120.0


class Pacer:
    """Holds the stream back so that at most `in_flight` sentences await the served policy."""

    def __init__(
        self,
        script: Script,
        engine: EngineSettings,
        simulators: Sequence[Caller],
        played: BinaryIO | None = None,
        watch: Watcher = lambda sentence_scores: None,
    ) -> None:
        self._script, self._engine, self._played, self._watch = script, engine, played, watch
        self._simulators, self._turns = simulators, cycle(simulators)
        self._client = Client(script.url, script.api_key)
        self._order = play_order(len(script.stream), script.settings, script.seed)
        self._in_flight = script.settings.in_flight or DEFAULT_IN_FLIGHT
        self._largest_batch = _largest_batch(script)
        paced = engine.rate * _BATCH_INTERVAL_S if engine.rate else _MAX_BATCH
        self._batch = max(1, min(self._in_flight // 4, self._largest_batch, int(paced)))
        # Other threads leave their news here, as functions for the pacer's thread to call.
        self._news: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._shown = SentenceScores(script.task)
        self._own = SentenceScores(script.task) if script.others else None
        self._early: dict[int, PlayedBatch] = {}
        self._delayed: deque[tuple[float, list[Feedback]]] = deque()
        self._unserved: deque[tuple[int, int, float]] = deque()  # Last event, events, time sent.
        self._waits: list[tuple[float, int]] = []  # Seconds from feedback to serving, events.
        self._dispatched = self._playing = self._silent = self._unlogged = 0
        self._sent = self._reflected = self._staleness = 0

    def score_served_policy(self) -> Counts:
        """The counts that the policy would get over the whole run if it never learned."""
        indices, size = range(len(self._script.stream)), self._largest_batch
        sentence_scores = SentenceScores(self._script.task)
        for part in [
            next(self._turns)("score_served_policy", indices[start : start + size])
            for start in indices[::size]
        ]:
            sentence_scores.merge(part.result())
        return sentence_scores.counts[self._order]

    def run(self) -> Report:
        """Play the stream, and wait until the served policy reflects all of its feedback."""
        before, cpu_before = self._client.status(), self._simulator_cpu_seconds()
        counts = before["feedback"]
        finished = threading.Event()
        follow = partial(self._follow_policy, counts["received"] - counts["pending"], finished)
        threading.Thread(target=follow, daemon=True).start()
        self._watch(self._shown)
        started = time.monotonic()
        try:
            self._conduct(started)
        finally:
            finished.set()
        wall_seconds, after = time.monotonic() - started, self._client.status()
        cpu = {"simulator": self._simulator_cpu_seconds() - cpu_before} | _cpu_spent(before, after)
        outcomes = {name: after["feedback"][name] - counts[name] for name in counts}
        details = {
            "learned": outcomes["learned"],
            "rejected": outcomes["received"] - outcomes["learned"] - outcomes["pending"],
            "unlogged": self._unlogged,
            "mean_staleness": self._staleness / len(self._order),
            "feedback": outcomes,
            "cpu_seconds_by_role": cpu,
            "feedback_to_serving_seconds": self._wait_percentiles(),
        }
        return Report(
            shown=self._shown,
            own=self._own,
            wall_seconds=wall_seconds,
            cpu_seconds=sum(cpu.values()),
            details=details,
        )

    def _conduct(self, started: float) -> None:
        while len(self._shown) < len(self._order) or self._delayed or self._unserved:
            next_times = [self._dispatch(started), self._send_delayed()]
            due = min((each for each in next_times if each is not None), default=None)
            try:
                wait_s = _PATIENCE_S if due is None else max(0.0, due - time.monotonic())
                self._news.get(timeout=wait_s)()
            except Empty:
                if due is None:
                    raise UnavailableError(
                        f"the loop at {self._script.url} has learned nothing for "
                        f"{_PATIENCE_S:.0f} seconds; is it paused, or reading another log?"
                    ) from None

    def _dispatch(self, started: float) -> float | None:
        """Hand out the batches that may go. If the next waits only for a time, return that."""
        while (start := self._dispatched) < len(self._order):
            end = min(start + self._batch, len(self._order))
            unserved = start - self._silent - min(self._reflected, self._sent)
            crowded = self._playing >= _BATCHES_PER_SIMULATOR * len(self._simulators)
            if crowded or unserved + end - start > self._in_flight:
                break
            if self._engine.rate and (due := started + end / self._engine.rate) > time.monotonic():
                return due
            self._staleness += sum(range(unserved, unserved + end - start))
            self._dispatched, self._playing = end, self._playing + 1
            self._call(self._take, "play", start, self._order[start:end].tolist())
        return None

    def _send_delayed(self) -> float | None:
        while self._delayed and self._delayed[0][0] <= time.monotonic():
            _, events = self._delayed.popleft()
            self._call(lambda _: None, "send", events)
            self._note_sent(len(events), time.monotonic())
        return self._delayed[0][0] if self._delayed else None

    def _call(self, then: Callable[[Any], None], method: str, *arguments: Any) -> None:
        future = next(self._turns)(method, *arguments)
        future.add_done_callback(lambda _: self._news.put(lambda: then(future.result())))

    def _take(self, batch: PlayedBatch) -> None:
        self._playing -= 1
        self._silent += len(batch.shown) - batch.events
        self._unlogged += batch.unlogged
        if batch.unsent:
            self._delayed.append((time.monotonic() + self._engine.delay, batch.unsent))
        elif batch.events:
            self._note_sent(batch.events, time.monotonic() - batch.seconds_since_sending)
        self._early[batch.start] = batch
        while (ready := self._early.pop(len(self._shown), None)) is not None:
            self._shown.merge(ready.shown)
            if self._own is not None and ready.own is not None:
                self._own.merge(ready.own)
            if self._played is not None:
                self._played.write(ready.responses)
            self._watch(self._own or self._shown)

    def _note_sent(self, events: int, when: float) -> None:
        self._sent += events
        self._unserved.append((self._sent, events, when))
        self._note_reflected(self._reflected)

    def _note_reflected(self, events: int) -> None:
        self._reflected = events
        while self._unserved and self._unserved[0][0] <= events:
            _, batch_events, sent_at = self._unserved.popleft()
            self._waits.append((time.monotonic() - sent_at, batch_events))

    def _follow_policy(self, before: int, finished: threading.Event) -> None:
        received = before
        while not finished.is_set():
            # A server that restarts is waited for; a loop that stays down tries our patience.
            with suppress(UnavailableError):
                if (latest := self._client.policy(received + 1)["received"]) > received:
                    received = latest
                    self._news.put(partial(self._note_reflected, received - before))

    def _simulator_cpu_seconds(self) -> float:
        spent = sum(simulator("cpu_seconds").result() for simulator in self._simulators)
        return spent + time.process_time()

    def _wait_percentiles(self) -> dict[str, float] | None:
        if not self._waits:
            return None
        seconds, events = zip(*self._waits, strict=True)
        median, high = np.percentile(seconds, [50, 99], weights=events, method="inverted_cdf")
        return {"p50": float(median), "p99": float(high)}


def _largest_batch(script: Script) -> int:
    """As many sentences as surely fit in one request, even if the longest come together."""
    sizes = sorted(len(msgspec.json.encode(example.input)) for example in script.stream)
    totals = np.cumsum(np.resize(sizes[::-1], _MAX_BATCH))
    return max(1, int(np.searchsorted(totals, _MAX_BATCH_BYTES)))


def _cpu_spent(before: dict[str, Any], after: dict[str, Any]) -> dict[str, float]:
    earlier = {(actor["name"], actor["pid"]): actor["cpu_seconds"] for actor in before["actors"]}
    spent: dict[str, float] = {}
    for actor in after["actors"]:
        seconds = actor["cpu_seconds"] - earlier.get((actor["name"], actor["pid"]), 0.0)
        spent[actor["role"]] = spent.get(actor["role"], 0.0) + seconds
    return spent
