import json
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

from streaming_bls.client import Client, UnavailableError
from streaming_bls.corpora.generated import generate
from streaming_bls.errors import EventError
from streaming_bls.loop.log import open_log
from streaming_bls.loop.log.decisions import split_decisions
from streaming_bls.settings.log import LogSettings
from tests.support.serving import (
    LocalLoop,
    metric,
    reference_file,
    small_reference,
    teach,
    wait_until_served,
)


def logged_ids(loop):
    """The ids in each record of the decisions topic."""
    with open_log(loop.log, loop.state) as log:
        batches = log.reader("decisions").read_to(log.ends("decisions")[0])
        records = [record for batch in batches for record in batch]
    return [[each for each, _ in split_decisions(record.value)] for record in records]


def test_a_prediction_is_in_the_log_before_it_is_answered(loop):
    answer = loop.request("POST", "/v1/predict", json={"tokens": ["He", "runs"]}).json()
    assert answer.keys() == {
        "id",
        "policy_version",
        "tokens",
        "labels",
        "confidence",
        "doubt",
        "logged",
    }
    assert answer["logged"] is True
    assert answer["id"] in logged_ids(loop)[-1]


def test_without_learning_nothing_is_logged(loop):
    before = logged_ids(loop)
    answer = loop.client.predict("He runs.", id="mine", learn=False)
    assert (answer.id, answer.logged, answer.offsets) == ("mine", False, [(0, 2), (3, 7), (7, 8)])
    assert logged_ids(loop) == before


def test_an_array_is_answered_in_order_and_a_bad_item_fails_alone(loop):
    examples = generate("chat", "tag", 1500)
    items = [{"tokens": each.input.tokens, "learn": False} for each in examples]
    items[7], items[1200], items[1499] = 5, {"tokens": ["a"], "text": "a"}, {"text": "logged"}
    answers = loop.client.predict(items)
    assert [at for at, each in enumerate(answers) if isinstance(each, EventError)] == [7, 1200]
    expected = small_reference().exploit([each.input for each in examples])
    assert all(answers[at].labels == expected[at].labels for at in range(8, 1200))
    assert (answers[1498].logged, answers[1499].logged) == (False, True)
    assert loop.client.predict([]) == loop.client.feedback([]) == []


def test_requests_at_once_get_their_own_answers_and_share_log_records(loop):
    before = len(logged_ids(loop))
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda n: loop.client.predict(tokens=[f"w{n}"]), range(400)))
    assert [answer.tokens for answer in answers] == [[f"w{n}"] for n in range(400)]
    records = logged_ids(loop)[before:]
    assert sorted(each for ids in records for each in ids) == sorted({each.id for each in answers})
    assert len(records) < 400


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "code"),
    [
        ("POST", "/v1/predict", b"{", 400, "invalid_json"),
        ("POST", "/v1/predict", b"", 400, "invalid_json"),
        ("POST", "/v1/predict", b'[{"text": "a"},', 400, "invalid_json"),
        ("POST", "/v1/predict", b'{"txet": "a"}', 422, "invalid_request"),
        ("POST", "/v1/predict", b"{}", 422, "invalid_request"),
        ("POST", "/v1/feedback", b'{"id": "a", "loss": 2}', 422, "invalid_feedback"),
        ("GET", "/v1/policy?received=x", None, 422, "invalid_request"),
        ("GET", "/v1/predict", None, 405, "method_not_allowed"),
        ("GET", "/static/../app.py", None, 404, "not_found"),
    ],
)
def test_a_mistake_gets_its_status_and_code(loop, method, path, body, status, code):
    response = loop.request(method, path, body=body)
    assert (response.status, response.json()["error"]["code"]) == (status, code)
    assert response.json()["error"]["message"]


