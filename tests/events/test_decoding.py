import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streaming_bls.errors import EventError
from streaming_bls.events.decoding import (
    MAX_FEEDBACK_BYTES,
    MAX_NESTING,
    MAX_VALUES,
    decode_feedback,
    decode_request,
    id_in,
    split_items,
)
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.prediction import Request


def with_meta_nested(depth):
    return b'{"id": "a", "loss": 0, "meta": %s}' % (b"[" * depth + b"]" * depth)


@pytest.mark.parametrize(
    ("data", "code", "words"),
    [
        (b"", "invalid_json", "truncated"),
        (b'{"id": 5, "loss"', "invalid_json", "truncated"),
        (b'{"id": "a", "loss": NaN}', "invalid_json", "no NaN"),
        (b'{"id": "\xff", "loss": 0}', "invalid_json", "UTF-8"),
        (b'{"id": "\\ud800", "loss": 0}', "invalid_json", ""),
        ('{"id": "a", "loss": 0}'.encode("utf-16"), "invalid_json", "UTF-16"),
        (b'{"id": "a", "loss": 1e999}', "invalid_feedback", "loss"),
        (b'{"id": "a", "wrong": [-1]}', "invalid_feedback", "wrong"),
        (b'{"id": "a", "wrogn": [1]}', "invalid_feedback", "wrogn"),
        (b'{"id": "a", "wrong": [1], "right": [1]}', "invalid_feedback", "both"),
        (b"null", "invalid_feedback", "object"),
        pytest.param(with_meta_nested(MAX_NESTING), "too_large", "nests", id="deep"),
        pytest.param(with_meta_nested(100_000), "too_large", "nests", id="very deep"),
        pytest.param(b" " * (MAX_FEEDBACK_BYTES + 1), "too_large", "bytes", id="long"),
        pytest.param(b'{"%s": 1}' % (b"k" * 9999), "invalid_feedback", "…", id="long key"),
    ],
)
def test_bad_feedback_gets_a_code_and_its_cause(data, code, words):
    with pytest.raises(EventError) as refusal:
        decode_feedback(data)
    assert refusal.value.code == code
    assert words in refusal.value.message


def test_null_is_absent_and_a_byte_order_mark_is_passed_over():
    data = b'\xef\xbb\xbf{"id": "a", "wrong": [], "loss": null}'
    assert decode_feedback(data) == Feedback("a", wrong=[])
    assert decode_feedback(with_meta_nested(MAX_NESTING - 1)).id == "a"


def test_an_array_is_split_without_judging_its_items():
    first, second = split_items(b' [{"text": "a"}, 7]')
    assert decode_request(first) == Request(text="a")
    with pytest.raises(EventError, match="object"):
        decode_request(second)
    assert split_items(b'{"text": "["}') is None


def test_a_body_of_countless_tiny_values_is_refused_undecoded():
    with pytest.raises(EventError, match="values"):
        split_items(b"[" + b"1," * MAX_VALUES + b"1]")


def test_the_id_of_a_refused_event_is_read_if_it_can_be():
    assert id_in(b'{"loss": 7, "id": "a"}') == "a"
    assert id_in(b'{"id": 7}') is id_in(b"\xff") is None


FIELDS = st.sampled_from(
    [*Feedback.__struct_fields__, *Request.__struct_fields__, "a", "b", "0", "start", "end"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | FIELDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(FIELDS, inner, max_size=3),
    max_leaves=6,
)


@st.composite
def damaged_events(draw):
    data = json.dumps({"id": "a"} | draw(st.dictionaries(FIELDS, VALUES, max_size=3))).encode()
    at = draw(st.integers(0, len(data)))
    return data[:at] + draw(st.binary(max_size=2)) + data[at + draw(st.integers(0, 2)) :]


@settings(max_examples=400, derandomize=True, deadline=None)
@given(damaged_events() | st.binary())
def test_any_bytes_are_decoded_or_refused_with_a_message_that_can_be_sent(data):
    for decode in (decode_feedback, decode_request, split_items):
        try:
            decode(data)
        except EventError as error:
            assert error.code in {"invalid_json", "invalid_feedback", "invalid_request"}
            assert error.message.encode()
