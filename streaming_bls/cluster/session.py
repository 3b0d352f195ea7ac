"""Starting an embedded Ray that stays on this machine, or joining a cluster.

Ray reads its environment on import, so import it, and the actors, inside `ray_session`.
"""

import logging
import os
import secrets
import signal
import site
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from streaming_bls.cluster.orphan_cleanup import orphan_cleanup
from streaming_bls.errors import SettingsError, StreamingBlsError

_OBJECT_STORE_BYTES = 2**30
_CONNECT_S = 10
# Ray puts Unix sockets under its directory, and their paths hold about 100 bytes.
_LONGEST_TEMPORARY_ROOT = 20
# Ray keeps the first token that a process sees, so all of its embedded sessions share one.
_TOKEN = secrets.token_hex(32)
_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",  # Older versions warn at each start without it.
    "RAY_DEDUP_LOGS": "0",  # Ray would hold back an error that differs from the last by a number.
}


@contextmanager
def ray_session(address: str | None = None) -> Iterator[None]:
    """Be connected to the cluster at `address`, or to an embedded one. Sessions nest."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
        return
    with ExitStack() as stack:
        stack.enter_context(_environment(_ALWAYS))
        if address is None:
            _start_embedded(stack)
        else:
            _join(stack, address)
        yield


def private_environment(home: Path) -> dict[str, str]:
    """The variables under which Ray's own processes use loopback and contact no other host.

    No variable stops Ray from asking the cloud metadata addresses where it runs, but a cluster
    configuration in its home directory does, so this writes an empty one into `home`.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return _ALWAYS | {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_worker_niceness": "0",  # At Ray's 15, any busy process starves the servers.
        "RAY_AUTH_MODE": "token",  # Not every version of Ray has it on by default.
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN", _TOKEN),
    }


def _start_embedded(stack: ExitStack) -> None:
    root = tempfile.gettempdir()
    scratch = tempfile.TemporaryDirectory(
        prefix="bls-",
        dir=root if len(root) <= _LONGEST_TEMPORARY_ROOT else "/tmp",
        ignore_cleanup_errors=True,
    )
    directory = stack.enter_context(scratch)
    # The actors keep the user's home, where credentials and compiled kernels are.
    actor_environment = {"HOME": str(Path.home()), "OPENBLAS_NUM_THREADS": "1"}
    with _environment(private_environment(Path(directory))), ExitStack() as starting:
        import ray

        from streaming_bls.cluster.ray_internals import own_process_groups, reread_environment

        reread_environment()
        starting.enter_context(own_process_groups())
        starting.enter_context(_own_sigterm_handler())
        others = set(psutil.Process().children(recursive=True))
        stack.callback(ray.shutdown)
        try:
            ray.init(
                "local",
                num_gpus=0,
                # Where Ray suspects a TPU, it asks a metadata address about it.
                resources={"TPU": 0},
                object_store_memory=_OBJECT_STORE_BYTES,
                include_dashboard=False,
                logging_level=logging.ERROR,
                runtime_env={"env_vars": actor_environment},
                _temp_dir=directory,
                _system_config={
                    "enable_worker_prestart": False,
                    "prestart_worker_first_driver": False,
                    "enable_metrics_collection": False,
                    "task_events_report_interval_ms": 0,
                },
            )
        except Exception as error:  # Ray raises nothing narrower when its node is slow to start.
            raise StreamingBlsError(
                f"the embedded Ray did not start; is the machine overloaded? Ray says: {error}"
            ) from error
        started = set(psutil.Process().children(recursive=True)) - others
        stack.enter_context(orphan_cleanup(directory, started))
        stack.callback(ray.shutdown)  # In good order, before the orphans are ended.


def _join(stack: ExitStack, address: str) -> None:
    if "://" in address:
        raise SettingsError("--ray-address takes HOST:PORT or `auto`, on a node of the cluster")
    import ray

    stack.callback(ray.shutdown)
    try:
        if address != "auto":
            # Ray itself would go on trying for minutes.
            head = urlsplit(f"//{address}")
            socket.create_connection((head.hostname, head.port or 0), _CONNECT_S).close()
        with _own_sigterm_handler():
            ray.init(address, logging_level=logging.ERROR)
    except (OSError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise SettingsError(f"cannot join the Ray cluster at {address}: {error}") from error


@contextmanager
def _environment(changes: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in changes}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _own_sigterm_handler() -> Iterator[None]:
    """A program that handles SIGTERM gets it once Ray has started, and can be ended in order."""
    from streaming_bls.cluster.ray_internals import no_sigterm_handler

    handler, held = signal.getsignal(signal.SIGTERM), []
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGTERM, lambda *arguments: held.append(arguments))
    try:
        with no_sigterm_handler():
            yield
    finally:
        signal.signal(signal.SIGTERM, handler)
    if held:
        handler(*held[0])
