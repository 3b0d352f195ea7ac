"""The public records of the rejected topic."""

import base64
from contextlib import suppress
from typing import Any

import msgspec

from streaming_bls.loop.log.event_log import PORTABLE_RECORD_BYTES
from streaming_bls.loop.log.records import Source

_check_json = msgspec.json.Decoder(msgspec.Raw).decode
_ESCAPED_BYTES = 8  # The most that one byte of an event can take in a record.


def encode_rejection(
    reason: str, message: str, event_id: str | None, source: Source | None, data: bytes | None
) -> bytes:
    """`event` is the JSON that came, or its text if it is no JSON, or null for a tombstone."""
    partition, offset, item = source or (None, None, None)
    record = {"reason": reason, "message": message[:1000], "id": event_id}
    place = {"partition": partition, "offset": offset, "item": item}
    encoded = msgspec.json.encode(record | place | _event_fields(data))
    if data is None or len(encoded) <= PORTABLE_RECORD_BYTES:
        return encoded
    start = data[: PORTABLE_RECORD_BYTES // _ESCAPED_BYTES]
    return msgspec.json.encode(record | place | _event_fields(start))


def _event_fields(data: bytes | None) -> dict[str, Any]:
    if data is None:
        return {"event": None}
    try:
        text = data.decode()
    except UnicodeDecodeError:
        encoded = base64.b64encode(data).decode()
        return {"event": data.decode(errors="replace"), "event_base64": encoded}
    # A consumer's parser may not take the nesting that got an event refused.
    if data.count(b"[") + data.count(b"{") <= 100:
        with suppress(msgspec.DecodeError):
            return {"event": _check_json(data)}
    return {"event": text}
