"""uvicorn's HTTP protocol, with bounds on what a connection may hold and one write a response."""

import asyncio
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from streaming_bls.errors import EventError
from streaming_bls.loop.prediction_server import http

MAX_HEAD_BYTES = 2**20
MAX_UNREAD_BYTES = 32 * 2**20  # Of answers, over all connections, before slow readers are cut off.
_CHECK_READER_S = 0.5
_BRISK_BYTES = 2**19  # What a client that is not slow reads between two checks.


class _GatheringTransport:
    """uvicorn writes a head and its body apart, and each write costs both ends a packet."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._soon = transport, asyncio.get_running_loop().call_soon
        self._unsent: list[bytes] = []
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._unsent:
            self._soon(self._flush)
        self._unsent.append(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        unsent, self._unsent = self._unsent, []
        if unsent and not self.is_closing():
            self._transport.write(b"".join(unsent))


class HttpProtocol(HttpToolsProtocol):
    _head_bytes: int | None = None  # httptools would gather a request's headers without end.
    _head_timer: asyncio.TimerHandle | None = None
    _reader_timer: asyncio.TimerHandle | None = None
    _plain_head: bytes | None = None  # Of a request that asked for another protocol.

    def connection_made(self, transport: Any) -> None:
        gathering: Any = _GatheringTransport(transport)
        super().connection_made(gathering)
        self._unread: dict[HttpProtocol, int] = self.app_state.setdefault("unread answers", {})
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_head_timer()
        self._stop_reader_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        try:
            self._feed(data)
        except httptools.HttpParserError:
            self.send_400_response("Invalid HTTP request received.")
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                self.send_400_response("The headers are too large.")
            elif self._head_timer is None:
                self._head_timer = self.loop.call_later(http.STALLED_S, self._end_stalled_head)

    def on_message_begin(self) -> None:
        self._head_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._stop_head_timer()
        if self.parser.should_upgrade() and (method := self.parser.get_method()) != b"CONNECT":
            start = b"%b %b HTTP/%b" % (method, self.url, self.parser.get_http_version().encode())
            kept = (b"%b: %b" % header for header in self.headers if header[0] != b"upgrade")
            self._plain_head = b"\r\n".join([start, *kept, b"\r\n"])
        else:
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if self._plain_head is None:
            super().on_message_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._unread[self] = size = self.transport.get_write_buffer_size()
        self._reader_timer = self.loop.call_later(_CHECK_READER_S, self._check_reader, size, 0.0)

    def resume_writing(self) -> None:
        self._stop_reader_timer()
        super().resume_writing()

    def _feed(self, data: bytes) -> None:
        """Java's client offers `Upgrade: h2c`, after which the parser would skip the body."""
        while True:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserUpgrade as upgrade:
                if (head := self._plain_head) is None:
                    self.transport.close()
                    return
                data, self._plain_head = head + data[upgrade.args[0] :], None
                self.parser = httptools.HttpRequestParser(self)

    def _end_stalled_head(self) -> None:
        error = EventError("timeout", f"the headers stalled for {http.STALLED_S} s")
        body = http.error_response(error).body
        if self.cycle is None or self.cycle.response_complete:
            self.transport.write(
                b"HTTP/1.1 408 Request Timeout\r\ncontent-type: application/json\r\n"
                b"connection: close\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)
            )
        self.transport.close()

    def _check_reader(self, before: int, stalled_s: float) -> None:
        size = self.transport.get_write_buffer_size()
        stalled_s = stalled_s + _CHECK_READER_S if size >= before else 0.0
        # One answer may be a whole model, and that alone is no reason to cut anyone off.
        held = sum(self._unread.values()) - max(self._unread.values())
        if stalled_s >= http.STALLED_S or (
            held > MAX_UNREAD_BYTES and before - size < _BRISK_BYTES
        ):
            self._stop_reader_timer()
            self.transport.abort()
        else:
            self._reader_timer = self.loop.call_later(
                _CHECK_READER_S, self._check_reader, size, stalled_s
            )

    def _stop_head_timer(self) -> None:
        if self._head_timer is not None:
            self._head_timer.cancel()
            self._head_timer = None

    def _stop_reader_timer(self) -> None:
        if self._reader_timer is not None:
            self._reader_timer.cancel()
            self._reader_timer = None
            del self._unread[self]
