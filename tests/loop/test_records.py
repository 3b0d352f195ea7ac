"""Logs outlive releases, so version 1 is spelled out here, apart from the types that write it."""

import pytest
from msgspec.msgpack import encode

from streaming_bls.loop.log.decisions import decode_decision, split_decisions
from streaming_bls.loop.log.records import JournalError, Pause, decode_record

DECISION = ["id", 7, [["He"], [], None, None], [["PRP"], None, None, None, b"\x88\x13"]]
EVENT = [[2, 40, 0], 1500, b"junk"]
COUNTS = {"received": 3, "learned": 1, "invalid": 1, "pending": 1}
JOINED = ["id", 1000, 2000, encode(DECISION), b'{"id":"id","wrong":[0]}', False]
PENDING = [[2, 40, 0], [EVENT, "early", 9000, None, -1]]
BATCH = [
    "batch",
    4,
    {2: [41, 0]},
    1900,
    COUNTS,
    0,
    [JOINED],
    [PENDING],
    [[EVENT, None, "invalid", "why"]],
]


def test_version_1_can_be_read():
    ((decision_id, raw),) = split_decisions(b"\x01" + encode([["id"], [DECISION]]))
    decision = decode_decision(raw)
    assert (decision_id, decision.input.tokens, decision.output.labels) == ("id", ["He"], ["PRP"])
    assert decision.output.confidence == [0.5]

    batch = decode_record(b"bls\x01" + encode(BATCH))
    assert (batch.parent, batch.positions, batch.watermark_ms) == (4, {2: (41, 0)}, 1900)
    joined, feedback = batch.joined[0].decode()
    assert (joined, feedback.wrong, batch.joined[0].judged_ms) == (decision, [0], 2000)
    assert (batch.pending[0][1].due_ms, batch.rejected[0].reason) == (9000, "invalid")
    assert decode_record(b"bls\x01" + encode(["pause", "command"])) == Pause("command")


@pytest.mark.parametrize(
    "record", [b"bls\x04" + encode(BATCH), b"bls\x01" + encode(["new kind"]), b"bls\x01\x93"]
)
def test_a_record_of_the_loop_is_never_passed_over(record):
    with pytest.raises(JournalError, match=r"upgrade|later release"):
        decode_record(record)
