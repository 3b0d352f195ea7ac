import json
import math
import socket
import urllib.error
import urllib.request
from contextlib import ExitStack

import pytest

from streaming_bls.errors import EventError
from streaming_bls.limits import MAX_TOKEN_BYTES, MAX_TOKENS
from streaming_bls.loop.prediction_server import budgets, predict_route
from streaming_bls.loop.prediction_server.http_protocol import MAX_HEAD_BYTES
from tests.support.serving import LocalLoop, wait_for, wait_until_served

BODY_BYTES = 200_000


@pytest.fixture(scope="module")
def loop(tagger, tmp_path_factory):
    state = tmp_path_factory.mktemp("state")
    with LocalLoop(tagger, state, max_body_bytes=BODY_BYTES, max_batch=100) as running:
        yield running


@pytest.mark.parametrize(
    ("path", "body_of", "limit"),
    [
        ("/v1/predict", lambda n: b'{"text": "a"}'.ljust(n), BODY_BYTES),
        ("/v1/predict", lambda n: iter([b'{"text": "a"}', b" " * (n - 13)]), BODY_BYTES),
        ("/v1/predict", lambda n: json.dumps([{"text": "a"}] * n), 100),
        ("/v1/feedback", lambda n: json.dumps([{"id": "a", "loss": 0}] * n), 100),
        ("/v1/predict", lambda n: json.dumps({"tokens": ["a"] * n}), MAX_TOKENS),
        ("/v1/predict", lambda n: json.dumps({"tokens": ["a" * n]}), MAX_TOKEN_BYTES),
    ],
    ids=["body", "chunked body", "requests", "events", "tokens", "token"],
)
def test_a_limit_is_reached_and_one_more_gets_413(loop, path, body_of, limit):
    assert loop.request("POST", path, body=body_of(limit)).status in (200, 202)
    response = loop.request("POST", path, body=body_of(limit + 1))
    assert (response.status, response.json()["error"]["code"]) == (413, "too_large")
    assert str(limit) in response.json()["error"]["message"]


def test_a_client_that_sends_all_before_it_reads_sees_the_refusal(loop):
    with pytest.raises(urllib.error.HTTPError) as refusal:
        urllib.request.urlopen(f"{loop.url}/v1/predict", b" " * 100 * BODY_BYTES)
    assert refusal.value.code == 413


def test_the_items_past_an_arrays_tokens_are_refused(loop, monkeypatch):
    monkeypatch.setattr(predict_route, "MAX_ARRAY_TOKENS", 1000)
    monkeypatch.setattr(predict_route, "_MAX_SLICE_BYTES", 1000)
    loop.client.predict(["a"])
    answers = loop.client.predict(["a " * 600] * 5)
    assert [isinstance(answer, EventError) for answer in answers] == [False] * 2 + [True] * 3


def test_the_longest_sentence_is_learned(loop):
    received = wait_until_served(loop.client, 0)["feedback"]
    seen = loop.client.predict(tokens=["a"] * MAX_TOKENS)
    loop.client.feedback(seen, wrong=list(range(MAX_TOKENS)))
    wait_for(lambda: loop.client.status()["feedback"]["learned"] > received["learned"])


def test_unfinished_bodies_are_bounded_and_let_go(loop, monkeypatch):
    monkeypatch.setattr(budgets, "_SLOW_UPLOAD_S", math.inf)

    def status():
        return loop.request("POST", "/v1/predict", body=b'{"text": "a"}'.ljust(20_000)).status

    with ExitStack() as callers:
        loop.hold_bodies(callers, 4, BODY_BYTES)
        assert status() == 429
    wait_for(lambda: status() == 200)


def test_endless_headers_end_the_connection(loop):
    with socket.create_connection(("127.0.0.1", loop.port)) as caller:
        caller.sendall(b"GET /healthz HTTP/1.1\r\n")
        with pytest.raises(ConnectionError):
            caller.sendall(b"Filler: %b\r\n" % (b"a" * 1000) * (MAX_HEAD_BYTES // 20))
    assert loop.request("GET", "/healthz").status == 200
