"""The public records of the rejected topic."""

import base64
from contextlib import suppress
from typing import Any

import msgspec

from streaming_bls.loop.log.records import Rejected

_check_json = msgspec.json.Decoder(msgspec.Raw).decode


def encode_rejection(rejected: Rejected) -> bytes:
    """`event` is the JSON that came, or its text if it is no JSON, or null for a tombstone."""
    partition, offset, item = rejected.event.source
    record: dict[str, Any] = {
        "reason": rejected.reason,
        "message": rejected.message,
        "id": rejected.id,
        "partition": partition,
        "offset": offset,
        "item": item,
        "event": None,
    }
    if (data := rejected.event.data) is not None:
        try:
            record["event"] = data.decode()
        except UnicodeDecodeError:
            record["event"] = data.decode(errors="replace")
            record["event_base64"] = base64.b64encode(data).decode()
        else:
            # A consumer's parser may not take the nesting that got an event refused.
            if data.count(b"[") + data.count(b"{") <= 100:
                with suppress(msgspec.DecodeError):
                    record["event"] = _check_json(data)
    return msgspec.json.encode(record)
