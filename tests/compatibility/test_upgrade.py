"""A loop that the release is running on Kafka goes on under today's code."""

import json
import subprocess
import threading
from collections import Counter
from contextlib import ExitStack
from itertools import pairwise

import pytest

from streaming_bls.client import Client, UnavailableError
from streaming_bls.corpora.generated import generate
from streaming_bls.loop.log import open_log
from streaming_bls.loop.log.journal import journal_end, read_journal
from streaming_bls.loop.log.records import Batch
from streaming_bls.settings.log import LogSettings
from tests.compatibility.test_goldens import first_model
from tests.support.kafka import kafka  # noqa: F401
from tests.support.release import RELEASE, release_python
from tests.support.serving import Serve, command_line, teach, wait_for, wait_until_served

FIRST_MODEL = first_model(RELEASE)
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


class Traffic(threading.Thread):
    """Predicts and judges through `client`, with no retry. A failure ends it."""

    def __init__(self, url):
        super().__init__(daemon=True)
        self.client, self.sent, self.stop = Client(url, retries=0), 0, threading.Event()

    def run(self):
        while not self.stop.wait(0.1):
            teach(self.client, STREAM[:5])
            self.sent += 5

    def move_to(self, url):
        self.client = Client(url, retries=0)
        self.wait_until_learned()

    def wait_until_learned(self):
        wanted, client = self.sent + 20, Client(self.client.url)
        wait_for(lambda: not self.is_alive() or client.status()["feedback"]["learned"] >= wanted)
        assert self.is_alive()


def test_an_upgrade_through_a_standby_fails_no_prediction(tmp_path, kafka):  # noqa: F811
    """The release hands over to a standby, which is killed and replaced by another."""
    settings = LogSettings(kafka=kafka.address, name=tmp_path.name, snapshots=f"{tmp_path}/store")
    flags = ["--kafka", settings.kafka, "--name", settings.name, "--snapshots", settings.snapshots]
    flags += ["--log-timeout", 30, "--admin-key", "admin"]
    as_old = [*flags, "--model", FIRST_MODEL, "--state", tmp_path / "old"]

    def standby(name):
        return Serve(tmp_path, *flags, "--standby", "--state", tmp_path / name)

    with ExitStack() as stack:
        old = stack.enter_context(Serve(tmp_path, *as_old, python=release_python()))
        (traffic := Traffic(old.url)).start()
        stack.callback(traffic.stop.set)
        new = stack.enter_context(standby("new"))
        traffic.move_to(new.url)
        admin = Client(new.url, "admin", retries=0)
        assert admin.status()["standby"]
        with pytest.raises(UnavailableError, match="standby changes nothing"):
            admin.call("POST", "/v1/admin/pause")
        old.process.terminate()
        assert (old.process.wait(120), "not confirmed" in old.output) == (0, False)
        wait_for(lambda: not admin.status()["standby"])

        last = stack.enter_context(standby("last"))
        traffic.move_to(last.url)
        new.__exit__()
        traffic.wait_until_learned()
        traffic.stop.set()
        traffic.join()
        wait_until_served(Client(last.url), traffic.sent)
        last.process.terminate()
        assert last.process.wait(120) == 0

    with open_log(settings, tmp_path) as log:
        batches = [it for it in read_journal(log) if isinstance(it.body, Batch) and it.body.joined]
        learned = Counter(joined.id for each in batches for joined in each.body.joined)
        assert (len(learned), set(learned.values())) == (traffic.sent, {1})
        handovers = [(a, b) for a, b in pairwise(batches) if a.body.owner != b.body.owner]
        print("Learning paused for", [(b.time_ms - a.time_ms) / 1000 for a, b in handovers], "s")
        assert len(handovers) == 2

        before = journal_end(log), sorted((tmp_path / "store").rglob("*"))
        command = command_line("serve", "--port", 0, *as_old, python=release_python())
        refused = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert (refused.returncode, "upgrade streaming-bls" in refused.stderr) == (2, True)
        assert (journal_end(log), sorted((tmp_path / "store").rglob("*"))) == before
