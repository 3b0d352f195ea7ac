"""Actors that hang, cannot start, or meet a fault that no retry mends."""

import os
import signal
import time
from contextlib import closing

import psutil
import pytest

from streaming_bls.client import Client
from streaming_bls.corpora.generated import generate
from streaming_bls.loop.log import open_log
from streaming_bls.settings.log import LogSettings
from tests.support.serving import (
    Serve,
    command_line,
    metric,
    reference_file,
    run,
    still_running,
    teach,
    wait_for,
    wait_until_served,
)

STREAM = generate("chat", "tag", 20)
# Python runs this in every process, Ray's workers too.
HOOK = """
import os, sys
if any(part.endswith("default_worker.py") for part in sys.orig_argv) and os.path.exists({flag!r}):
    from streaming_bls.loop.ingestor.ingestor import Ingestor
    Ingestor.__init__ = lambda *arguments: 1 / 0
"""


def pids(client):
    return {actor["name"]: actor["pid"] for actor in client.status()["actors"]}


def faults(client):
    return {fault["actor"]: fault for fault in client.status()["faults"]}


class TestALoop:
    @pytest.fixture(scope="class")
    @staticmethod
    def folder(tmp_path_factory):
        return tmp_path_factory.mktemp("faults")

    @pytest.fixture(scope="class")
    @staticmethod
    def client(folder):
        (folder / "sitecustomize.py").write_text(HOOK.format(flag=str(folder / "broken")))
        flags = ["--model", reference_file(folder), "--state", folder / "state"]
        with Serve(folder, *flags, env=os.environ | {"PYTHONPATH": str(folder)}) as serve:
            yield Client(serve.url)

    def test_a_stopped_actor_is_replaced(self, client):
        time.sleep(1)
        stopped = psutil.Process(pids(client)["ingestor"])
        stopped.suspend()
        teach(client, STREAM)
        assert wait_until_served(client, 20)["feedback"]["learned"] == 20
        assert not still_running([stopped])

    def test_one_whose_constructor_raises_is_listed_and_restarted(self, client, folder):
        (folder / "broken").touch()
        os.kill(pids(client)["ingestor"], signal.SIGKILL)
        fault = wait_for(lambda: faults(client).get("ingestor"))
        assert "ZeroDivisionError" in fault["message"] and not fault["permanent"]
        (folder / "broken").unlink()
        teach(client, STREAM)
        assert wait_until_served(client, 40)["faults"] == []

    def test_a_permanent_fault_stops_its_part_and_names_the_cure(self, client, folder):
        before = pids(client)
        with closing(open_log(LogSettings(), folder / "state")) as log:
            log.append("journal", [b"bls\x09 from a later release"])
        wait_for(lambda: sum(it["permanent"] for it in faults(client).values()) == 2)
        assert all("upgrade" in it["message"] for it in faults(client).values())
        assert sorted(client.status()["down"]) == ["ingestor", "parameter_server"]
        assert metric(client, "actor_fault", kind="permanent") == 2
        assert client.predict("Predictions go on").logged
        assert "STOPPED" in run("status", "--url", client.url).stdout
        assert pids(client) == before


def test_sigterm_while_ray_starts_exits_with_0(tmp_path):
    flags = ["--model", reference_file(tmp_path), "--state", tmp_path / "state", "--port", 0]
    with psutil.Popen(command_line("serve", *flags)) as serve:
        processes = wait_for(lambda: len(found := serve.children(recursive=True)) > 2 and found)
        serve.terminate()
        assert serve.wait(120) == 0
    wait_for(lambda: not still_running(processes), 60)
