"""Every use of a part of Ray that is not public, for which Ray has no public call."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import ray
from ray._private import ray_constants, services, utils
from ray.experimental import internal_kv


def reread_environment() -> None:
    """The program may have imported Ray before loopback and the token were asked for."""
    ray_constants.ENABLE_RAY_CLUSTER = False
    vars(ray._raylet)["Config"].initialize("")  # Its type stubs leave this out.


@contextmanager
def own_process_groups() -> Iterator[None]:
    """`kill %1` and `timeout` signal the driver's whole group, but it needs Ray to drain."""
    start: Any = services.ConsolePopen
    vars(services)["ConsolePopen"] = partial(start, process_group=0)
    try:
        yield
    finally:
        vars(services)["ConsolePopen"] = start


@contextmanager
def no_sigterm_handler() -> Iterator[None]:
    """`ray.init` would replace the program's handler with one that exits with status 15."""
    install = utils.set_sigterm_handler
    vars(utils)["set_sigterm_handler"] = lambda handler: None
    try:
        yield
    finally:
        vars(utils)["set_sigterm_handler"] = install


def recall() -> bytes | None:
    """What this actor last told `remember`. Ray's own store outlives the actor's process."""
    return internal_kv._internal_kv_get(_own_key())


def remember(data: bytes) -> None:
    internal_kv._internal_kv_put(_own_key(), data)


def _own_key() -> str:
    return f"streaming-bls/{ray.get_runtime_context().get_actor_id()}"
