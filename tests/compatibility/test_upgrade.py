"""A loop that the release is running on Kafka goes on under today's code."""

import json

from streaming_bls.client import Client
from streaming_bls.corpora.generated import generate
from tests.compatibility.test_goldens import FIRST_MODEL
from tests.support.kafka import kafka  # noqa: F401
from tests.support.release import release_python
from tests.support.serving import Serve, teach, wait_until_served

STREAM = generate("chat", "tag", 200)


def test_an_upgrade_by_restart_loses_nothing(tmp_path, kafka):  # noqa: F811
    flags = ["--model", FIRST_MODEL, "--state", tmp_path / "state", "--kafka", kafka.address]
    flags += ["--name", tmp_path.name, "--log-timeout", 30]
    with Serve(tmp_path, *flags, python=release_python()) as old:
        client = Client(old.url)
        still_open = client.predict("Open until after the upgrade")
        teach(client, STREAM)
        old.process.terminate()
        assert old.process.wait(120) == 0
    with Serve(tmp_path, *flags) as new:
        client = Client(new.url)
        client.call("POST", "/v1/feedback", json.dumps({"id": still_open.id, "wrong": []}).encode())
        counts = wait_until_served(client, 201)["feedback"]
        assert counts["learned"] == counts["received"] == 201
