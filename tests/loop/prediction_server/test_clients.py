"""Other languages' HTTP clients, proxies, and clients that are slow to send or to read."""

import json
import math
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from streaming_bls.loop.prediction_server import budgets, http, http_protocol
from streaming_bls.loop.prediction_server.predictor import Predictor
from tests.support.serving import PATIENCE_S, LocalLoop, wait_for

BODY_BYTES = 200_000
HEAD = b"POST /v1/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
JAVA = """
import java.net.URI;
import java.net.http.*;

public class Call {
    public static void main(String[] given) throws Exception {
        var client = HttpClient.newHttpClient();
        var request = HttpRequest.newBuilder(URI.create(given[0]))
            .POST(HttpRequest.BodyPublishers.ofString(given[1])).build();
        for (int turn = 0; turn < 2; turn++)
            System.out.println(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
    }
}
"""
NODE = """
const [url, body] = process.argv.slice(2);
for (const turn of [0, 1]) console.log(await (await fetch(url, {method: "POST", body})).text());
"""


@pytest.fixture(scope="module")
def loop(tagger, tmp_path_factory):
    with LocalLoop(tagger, tmp_path_factory.mktemp("state"), max_body_bytes=BODY_BYTES) as running:
        yield running


def connect(loop):
    return socket.create_connection(("127.0.0.1", loop.port), timeout=30)


@pytest.mark.parametrize("client", ["java", "node", "curl"])
def test_a_real_client_posts_twice_on_one_connection(loop, client, tmp_path):
    url, body = f"{loop.url}/v1/predict", '{"text": "He runs"}'
    (tmp_path / "Call.java").write_text(JAVA)
    (tmp_path / "call.mjs").write_text(NODE)
    arguments = {
        "java": ["-XX:TieredStopAtLevel=1", "Call.java", url, body],
        "node": ["call.mjs", url, body],
        "curl": ["-sS", "--http2", "--noproxy", "*", "-w", "\n", "-d", body, url, url],
    }
    lines = subprocess.check_output([client, *arguments[client]], cwd=tmp_path).splitlines()
    assert [json.loads(line)["tokens"] for line in lines] == [["He", "runs"]] * 2


def test_an_offer_to_upgrade_may_come_with_a_chunked_body_in_any_packets(loop):
    request = (
        b"POST /v1/predict HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n"
        b'Transfer-Encoding: chunked\r\n\r\nd\r\n{"text": "a"}\r\n0\r\n\r\n'
    )
    with connect(loop) as caller:
        for cut in range(1, len(request), 7):
            caller.sendall(request[:cut])
            time.sleep(0.002)
            caller.sendall(request[cut:])
            assert caller.recv(4096).startswith(b"HTTP/1.1 200")


def test_a_page_behind_a_proxy_may_call_its_own_loop(loop):
    def status(origin):
        headers = {"origin": origin, "x-forwarded-host": "tagger.example, inner.example"}
        return loop.request("GET", "/v1/status", headers=headers).status

    assert (status("https://tagger.example"), status("https://other.example")) == (200, 403)


def test_a_cloud_event_may_be_posted(loop):
    event = {"id": loop.client.predict("He runs").id, "wrong": []}
    envelope = {"specversion": "1.0", "id": "theirs", "source": "/app", "type": "t", "data": event}
    accepted = {"id": event["id"], "accepted": True}
    assert loop.request("POST", "/v1/feedback", json=envelope).json() == accepted
    assert loop.request("POST", "/v1/feedback", json=[envelope]).json() == [accepted]


def test_slow_uploads_give_way_to_other_callers(loop, monkeypatch):
    monkeypatch.setattr(http, "STALLED_S", PATIENCE_S)
    monkeypatch.setattr(budgets, "_SLOW_UPLOAD_S", math.inf)
    with ExitStack() as stack:
        slow = loop.hold_bodies(stack, 4, BODY_BYTES)
        assert loop.client.predict("A small body always finds room").labels
        monkeypatch.setattr(budgets, "_SLOW_UPLOAD_S", 0)
        large = b'{"text": "a"}'.ljust(BODY_BYTES)
        assert loop.request("POST", "/v1/predict", body=large).status == 200
        assert b"408" in slow[0].recv(4096)


@pytest.mark.parametrize("sent", [HEAD[:30], HEAD % 10, HEAD % 10 + b"{"])
def test_a_request_that_stalls_gets_408(loop, monkeypatch, sent):
    monkeypatch.setattr(http, "STALLED_S", 0.2)
    with connect(loop) as caller:
        caller.sendall(sent)
        assert caller.makefile("rb").read().startswith(b"HTTP/1.1 408")


def test_clients_that_never_read_are_cut_off(loop, monkeypatch):
    monkeypatch.setattr(http, "STALLED_S", PATIENCE_S)
    monkeypatch.setattr(http_protocol, "MAX_UNREAD_BYTES", math.inf)
    body = json.dumps([{"text": "a " * 9_000, "learn": False}] * 10).encode()
    connections = loop.uvicorn.server_state.connections

    def backed_up():
        return [each for each in list(connections) if each.flow.write_paused]

    with ExitStack() as stack:
        for _ in range(3):
            caller = stack.enter_context(connect(loop))
            caller.sendall((HEAD % len(body) + body) * 3)
        wait_for(lambda: len(backed_up()) == 3)
        monkeypatch.setattr(http_protocol, "MAX_UNREAD_BYTES", 1)
        wait_for(lambda: len(backed_up()) == 1, 60)
        monkeypatch.setattr(http, "STALLED_S", 0.2)
        wait_for(lambda: not backed_up(), 60)


@pytest.mark.parametrize("in_array", [False, True])
def test_a_slow_prediction_holds_up_no_other(loop, monkeypatch, in_array):
    began, released, decide = threading.Event(), threading.Event(), Predictor.decide

    def slowly(self, requests):
        began.set()
        assert released.wait(30)
        return decide(self, requests)

    monkeypatch.setattr(Predictor, "decide", slowly)
    request = {"tokens": ["word"] * 5_000}
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(loop.client.predict, [request] if in_array else request)
        assert began.wait(30)
        assert loop.client.predict("He runs").labels
        released.set()
        assert slow.result()
