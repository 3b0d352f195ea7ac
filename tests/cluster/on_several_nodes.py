"""Two detached loops on three Ray nodes, with Kafka and S3. `test_several_nodes.py` runs this."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pytest
import s3fs

from deploy.kafka.broker import Broker
from streaming_bls.client import Client
from streaming_bls.cluster.session import private_environment
from streaming_bls.corpora.generated import generate
from tests.support.serving import (
    metric,
    reference_file,
    run,
    still_running,
    teach,
    wait_for,
    wait_until_served,
)

# Nothing else lives in this network, so ports can be fixed.
RAY_ADDRESS, S3_URL = "127.0.0.2:6379", "http://127.0.0.1:8333"
NODES = ["127.0.0.2", "127.0.0.3", "127.0.0.4"]
KEYS = {"STREAMING_BLS_API_KEY": "api-secret", "STREAMING_BLS_ADMIN_KEY": "admin-secret"}


def start_s3(folder):
    credentials = [{"accessKey": "loop", "secretKey": "s3-secret"}]
    identity = {"name": "loop", "credentials": credentials, "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = ["weed", "server", "-ip=127.0.0.1", "-master.telemetry=false", f"-dir={folder}"]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=20", "-volume.minFreeSpace=0"]
    command += ["-master.peers=none", "-s3", f"-s3.config={folder / 's3.json'}"]
    return psutil.Popen(command, stderr=subprocess.DEVNULL)


def start_node(folder, address, environment):
    command = [Path(sys.executable).with_name("ray"), "start", "--block", "--num-cpus=1"]
    command += [f"--node-ip-address={address}", "--object-store-memory=200000000"]
    command += ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
    if address == NODES[0]:
        command += ["--head", "--include-dashboard=false", f"--temp-dir={folder}"]
    else:
        command += [f"--address={RAY_ADDRESS}"]
        environment = environment | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
    node = psutil.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
    assert any("Ray runtime started" in line for line in node.stdout)
    return node


def kill_tree(root):
    with suppress(psutil.NoSuchProcess):
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def made_bucket(store):
    with suppress(Exception):  # The server fails in many ways until it has started.
        store.mkdir("models")
        return True


@pytest.fixture
def cluster(tmp_path, short_folder):
    assert [name for name, state in psutil.net_if_stats().items() if state.isup] == ["lo"]
    environment = {
        "XDG_CACHE_HOME": str(Path.home() / ".cache"),
        **os.environ,
        **private_environment(short_folder),
        **KEYS,
        "AWS_ENDPOINT_URL": S3_URL,
        "AWS_ACCESS_KEY_ID": "loop",
        "AWS_SECRET_ACCESS_KEY": "s3-secret",
        "AWS_EC2_METADATA_DISABLED": "true",
        "RAY_enable_worker_prestart": "0",
        "RAY_prestart_worker_first_driver": "0",
        "PYTHONUNBUFFERED": "1",
    }
    with ExitStack() as stack:
        stack.callback(kill_tree, start_s3(tmp_path))
        broker = Broker(tmp_path / "kafka")
        stack.callback(broker.stop)
        broker.start()
        nodes = {address: start_node(short_folder, address, environment) for address in NODES}
        for node in nodes.values():
            stack.callback(kill_tree, node)
        store = s3fs.S3FileSystem(key="loop", secret="s3-secret", endpoint_url=S3_URL)
        wait_for(lambda: made_bucket(store))
        yield environment, broker, nodes, store


@pytest.fixture
def short_folder():
    with TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def test_two_detached_loops(cluster, tmp_path):
    environment, broker, nodes, store = cluster
    streams = {task: generate("chat", task, 300) for task in ("tag", "chunk")}

    def command(*arguments, name, status=0):
        result = run(*arguments, "--name", name, "--ray-address", RAY_ADDRESS, env=environment)
        assert result.returncode == status, result.stderr
        assert "-secret" not in result.stdout + result.stderr
        return result.stdout + result.stderr

    def serve(task, port, *flags, status=0):
        flags += ("--model", reference_file(tmp_path, task), "--state", tmp_path / task)
        flags += ("--kafka", broker.address, "--snapshots", f"s3://models/{task}")
        flags += ("--host", "0.0.0.0", "--port", port, "--log-timeout", 30, "--detach")
        return command("serve", *flags, name=task, status=status)

    def client_for(output):
        return Client(re.search(r"Serving .* at (\S+)", output)[1], "admin-secret")

    def server_nodes(status):
        servers = [actor for actor in status["actors"] if actor["role"] == "prediction_server"]
        return sorted(actor["address"] for actor in servers)

    tagger = client_for(serve("tag", 8000, "--replicas", 2))
    assert "already running" in serve("tag", 8002, status=2)
    assert "already in use" in serve("chunk", 8000, status=2)
    chunker = client_for(serve("chunk", 8001))

    # Both drivers have gone, and each loop learns from its own feedback alone.
    before = teach(tagger, streams["tag"])
    teach(chunker, streams["chunk"][:100])
    assert len(set(server_nodes(wait_until_served(tagger, 300)))) == 2
    assert wait_until_served(chunker, 100)["feedback"]["received"] == 100
    assert metric(tagger, "feedback_total", loop="tag", outcome="learned") == 300

    command("scale", 3, name="tag")
    assert server_nodes(json.loads(command("status", "--json", name="tag"))) == NODES

    actors = [psutil.Process(actor["pid"]) for actor in chunker.status()["actors"]]
    command("stop", name="chunk")
    wait_for(lambda: not still_running(actors))
    assert len(store.ls("models/chunk", refresh=True)) >= 2

    # The parameter server's node is lost; it recovers on another, from S3 and the journal.
    (home,) = (a["address"] for a in tagger.status()["actors"] if a["role"] == "parameter_server")
    assert home != NODES[0]
    tagger.call("POST", "/v1/admin/snapshot")
    kill_tree(nodes[home])
    assert teach(tagger, streams["tag"]) < 0.8 * before
    assert wait_until_served(tagger, 600)["feedback"]["learned"] == 600

    command("scale", 1, name="tag")
    wait_for(lambda: len(server_nodes(tagger.status())) == 1)
