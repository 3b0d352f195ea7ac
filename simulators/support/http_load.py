"""A load generator for single requests on loopback, and the bare echo server to compare with.

python -m simulators.support.http_load PORT     runs the echo server
"""

import asyncio
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from typing import Any, NamedTuple, cast

import httptools
import msgspec
import numpy as np
import uvicorn
import uvloop

CONNECTIONS = 64
_DRAIN_S = 30


class Load(NamedTuple):
    """`faults` are answers that were refused, unlogged or never given."""

    rate: float
    p50_ms: float
    p99_ms: float
    max_ms: float
    faults: int
    requests: int


def measure(port: int, bodies: Sequence[bytes], seconds: float, rate: float | None = None) -> Load:
    """Post `bodies` in turn to /v1/predict: at `rate` a second, or as fast as they are answered.

    At a fixed rate a request's time runs from when it was due, so a stall counts in full.
    """
    head = (
        b"POST /v1/predict HTTP/1.1\r\nHost: 127.0.0.1:%d\r\n"
        b"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    )
    requests = cycle([head % (port, len(body)) + body for body in bodies])
    return uvloop.run(_Generator(requests).run(port, seconds, rate))


class _Generator:
    def __init__(self, requests: Iterator[bytes]) -> None:
        self._requests = requests
        self._idle: deque[_Connection] = deque()
        self._due: deque[float] = deque()
        self._latencies: list[float] = []
        self._faults = 0
        self._saturate_until = 0.0

    async def run(self, port: int, seconds: float, rate: float | None) -> Load:
        loop = asyncio.get_running_loop()
        for _ in range(CONNECTIONS):
            made = await loop.create_connection(lambda: _Connection(self._take), "127.0.0.1", port)
            self._idle.append(made[1])
        started = time.perf_counter()
        if rate is None:
            self._saturate_until = started + seconds
            self._request(*[started] * CONNECTIONS)
            await asyncio.sleep(seconds)
        else:
            for due in started + np.arange(seconds * rate) / rate:
                while (wait_s := due - time.perf_counter()) > 0:
                    await asyncio.sleep(max(wait_s, 0.001))
                self._request(due)
        while len(self._idle) < CONNECTIONS and time.perf_counter() < started + seconds + _DRAIN_S:
            await asyncio.sleep(0.001)
        elapsed, answered = time.perf_counter() - started, len(self._latencies)
        unanswered = CONNECTIONS - len(self._idle) + len(self._due)
        for connection in self._idle:
            connection.transport.close()
        p50, p99, worst = (1000 * np.percentile(self._latencies, [50, 99, 100])).tolist()
        return Load(answered / elapsed, p50, p99, worst, self._faults + unanswered, answered)

    def _request(self, *due: float) -> None:
        self._due += due
        while self._due and self._idle:
            self._idle.popleft().send(next(self._requests), self._due.popleft())

    def _take(self, connection: "_Connection", sound: bool) -> None:
        now = time.perf_counter()
        self._latencies.append(now - connection.due)
        self._faults += not sound
        self._idle.append(connection)
        self._request(*[now] * (now < self._saturate_until))


class _Connection(asyncio.Protocol):
    def __init__(self, on_answer: Callable[["_Connection", bool], None]) -> None:
        self._on_answer = on_answer
        self._parser = httptools.HttpResponseParser(self)
        self._body = b""
        self.due = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def send(self, request: bytes, due: float) -> None:
        self._body, self.due = b"", due
        self.transport.write(request)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        unlogged = b'"logged":false' in self._body
        self._on_answer(self, self._parser.get_status_code() == 200 and not unlogged)


async def _echo(scope: Any, receive: Any, send: Any) -> None:
    body = msgspec.json.encode(msgspec.json.decode((await receive())["body"]))
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})


if __name__ == "__main__":
    uvicorn.run(_echo, port=int(sys.argv[1]), lifespan="off", access_log=False, log_level="error")
