"""A Ray cluster of several nodes on this machine, on loopback and in touch with no other host."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import psutil

from streaming_bls.cluster.session import private_environment

# With Ray's defaults, a lost node goes unnoticed for 15 s or more.
_QUICK_HEALTH_CHECKS = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 1000,
    "health_check_failure_threshold": 3,
}
_LEAN = {
    "enable_worker_prestart": False,
    "prestart_worker_first_driver": False,
    "enable_metrics_collection": False,
    "task_events_report_interval_ms": 0,
}


@contextmanager
def ray_nodes(count: int) -> Iterator[Any]:
    """A `cluster_utils.Cluster` of a head that takes no work and `count` nodes that do."""
    assert "ray" not in sys.modules, "Ray reads what keeps it on loopback when it is imported"
    cache = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")
    with TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        private = private_environment(Path(home)) | {"XDG_CACHE_HOME": cache, "RAY_TMPDIR": home}
        with mock.patch.dict(os.environ, private):
            from ray.cluster_utils import Cluster

            logging.getLogger("ray").setLevel(logging.ERROR)
            cluster = Cluster(shutdown_at_exit=False)
            before = set(psutil.Process().children(recursive=True))
            try:
                cluster.add_node(
                    num_cpus=0,
                    object_store_memory=2**27,
                    include_dashboard=False,
                    _system_config=_LEAN | _QUICK_HEALTH_CHECKS,
                )
                for _ in range(count):
                    cluster.add_node(num_cpus=1, object_store_memory=2**28)
                yield cluster
            finally:
                # The cluster's own shutdown leaves what a node's processes have started.
                for process in set(psutil.Process().children(recursive=True)) - before:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
