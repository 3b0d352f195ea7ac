"""Two detached loops on three Ray nodes, with Kafka and an S3 store."""

import json
import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from deploy.kafka.broker import free_port
from streaming_bls.client import Client
from streaming_bls.corpora.generated import generate
from tests.support.kafka import kafka  # noqa: F401
from tests.support.s3 import BUCKET, s3_server
from tests.support.serving import (
    metric,
    reference_file,
    run,
    still_running,
    teach,
    wait_for,
    wait_until_served,
)

KEYS = {"STREAMING_BLS_API_KEY": "api-secret", "STREAMING_BLS_ADMIN_KEY": "admin-secret"}
# In a process of its own, since this one may have imported Ray already.
HOLD_NODES = """
import json, os, sys
from simulators.support.ray_nodes import ray_nodes
with ray_nodes(3) as cluster:
    print(json.dumps({**os.environ, "STREAMING_BLS_RAY_ADDRESS": cluster.address}), flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def store(tmp_path):
    with s3_server(tmp_path) as running:
        yield running


@pytest.fixture
def environment(store):
    """The variables with which a command joins the cluster."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    root = Path(__file__).parents[2]
    with subprocess.Popen([sys.executable, "-c", HOLD_NODES], cwd=root, **pipes) as holder:
        yield json.loads(holder.stdout.readline()) | KEYS


def test_two_detached_loops(environment, store, kafka, tmp_path):  # noqa: F811
    streams = {task: generate("chat", task, 300) for task in ("tag", "chunk")}

    def command(*arguments, name, status=0):
        result = run(*arguments, "--name", name, env=environment)
        assert result.returncode == status, result.stderr
        assert "-secret" not in result.stdout + result.stderr
        return result.stdout + result.stderr

    def serve(task, port, *flags, status=0):
        flags += ("--model", reference_file(tmp_path, task), "--state", tmp_path / task)
        flags += (
            "--kafka",
            kafka.address,
            *("--snapshots", f"s3://{BUCKET}/tag") * (task == "tag"),
        )
        flags += ("--port", port, "--log-timeout", 30, "--detach")
        return command("serve", *flags, name=task, status=status)

    def client_for(output):
        return Client(re.search(r"Serving .* at (\S+)", output)[1], "admin-secret")

    def server_nodes(status):
        servers = [actor for actor in status["actors"] if actor["role"] == "prediction_server"]
        return [actor["node"] for actor in servers]

    port = free_port()
    tagger = client_for(serve("tag", port, "--replicas", 2))
    assert "already running" in serve("tag", 0, status=2)
    assert "already in use" in serve("chunk", port, status=2)
    chunker = client_for(serve("chunk", 0))
    # Its snapshots are on the disk of the node where it was started, and so are their readers.
    homes = {actor["role"]: actor["node"] for actor in chunker.status()["actors"]}
    assert homes["ingestor"] == homes["parameter_server"]

    # Both drivers have gone, and each loop learns from its own feedback alone.
    before = teach(tagger, streams["tag"])
    teach(chunker, streams["chunk"][:100])
    assert len(set(server_nodes(wait_until_served(tagger, 300)))) == 2
    assert wait_until_served(chunker, 100)["feedback"]["received"] == 100
    assert metric(tagger, "feedback_total", loop="tag", outcome="learned") == 300

    command("scale", 3, name="tag")
    status = json.loads(command("status", "--json", name="tag"))
    # Each of the three nodes has a server, and the head, which takes no work, has no actor.
    assert len(set(server_nodes(status))) == len({each["node"] for each in status["actors"]}) == 3

    workers = set(server_nodes(status))
    assert homes["prediction_server"] in workers

    actors = [psutil.Process(actor["pid"]) for actor in chunker.status()["actors"]]
    command("stop", name="chunk")
    wait_for(lambda: not still_running(actors))
    assert len(list((tmp_path / "chunk" / "snapshots").iterdir())) >= 2

    # The parameter server's node is lost; it recovers on another, from S3 and the journal.
    tagger.call("POST", "/v1/admin/snapshot")
    assert len(store.find(f"{BUCKET}/tag")) >= 2
    (lost,) = (a for a in tagger.status()["actors"] if a["role"] == "parameter_server")
    raylet = psutil.Process(lost["pid"]).parent()
    for process in [raylet, *raylet.children(recursive=True)]:
        process.kill()
    assert teach(tagger, streams["tag"]) < 0.8 * before
    status = wait_until_served(tagger, 600)
    assert status["feedback"]["learned"] == 600
    # Its actors went to the other workers, and none to the head.
    assert {actor["node"] for actor in status["actors"]} <= workers - {lost["node"]}

    command("scale", 1, name="tag")
    wait_for(lambda: len(server_nodes(tagger.status())) == 1)
