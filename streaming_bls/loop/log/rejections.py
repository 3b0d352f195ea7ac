"""The public records of the rejected topic."""

import base64
from contextlib import closing, suppress
from typing import Any

import msgspec

from streaming_bls.events.replies import RejectedPage, Rejection
from streaming_bls.loop.log.event_log import PORTABLE_RECORD_BYTES, EventLog
from streaming_bls.loop.log.records import Source

_check_json = msgspec.json.Decoder(msgspec.Raw).decode
_decode = msgspec.json.Decoder(Rejection).decode
_PAGE_BYTES = 2**20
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


def read_rejections(log: EventLog, start: int, limit: int) -> RejectedPage:
    """Up to `limit` records from the offset `start` on. The loop writes to partition 0 alone."""
    end, size = log.ends("rejected")[0][0], 0
    page = RejectedPage([], min(max(start, log.offsets_at("rejected", 0)[0]), end), more=False)
    if page.next == end:
        return page
    with closing(log.reader("rejected", {0: page.next})) as reader:
        for record in (it for some in reader.read_to({0: end}) for it in some if not it.partition):
            if len(page.events) == limit or size >= _PAGE_BYTES:
                page.more = True
                break
            page.next, size = record.offset + 1, size + len(record.value or b"")
            with suppress(msgspec.DecodeError):  # Another program wrote it.
                page.events.append(rejection := _decode(record.value or b""))
                rejection.time = record.time_ms / 1000
    return page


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