def test_every_event_is_counted_by_what_became_of_it(tagger, tmp_path):
    with LocalLoop(tagger, tmp_path) as loop:
        good, unfit = loop.client.predict(["He runs", "She walks"])
        response = loop.request("POST", "/v1/feedback", json={"id": good.id, "wrong": [1]})
        assert (response.status, response.json()) == (202, {"id": good.id, "accepted": True})
        events = [{"id": good.id, "wrong": []}, {"id": unfit.id, "wrong": [9]}, {"id": "x"}]
        replies = loop.client.feedback([*events, {"id": "nobody's", "loss": 1}])
        assert [isinstance(reply, EventError) for reply in replies] == [False, False, True, False]
        assert wait_until_served(loop.client, 4)["feedback"] == {
            "received": 4,
            **dict.fromkeys(["learned", "duplicate", "unknown", "invalid"], 1),
            **dict.fromkeys(["late", "pending", "distrusted"], 0),
        }
        assert metric(loop.client, "feedback_total", outcome="duplicate") == 1
        assert metric(loop.client, "predictions_total", logged="true") == 2
        assert metric(loop.client, "requests_total", route="/v1/feedback", status="202") == 2


def test_marks_improve_the_served_model_and_the_curve_shows_it(tagger, tmp_path):
    stream = generate("chat", "tag", 1000)
    # The curve leaves out the control group, which the errors counted here would include.
    log = LogSettings(grace=0.2, batch_interval=0.01, control_share=0)
    with LocalLoop(tagger, tmp_path, log) as loop:
        errors = []
        for start in range(0, 1000, 50):
            errors.append(teach(loop.client, stream[start : start + 50]))
            while loop.client.policy(received=start + 50)["received"] < start + 50:
                pass
        assert sum(errors[-4:]) < 0.7 * sum(errors[:4])
        curve = json.loads(loop.client.call("GET", "/v1/overview"))["curve"]
        assert [point["loss"] for point in curve] == pytest.approx(errors, abs=0.05)
        assert curve[0]["reference_error_upper"] == curve[0]["error_rate"]
        assert curve[-1]["reference_error_upper"] > curve[-1]["error_rate"]
        assert metric(loop.client, "update_norm") > 0
        assert metric(loop.client, "feedback_to_serving_seconds_count") > 0
        assert metric(loop.client, "label_tokens_total") == sum(len(each.labels) for each in stream)


def test_the_openapi_document_describes_what_is_sent_and_answered(tmp_path):
    with LocalLoop(reference_file(tmp_path, "chunk"), tmp_path / "state") as loop:
        document = loop.request("GET", "/openapi.json").json()

        def check(content, value):
            schema = content["content"]["application/json"]["schema"]
            jsonschema.validate(value, schema | {"components": document["components"]})

        for method, path, body in [
            ("post", "/v1/predict", {"text": "The bank rose."}),
            ("post", "/v1/predict", [{"tokens": ["It"]}, {}]),
            ("post", "/v1/feedback", {"id": "a", "corrections": {"2": "B-NP"}}),
            ("get", "/v1/status", None),
            ("get", "/v1/snapshots", None),
        ]:
            operation = document["paths"][path][method]
            response = loop.request(method, path, json=body)
            check(operation["responses"][str(response.status)], response.json())
            if body is not None:
                check(operation["requestBody"], body)
        schema = loop.request("GET", "/v1/schemas/feedback.json").json()
    jsonschema.validate({"id": "a", "wrong": [1], "meta": {"user": 3}}, schema)
    for event in ({"id": "a", "wrogn": []}, {"id": "a", "loss": 2}, {"loss": 0}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(event, schema)


def test_the_client_names_a_refusal_and_a_loop_that_is_gone(tagger, tmp_path):
    with LocalLoop(tagger, tmp_path) as loop:
        seen = loop.client.predict(tokens=["a"])
        assert loop.client.feedback(seen, wrong=[0]).id == seen.id
        with pytest.raises(EventError, match="loss") as refusal:
            loop.client.feedback(seen, loss=7)
        assert refusal.value.code == "invalid_feedback"
    with pytest.raises(UnavailableError, match=r"no loop answers .* refused"):
        Client(loop.url, retries=1).status()
