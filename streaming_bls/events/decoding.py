"""Decoding and checking of requests and feedback events, from untrusted bytes."""

from codecs import BOM_UTF8
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct
from msgspec.json import Decoder

from streaming_bls.errors import EventError
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.prediction import Id, Request

MAX_NESTING = 32
MAX_FEEDBACK_BYTES = 512 * 1024
# A value costs far more memory decoded than encoded, so bytes alone are no bound.
MAX_VALUES = 1_000_000
_MAX_MESSAGE_LENGTH = 400

Decoded = TypeVar("Decoded")


class _Identified(Struct):
    id: Id


_REQUEST = Decoder(Request)
_FEEDBACK = Decoder(Feedback)
_ITEMS = Decoder(list[Raw])
_IDENTIFIED = Decoder(_Identified)
_ANY_JSON = Decoder(Raw)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if not hasattr(value, "tolist"):
        raise TypeError(f"{type(value).__name__} is not a JSON type")
    return value.tolist()


encode_plain = msgspec.json.Encoder(enc_hook=_plain).encode  # Takes numpy's arrays and numbers too.


def decode_request(data: bytes | Raw) -> Request:
    """Raises `EventError`: `invalid_json` or `invalid_request`."""
    return _decode(_REQUEST, data, "invalid_request")


def decode_feedback(data: bytes | Raw) -> Feedback:
    """Raises `EventError`: `invalid_json`, `too_large` or `invalid_feedback`."""
    if len(data) > MAX_FEEDBACK_BYTES:
        raise EventError(
            "too_large", f"the event has {len(data)} bytes; the limit is {MAX_FEEDBACK_BYTES}"
        )
    feedback = _decode(_FEEDBACK, data, "invalid_feedback")
    if feedback.meta is not None and _nests_too_deeply(feedback.meta):
        raise _nesting_error()
    return feedback


def decode_as(data: bytes, kind: type[Decoded]) -> Decoded:
    """Any other request body. Raises `EventError`: `invalid_json` or `invalid_request`."""
    return _decode(Decoder(kind), data, "invalid_request")


def split_items(body: bytes) -> list[Raw] | None:
    """The undecoded items of a JSON array, or None if `body` is no array."""
    if len(body) > MAX_VALUES and body.count(b",") + body.count(b"[") > MAX_VALUES:
        raise EventError("too_large", f"the body holds more than {MAX_VALUES} values")
    if not body.removeprefix(BOM_UTF8).lstrip().startswith(b"["):
        return None
    return _decode(_ITEMS, body, "invalid_json")


def id_in(data: bytes | Raw) -> str | None:
    """The id of an event that was refused, if it has one that can be read."""
    try:
        return _decode(_IDENTIFIED, data, "invalid_json").id
    except EventError:
        return None


def _decode(decoder: Decoder[Decoded], data: bytes | Raw, code: str) -> Decoded:
    if isinstance(data, bytes):
        data = data.removeprefix(BOM_UTF8)
    try:
        try:
            return decoder.decode(data)
        except msgspec.ValidationError as error:
            # Types are checked on the way, so broken JSON may lie further on.
            _ANY_JSON.decode(data)
            raise EventError(code, _shortened(str(error))) from None
    except msgspec.DecodeError as error:
        raise EventError("invalid_json", f"{error}{_hint(bytes(data))}") from None
    except UnicodeError:
        raise EventError("invalid_json", "the JSON is not valid UTF-8") from None
    except RecursionError:
        raise _nesting_error() from None


def _hint(data: bytes) -> str:
    if b"\0" in data[:4]:
        return "; JSON must be UTF-8, and this is binary or UTF-16"
    if b"NaN" in data or b"Infinity" in data:
        return "; JSON has no NaN or Infinity"
    return ""


def _nests_too_deeply(meta: Any) -> bool:
    level = [meta]
    for _ in range(MAX_NESTING):
        containers = [value for value in level if isinstance(value, list | dict)]
        if not containers:
            return False
        level = [
            value
            for container in containers
            for value in (container.values() if isinstance(container, dict) else container)
        ]
    return True


def _nesting_error() -> EventError:
    return EventError("too_large", f"the JSON nests more than {MAX_NESTING} deep")


def _shortened(message: str) -> str:
    """A message can quote the caller's own keys, which may be of any length."""
    if len(message) <= _MAX_MESSAGE_LENGTH:
        return message
    half = _MAX_MESSAGE_LENGTH // 2
    return f"{message[:half]}…{message[-half:]}"
