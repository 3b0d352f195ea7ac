import msgspec
import pytest

from streaming_bls.errors import EventError
from streaming_bls.events.decision import Decision, Output
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.prediction import Request
from streaming_bls.limits import MAX_TOKEN_BYTES, MAX_TOKENS
from streaming_bls.spec import Spec
from streaming_bls.tasks import build_task

CHUNK = build_task(Spec(task="chunk", labels=("O", "B-LOC", "I-LOC", "B-PER", "I-PER")))
PARSE = build_task(Spec(task="parse"))
TEXT = "🙂 Ann saw New York"
SHOWN = ["O", "B-PER", "O", "B-PER", "O"]


def judged(task=CHUNK, request=None, **fields):
    given = task.read_request(request or Request(text=TEXT))
    output = Output(SHOWN) if task is CHUNK else Output(heads=[3, 3, 0, 5, 3])
    event = Decision("1", 0, given, output), msgspec.convert({"id": "1", **fields}, Feedback)
    task.check_feedback(*event)
    return event


def verdicts(**fields):
    """A dot for unjudged, + for right, - for wrong, and a correction as itself."""
    marks = CHUNK.marks([CHUNK.judge(*judged(**fields))])
    return " ".join(
        [".", "+", "-", CHUNK.spec.labels[named], "O"][verdict]
        for verdict, named in zip(marks.verdicts, marks.named, strict=True)
    )


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"wrong": []}, "+ + + + +"),
        ({"wrong": [3, 3]}, "+ + + - +"),
        ({"wrong": [3], "complete": False}, ". . . - ."),
        ({"wrong": [3], "right": [1]}, ". + . - ."),
        ({"wrong": [], "loss": 0.5}, ". . . . ."),
        ({"wrong": [3, 4], "corrections": {3: "B-LOC", 0: None}}, "+ + + B-LOC -"),
        ({"remove": [{"start": 2, "end": 5}]}, "+ O + + +"),
        ({"add": [{"start": 10, "end": 18, "label": "LOC"}]}, "+ + + B-LOC I-LOC"),
        (
            {"add": [{"start": 11, "end": 15, "label": "PER"}], "complete": False},
            ". . . . B-PER I-PER .",
        ),
        ({"add": [{"token_start": 4, "token_end": 5, "label": "LOC"}]}, "+ + + + B-LOC"),
    ],
)
def test_what_feedback_says_of_each_token(fields, expected):
    assert verdicts(**fields) == expected


def test_span_edits_inherit_the_unit_of_their_request():
    request = Request(text=TEXT, offset_unit="utf16")
    assert verdicts(request=request, remove=[{"start": 3, "end": 6}]) == "+ O + + +"
    spans = CHUNK.respond([judged(request=request, wrong=[])[0]], logged=True)[0].spans
    assert [(span.start, span.end) for span in spans] == [(3, 6), (11, 14)]


@pytest.mark.parametrize(
    ("task", "fields", "cause"),
    [
        (CHUNK, {"wrong": [5]}, "outside the sentence"),
        (CHUNK, {"corrections": {0: "B-ORG"}}, "no label 'ORG'; .*labels add"),
        (CHUNK, {"corrections": {0: "LOC"}}, "not O, B-type or I-type"),
        (CHUNK, {"corrections": {0: "O"}, "wrong": [0]}, "contradicts itself"),
        (CHUNK, {"remove": [{"start": 6, "end": 9}]}, "not shown"),
        (CHUNK, {"remove": [{"start": 2, "end": 5}], "right": [1]}, "contradicts itself"),
        (CHUNK, {"add": [{"start": 50, "end": 60, "label": "LOC"}]}, "past the end"),
        (CHUNK, {"add": [{"start": at, "end": 18, "label": "LOC"} for at in (6, 10)]}, "overlap"),
        (PARSE, {"corrections": {1: 2}}, "cannot be 2"),
        (PARSE, {"corrections": {1: "NOUN"}}, "cannot be 'NOUN'"),
        (PARSE, {"remove": [{"start": 2, "end": 5}]}, "no spans"),
    ],
)
def test_feedback_that_does_not_fit_its_decision_is_refused(task, fields, cause):
    with pytest.raises(EventError, match=cause):
        judged(task, **fields)


def test_complete_marks_reveal_the_loss():
    assert PARSE.judge(*judged(PARSE, corrections={0: 2}, wrong=[1])).loss == pytest.approx(0.4)
    assert PARSE.judge(*judged(PARSE, wrong=[1], complete=False)).loss is None


@pytest.mark.parametrize(
    ("fields", "code", "cause"),
    [
        ({}, "invalid_request", "needs `tokens` or `text`"),
        ({"text": " "}, "invalid_request", "no tokens"),
        ({"text": "a", "tokens": ["a"]}, "invalid_request", "not both"),
        ({"tokens": ["a", ""]}, "invalid_request", "token 1 is empty"),
        ({"tokens": ["\ud800"]}, "invalid_request", "surrogate"),
        ({"tokens": ["a"], "columns": [["DT"]]}, "invalid_request", "reads 0 input column"),
        ({"tokens": ["a"] * (MAX_TOKENS + 1)}, "too_large", "the limit is"),
        ({"tokens": ["a", "é" * MAX_TOKEN_BYTES]}, "too_large", "token 1 has"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(fields, code, cause):
    with pytest.raises(EventError, match=cause) as refusal:
        CHUNK.read_request(Request(**fields))
    assert refusal.value.code == code
