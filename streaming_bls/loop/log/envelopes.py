"""Taking feedback out of a Schema Registry frame or a CloudEvents envelope."""

import base64
from contextlib import suppress

import msgspec

_FRAME_MARK, _FRAME_BYTES = b"\0", 5  # The mark, then the id of a schema.


class _CloudEvent(msgspec.Struct):
    specversion: str
    data: msgspec.Raw = msgspec.Raw()
    data_base64: str = ""


_decode_cloud_event = msgspec.json.Decoder(_CloudEvent).decode


def unwrap(data: bytes) -> bytes:
    """The JSON inside. Anything else is given back as it is, to be refused as it came."""
    if data.startswith(_FRAME_MARK) and data[_FRAME_BYTES:].lstrip().startswith((b"{", b"[")):
        data = data[_FRAME_BYTES:]
    if b'"specversion"' in data:
        with suppress(ValueError, RecursionError):
            event = _decode_cloud_event(data)
            return bytes(event.data) or base64.b64decode(event.data_base64, validate=True) or data
    return data
