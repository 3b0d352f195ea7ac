"""Calls, responses and routes: the little of a web framework that the loop needs."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from contextlib import suppress
from time import monotonic
from typing import Any, Literal, NamedTuple
from urllib.parse import parse_qsl

import msgspec

from streaming_bls.errors import EventError
from streaming_bls.events.replies import Problem, Refusal
from streaming_bls.loop.prediction_server.budgets import BodyBudget

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Headers = tuple[tuple[bytes, bytes], ...]
Clearance = Literal["probe", "page", "api", "admin"]

STATUS_OF_CODE = {
    "invalid_json": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "timeout": 408,
    "refused": 409,
    "too_large": 413,
    "unsupported_encoding": 415,
    "overloaded": 429,
    "internal": 500,
    "log_unavailable": 503,
    "learner_unavailable": 503,
    "standby": 503,
}
_INVALID = 422
_HEADERS_OF_STATUS: dict[int, Headers] = {
    401: ((b"www-authenticate", b"Bearer"),),
    408: ((b"connection", b"close"),),
    429: ((b"retry-after", b"1"),),
    503: ((b"retry-after", b"1"),),
}
STALLED_S = 30  # For a client to send more of its request, or to read more of its answer.
_DISCARD_S = 2
ONE, MANY = "-one", "-many"  # End the paths that take only one item, or only an array.

encode_json = msgspec.json.Encoder().encode


class Response(NamedTuple):
    body: bytes
    status: int = 200
    content_type: bytes = b"application/json"
    headers: Headers = ()


class Call:
    """One HTTP request. Its body counts against `buffers` until `finish`."""

    __slots__ = ("_buffers", "_held", "_receive", "_unread", "_wait", "headers", "scope")

    def __init__(self, scope: Message, receive: Receive, buffers: BodyBudget) -> None:
        self.scope = scope
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self._receive, self._buffers = receive, buffers
        self._held = 0
        self._unread = True

    @property
    def query(self) -> Mapping[str, str]:
        return dict(parse_qsl(self.scope["query_string"].decode("latin-1")))

    def number(self, name: str, default: int, most: int = 2**62) -> int:
        """A whole number in the query."""
        try:
            if (number := int(self.query.get(name, default))) <= most:
                return max(number, 0)
        except ValueError:
            raise EventError("invalid_request", f"`{name}` must be a whole number") from None
        raise EventError("invalid_request", f"`{name}` is at most {most}")

    async def body(self, limit: int, *, budgeted: bool = True) -> bytes:
        if self.headers.get(b"content-encoding", b"identity") != b"identity":
            raise EventError("unsupported_encoding", "the body must not be compressed")
        chunks: list[bytes] = []
        size, declared = 0, int(self.headers.get(b"content-length", 0))
        uploads, end = self._buffers.uploads, self._end_upload
        try:
            while self._unread and max(size, declared) <= limit:
                async with asyncio.timeout(STALLED_S) as self._wait:
                    chunks.append(await self._chunk())
                if budgeted:
                    if size != self._held:  # It was ended just as this chunk came.
                        raise TimeoutError
                    size += len(chunks[-1])
                    self._buffers.make_room(len(chunks[-1]), max(size, declared), end)
                    self._held = size
                    if self._unread:
                        uploads.setdefault(end, monotonic())
                else:
                    size += len(chunks[-1])
        except TimeoutError:
            self._unread = False  # There is no point in waiting for the rest.
            stalled = size == self._held or not budgeted
            cause = f"stalled for {STALLED_S} s" if stalled else "came too slowly for a busy server"
            raise EventError("timeout", f"the body {cause}") from None
        finally:
            uploads.pop(end, None)
        if max(size, declared) > limit:
            raise EventError("too_large", f"the body is larger than {limit} bytes")
        return b"".join(chunks)

    async def discard_body(self) -> None:
        """A client that is still sending when the connection closes never sees the refusal."""
        if b"expect" not in self.headers:
            with suppress(TimeoutError, EventError):
                async with asyncio.timeout(_DISCARD_S):
                    while self._unread:
                        await self._chunk()

    def finish(self) -> None:
        self._buffers.give_back(self._held)
        self._held = 0

    def _end_upload(self) -> None:
        del self._buffers.uploads[self._end_upload]
        self.finish()
        if not self._wait.expired():
            self._wait.reschedule(0)

    async def _chunk(self) -> bytes:
        message = await self._receive()
        self._unread = message.get("more_body", False)
        if message["type"] == "http.disconnect":
            raise EventError("timeout", "the caller left before its body was complete")
        return message["body"]


class Route(NamedTuple):
    """The handler's docstring, `takes` and `gives` make the route's OpenAPI entry.

    A type of `bytes` stands for a file, and of `str` for text. A path may end in `{id}`.
    """

    method: str
    path: str
    clearance: Clearance
    handler: Callable[[Call], Awaitable[Response]]
    gives: Any = None
    takes: Any = None
    status: int = 200
    query: tuple[tuple[str, str], ...] = ()  # Each parameter's name and JSON type.
    suffix: str = ""  # Tells apart the operations of one handler.


def array_routes(route: Route) -> list[Route]:
    """A route whose types are given for one item, as it takes one or an array; and beside it a
    route for each alone, whose exact types suit a generated client."""
    one, takes_many = route.takes, list[route.takes]  # type: ignore[name-defined]
    gives_many = list[route.gives | Refusal]  # type: ignore[name-defined]
    return [
        route._replace(takes=one | takes_many, gives=route.gives | gives_many),
        route._replace(path=route.path + ONE, suffix="_one"),
        route._replace(path=route.path + MANY, suffix="_many", takes=takes_many, gives=gives_many),
    ]


def json_response(value: Any, status: int = 200) -> Response:
    return Response(encode_json(value), status)


def refusal(error: EventError) -> Refusal:
    return Refusal(Problem(error.code, error.message))


def error_response(error: EventError) -> Response:
    status = STATUS_OF_CODE.get(error.code, _INVALID)
    return Response(encode_json(refusal(error)), status, headers=_HEADERS_OF_STATUS.get(status, ()))
