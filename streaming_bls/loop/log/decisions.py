"""The records of the decisions topic. One holds many decisions, since a log charges by the record.

A record is a version byte, then MessagePack: the ids, and the decisions in the same order. The
ingestor can thus file a decision under its id without decoding it.
"""

from collections.abc import Sequence

import msgspec

from streaming_bls.errors import EventError
from streaming_bls.events.decision import Decision
from streaming_bls.loop.log.event_log import MAX_RECORD_BYTES, PORTABLE_RECORD_BYTES

_VERSION = b"\x01"
# A journal record must have room for a decision, its feedback and the batch before them.
_MAX_BYTES = MAX_RECORD_BYTES // 2

_encode = msgspec.msgpack.Encoder().encode
_split = msgspec.msgpack.Decoder(tuple[list[str], list[msgspec.Raw]]).decode
decode_decision = msgspec.msgpack.Decoder(Decision).decode


def encode_decisions(decisions: Sequence[Decision]) -> list[bytes]:
    """The records for `decisions`: one, unless they are very large."""
    record = _VERSION + _encode(([decision.id for decision in decisions], decisions))
    if len(record) <= (PORTABLE_RECORD_BYTES if len(decisions) > 1 else _MAX_BYTES):
        return [record]
    if len(decisions) == 1:
        raise EventError("too_large", f"a decision is larger than {_MAX_BYTES} bytes")
    half = len(decisions) // 2
    return encode_decisions(decisions[:half]) + encode_decisions(decisions[half:])


def split_decisions(record: bytes | None) -> list[tuple[str, msgspec.Raw]]:
    """Each id with its encoded decision. Raises ValueError for anything but such a record."""
    if record is None or record[:1] != _VERSION:
        raise ValueError("it is not a record of decisions that this release can read")
    ids, decisions = _split(memoryview(record)[1:])
    return list(zip(ids, decisions, strict=True))
