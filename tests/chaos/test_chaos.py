"""The short version of the chaos run: each kind of fault once."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="replicas share a port only on Linux"),
    pytest.mark.timeout(900),
]


def chaos(*arguments):
    # Times and scores are for the long run to judge, on an idle machine.
    command = [sys.executable, "-m", "simulators.chaos", "--corpus=generated"]
    command += ["--resume-within=400", "--score-within=2"]
    root = Path(__file__).parents[2]
    return subprocess.run([*command, *arguments], capture_output=True, text=True, cwd=root)


def test_nothing_is_lost_or_learned_twice_on_sqlite():
    run = chaos("--log=sqlite", "--once")
    assert run.returncode == 0, run.stdout + run.stderr
