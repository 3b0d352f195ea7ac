"""Runs `on_several_nodes.py` in a network of its own, which has loopback and nothing else.

`ray start` refuses to add a node under the setting that keeps Ray on 127.0.0.1, so here the
namespace keeps it there. The namespace also ends every process that the tests leave.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from deploy.kafka.broker import fetch_jars
from tests.support.kafka import require_java

ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]


def test_detached_loops_on_a_cluster_with_kafka_and_s3():
    require_java()
    if missing := [name for name in ("unshare", "ip", "weed") if not shutil.which(name)]:
        pytest.skip(f"needs {', '.join(missing)} (weed is SeaweedFS, an S3-compatible server)")
    if subprocess.run([*ISOLATED, "true"], capture_output=True).returncode != 0:
        pytest.skip("this user may not make namespaces")
    fetch_jars()
    tests = [sys.executable, "-m", "pytest", "-x", Path(__file__).with_name("on_several_nodes.py")]
    result = subprocess.run(
        [*ISOLATED, "sh", "-c", 'ip link set lo up && "$@"; exit', "sh", *tests],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
