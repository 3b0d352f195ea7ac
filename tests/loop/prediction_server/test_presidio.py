"""Presidio's routes, read by Presidio's own classes."""

import pytest

from streaming_bls import Model
from tests.support.serving import LocalLoop, metric, wait_until_served

TEXT = "😀 Ann Lee flew to Rome."
SPANS = [{"start": 2, "end": 9, "label": "PERSON"}, {"start": 18, "end": 22, "label": "LOCATION"}]


@pytest.fixture(scope="module")
def loop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("presidio")
    Model.train([{"text": TEXT, "spans": SPANS}] * 9, task="chunk", bits=12).save(folder / "model")
    with LocalLoop(folder / "model", folder / "state", max_batch=5, admin_key="admin") as running:
        yield running


def analyze(loop, text=TEXT, **fields):
    return loop.request(
        "POST", "/presidio/analyze", json={"text": text, "language": "en", **fields}
    )


def types(response):
    return [each["entity_type"] for each in response.json()]


def test_presidio_s_own_classes_read_and_anonymise_the_answer(loop):
    analyzer, anonymizer = map(pytest.importorskip, ["presidio_analyzer", "presidio_anonymizer"])
    from presidio_anonymizer.services.app_entities_convertor import AppEntitiesConvertor

    answer = analyze(loop, context=["name"], return_decision_process=True).json()
    for results in (
        [*map(analyzer.RecognizerResult.from_json, answer)],
        [analyzer.RecognizerResult(**each) for each in answer],
        AppEntitiesConvertor.analyzer_results_from_json(answer),
    ):
        hidden = anonymizer.AnonymizerEngine().anonymize(TEXT, results)
        assert hidden.text == "😀 <PERSON> flew to <LOCATION>."


def test_its_options_choose_among_the_spans(loop):
    assert types(analyze(loop, entities=["PERSON", "IBAN_CODE"])) == ["PERSON"]
    assert types(analyze(loop, allow_list=["Ann Lee"])) == ["LOCATION"]
    scores = [each["score"] for each in analyze(loop, score_threshold=0).json()]
    assert [it["score"] for it in analyze(loop, score_threshold=max(scores)).json()] == [
        max(scores)
    ]
    assert [*map(len, analyze(loop, [TEXT, " ", "\ufeff\0", TEXT]).json())] == [2, 0, 0, 2]
    assert analyze(loop, []).json() == analyze(loop, "").json() == []
    assert loop.request("GET", "/presidio/supportedentities").json() == ["LOCATION", "PERSON"]
    assert loop.request("GET", "/presidio/health").data.endswith(b"is up")


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"text": None}, 400, "text"),
        ({"entities": ["IBAN_CODE"]}, 400, "none of these"),
        ({"ad_hoc_recognizers": [{"name": "zip"}]}, 400, "rules add"),
        ({"allow_list": ["A.*"], "allow_list_match": "regex"}, 400, "exact"),
        ({"text": ["a"] * 6}, 413, "the limit is 5"),
        ({"text": [TEXT, "a " * 10_001]}, 413, "tokens"),
    ],
)
def test_what_would_go_unfound_is_refused_as_presidio_refuses(loop, fields, status, cause):
    response = analyze(loop, **fields)
    assert response.status == status and cause in response.json()["error"]


def test_the_correlation_id_takes_feedback(loop):
    text = "We saw zorblat there."
    made_up = analyze(loop, text).headers["x-correlation-id"]
    assert analyze(loop, ["Hi.", text], correlation_id="mine").json() == [[], []]
    add = [{"start": 7, "end": 14, "label": "PERSON"}]
    loop.client.feedback([{"id": name, "add": add} for name in (made_up, "mine-1")])
    assert wait_until_served(loop.client, 2)["feedback"]["learned"] == 2
    assert types(analyze(loop, text)) == ["PERSON"]


@pytest.mark.parametrize(
    "said", [{"wrong": []}, {"loss": 0}, {"reviewed": "spans"}, {"add": SPANS[:1]}]
)
@pytest.mark.parametrize("hiding", [{"entities": ["PERSON"]}, {"allow_list": ["Rome"]}, {}])
def test_feedback_confirms_only_the_spans_that_were_answered(loop, said, hiding):
    def judged():
        return [metric(loop.client, "spans_total", type=it) for it in ("PERSON", "LOCATION")]

    def send(event, **fields):
        received = loop.client.status()["feedback"]["received"]
        loop.client.feedback({"id": analyze(loop, **fields).headers["x-correlation-id"]} | event)
        wait_until_served(loop.client, received + 1)

    send({"wrong": []})
    before = judged()
    send(said, **hiding)
    counted = [now - was for was, now in zip(before, judged(), strict=True)]
    assert counted == ([1, 0] if hiding else [0, 0] if "loss" in said else [1, 1])


def test_a_renamed_type_is_found_under_its_old_name(loop):
    def rename(old, new):
        path, headers = "/v1/admin/labels/rename", {"X-API-Key": "admin"}
        assert loop.request("POST", path, json={"old": old, "new": new}, headers=headers).json()

    rename("PERSON", "NAME")
    assert types(analyze(loop, entities=["PERSON", "LOCATION"])) == ["NAME", "LOCATION"]
    rename("NAME", "PERSON")


def test_a_low_default_threshold_costs_no_span_that_is_sure_enough(loop, tmp_path):
    model = loop.state.with_name("model")
    sure = {
        (it.start, it.end) for it in Model.load(model).predict(TEXT).spans if it.confidence > 0.6
    }
    with LocalLoop(model, tmp_path / "state", threshold=0.0001) as eager:
        assert min(each["score"] for each in analyze(eager).json()) < 0.3
        for least in (0.3, 0.6):
            found = analyze(eager, score_threshold=least).json()
            assert sure and sure <= {(each["start"], each["end"]) for each in found}
