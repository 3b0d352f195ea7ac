"""Every use of a part of Ray that is not public, for which Ray has no public call."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import ray
from ray._private import ray_constants, services
from ray.experimental import internal_kv


def stay_on_loopback() -> None:
    """The program may have imported Ray before the variable that sets this was in place."""
    ray_constants.ENABLE_RAY_CLUSTER = False


@contextmanager
def own_process_groups() -> Iterator[None]:
    """`kill %1` and `timeout` signal the driver's whole group, but it needs Ray to drain."""
    start: Any = services.ConsolePopen
    vars(services)["ConsolePopen"] = partial(start, process_group=0)
    try:
        yield
    finally:
        vars(services)["ConsolePopen"] = start


def count_start() -> int:
    """How many times this actor has started before. Ray's own store outlives its process."""
    key = f"streaming-bls/starts/{ray.get_runtime_context().get_actor_id()}"
    starts = int(internal_kv._internal_kv_get(key) or 0)
    internal_kv._internal_kv_put(key, str(starts + 1))
    return starts
