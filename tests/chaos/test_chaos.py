"""The short version of the chaos run: each kind of fault once."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.kafka import require_java

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="replicas share a port only on Linux"),
    pytest.mark.timeout(900),
]


def chaos(*arguments):
    # Times and scores are for the long run to judge, on an idle machine.
    command = [sys.executable, "-m", "simulators", "chaos", "--corpus=generated"]
    command += ["--resume-within=120", "--score-within=2"]
    root = Path(__file__).parents[2]
    return subprocess.run([*command, *arguments], capture_output=True, text=True, cwd=root)


def test_nothing_is_lost_or_learned_twice_on_sqlite():
    skipped = ["freeze_actor", "stale_ingestor", "kill_during_retrain", "kill_during_forget"]
    skipped += ["kill_during_teach"]  # It is quick, but what it teaches would hide a loss of score.
    run = chaos("--log=sqlite", "--once", "--skip", *skipped)
    assert run.returncode == 0, run.stdout + run.stderr


def test_nothing_is_lost_or_learned_twice_on_kafka():
    require_java()
    faults = ["kill_ingestor", "kill_mid_snapshot", "pause_log", "restart_broker", "remove_node"]
    faults += ["replace_feedback_topic"]
    run = chaos("--log=kafka", "--once", "--only", *faults)
    assert run.returncode == 0, run.stdout + run.stderr


def test_the_checker_fails_without_the_safeguards():
    faults = ["kill_ingestor", "kill_parameter_server"]
    run = chaos("--once", "--only", *faults, "--without", "de-duplication", "recovery")
    assert run.returncode == 1, run.stdout + run.stderr
    for finding in ("lost", "learned twice", "weights differ from a calm replay"):
        assert re.search(rf"^\| {finding} \| [1-9]", run.stdout, re.MULTILINE), run.stdout
