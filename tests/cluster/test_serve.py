"""`serve` as a user runs it: a process, with an embedded Ray."""

import json
import os
import signal
from ipaddress import ip_address

import psutil
import pytest
import urllib3

from streaming_bls.client import Client
from streaming_bls.corpora.generated import generate
from streaming_bls.settings.serving import ServingSettings
from tests.support.kafka import kafka  # noqa: F401
from tests.support.serving import (
    Serve,
    metric,
    reference_file,
    run,
    still_running,
    teach,
    wait_for,
    wait_until_served,
)

STREAM = generate("chat", "tag", 600)
ROLES = ["ingestor", "parameter_server", "prediction_server", "prediction_server"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("serve")


@pytest.fixture(scope="module")
def model(folder):
    return reference_file(folder)


def labels_served(client):
    requests = [{"tokens": each.input.tokens} for each in STREAM]
    return [answer.labels for answer in client.predict(requests, learn=False)]


def worst_bodies():
    """Each fills the default limit on bytes, or passes it, with what costs most to decode."""
    size = ServingSettings().max_body_bytes - 100
    for path in ("/v1/predict", "/v1/feedback"):
        yield path, b" " * 10 * size, 413
        yield path, b"[" * size, 413
        yield path, b"[" * 900_000, 413
        yield path, b"[" + b"1," * (size // 2) + b"1]", 413
        yield path, b"[" + b"{}," * 999_000 + b"1]", 413
    yield "/v1/predict", b'{"tokens": [%b"a"]}' % (b'"ab",' * 990_000), 413
    yield "/v1/predict", b'{"tokens": ["%b"]}' % (b"a" * size), 413
    yield "/v1/predict", b'{"text": "%b"}' % (b"a " * (size // 2)), 413
    yield "/v1/predict", b'{"text": "%b"}' % (b"a." * 499_000), 413
    item = b'{"learn": false, "text": "%b"}' % (b"a " * 9_000)
    yield "/v1/predict", b"[%b]" % b",".join([item] * (size // len(item) - 1)), 200


class TestARunningLoop:
    @pytest.fixture(scope="class")
    @staticmethod
    def serve(folder, model):
        flags = ["--model", model, "--state", folder / "state", "--log-timeout", 30]
        with Serve(folder, *flags, "--replicas", 2) as running:
            yield running

    def test_every_server_gets_what_is_learned(self, serve):
        client = Client(serve.url)
        received, before = client.status()["feedback"]["received"], teach(client, STREAM)
        status = wait_until_served(client, received + 600)
        assert sorted(actor["role"] for actor in status["actors"]) == ROLES
        assert status["feedback"]["learned"] == received + 600
        # Each new connection may reach either server.
        served = [labels_served(Client(serve.url)) for _ in range(6)]
        assert all(labels == served[0] for labels in served)
        assert teach(client, STREAM) < 0.8 * before
        wait_until_served(client, received + 1200)

    def test_no_socket_reaches_beyond_loopback(self, serve):
        addresses = {
            ip_address(end.ip.removeprefix("::ffff:"))
            for process in still_running(serve.processes())
            for connection in process.net_connections("inet")
            for end in (connection.laddr, connection.raddr)
            if end
        }
        assert addresses
        assert all(address.is_loopback for address in addresses)

    def test_the_worst_bodies_are_answered_under_a_cap_on_memory_and_time(self, serve):
        client = Client(serve.url, retries=0)
        actors = wait_until_served(client, 0)["actors"]
        servers = [psutil.Process(a["pid"]) for a in actors if a["role"] == "prediction_server"]
        for server in servers:
            server.rlimit(psutil.RLIMIT_DATA, (server.memory_info().data + 400 * 2**20, -1))
            server.rlimit(psutil.RLIMIT_CPU, (int(sum(server.cpu_times()[:2])) + 60, -1))
        for path, body, status in worst_bodies():
            response = urllib3.request("POST", serve.url + path, body=body, timeout=120)
            assert response.status == status, body[:50]
        assert still_running(servers) == servers

    def test_a_second_serve_is_refused(self, serve, folder, model):
        same_state = run("serve", "--model", model, "--state", folder / "state", "--port", 0)
        assert same_state.returncode == 2
        assert f"already running on {folder / 'state'} (process {serve.process.pid})" in (
            same_state.stderr
        )
        port = serve.url.rpartition(":")[2]
        same_port = run("serve", "--model", model, "--state", folder / "other", "--port", port)
        assert same_port.returncode == 2
        assert "already in use" in same_port.stderr

    @pytest.mark.parametrize("name", ["parameter_server", "ingestor", "prediction_server-0"])
    def test_one_retry_is_enough_while_a_killed_actor_comes_back(self, serve, name):
        client = Client(serve.url, retries=1)
        status = wait_until_served(client, 0)
        (victim,) = (actor["pid"] for actor in status["actors"] if actor["name"] == name)
        os.kill(victim, signal.SIGKILL)
        wait_for(lambda: not psutil.pid_exists(victim))
        teach(client, STREAM[:50])
        after = wait_until_served(client, status["feedback"]["received"] + 50)
        assert after["feedback"]["learned"] == status["feedback"]["learned"] + 50
        assert metric(client, "actor_restarts_total", actor=name) == 1

    def test_a_killed_serve_leaves_no_process(self, serve):
        processes = serve.processes()
        assert len(processes) > len(ROLES)
        serve.process.kill()
        wait_for(lambda: not still_running(processes), 60)


def test_sigterm_drains_and_a_restart_resumes_on_kafka(tmp_path, model, kafka):  # noqa: F811
    flags = ["--state", tmp_path / "state", "--kafka", kafka.address, "--name", tmp_path.name]
    with Serve(tmp_path, "--model", model, "--log-timeout", 30, *flags) as first:
        client, processes = Client(first.url), first.processes()
        before = teach(client, STREAM)
        os.killpg(first.process.pid, signal.SIGTERM)  # As `kill %1` does.
        assert first.process.wait(120) == 0
    assert "Traceback" not in first.output
    assert "not confirmed" not in first.output
    wait_for(lambda: not still_running(processes), 60)

    other = run("serve", "--model", reference_file(tmp_path, seed=5), "--port", 0, *flags)
    assert other.returncode == 2
    assert "import" in other.stderr

    with Serve(tmp_path, "--model", model, "--log-timeout", 30, *flags) as second:
        assert "Resuming from snapshot" in second.output
        status = json.loads(run("status", "--url", second.url, "--json").stdout)
        assert status["feedback"]["learned"] == status["feedback"]["received"] == 600
        assert teach(Client(second.url), STREAM) < 0.8 * before


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--explorer", "oracle"], "only `simulate`"),
        (["--host", "0.0.0.0"], "--allow-anonymous"),
        (["--detach"], "--ray-address"),
        (["--ray-address", "ray://127.0.0.1:1"], "HOST:PORT"),
        (["--model", "absent.model"], "absent.model"),
    ],
)
def test_a_mistake_is_refused_before_ray_starts(tmp_path, model, flags, words):
    result = run("serve", "--model", model, "--state", tmp_path, "--port", 0, *flags)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert words in result.stderr
