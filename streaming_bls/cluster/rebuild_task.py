"""Running a rebuild as a Ray task. It ends with the parameter server that began it."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from streaming_bls.errors import StreamingBlsError
from streaming_bls.loop.protocol import Rebuilt, RetrainOrder
from streaming_bls.progress import Report
from streaming_bls.settings.log import LogSettings

_REPORT_S = 0.5
_NICENESS = 10  # Answers and feedback come first.


def run_as_task(
    settings: LogSettings, state: Path, order: RetrainOrder | None, report: Report
) -> Rebuilt:
    """On this node, which can reach the log and the store. An error in `report` ends the task."""
    node = ray.get_runtime_context().get_node_id()
    resources = next(each["Resources"] for each in ray.nodes() if each["NodeID"] == node)
    tunes = order is not None and order.training.fine_tune
    task: Any = ray.remote(max_calls=1)(rebuild).options(
        num_cpus=0,
        num_gpus=min(resources.get("GPU", 0), 1) if tunes else 0,
        max_retries=0,
        label_selector={"ray.io/node-id": node},
    )
    steps = task.remote(settings, state, order)
    try:
        # Ray warns of `ray.get` anywhere in an asynchronous actor, in other threads too.
        while not isinstance(step := next(steps).future().result(), Rebuilt):
            report(*step)
    except RayTaskError as error:
        raise error.cause from None
    except RayError as error:
        raise StreamingBlsError("its process was killed, perhaps for want of memory") from error
    except BaseException:
        ray.cancel(steps, force=True)
        raise
    return step


def rebuild(
    settings: LogSettings, state: Path, order: RetrainOrder | None
) -> Iterator[tuple[str, int, int] | Rebuilt]:
    """Gives the job's stage twice a second, and then its result."""
    from streaming_bls.offline.jobs import run_job  # Every actor would start more slowly.

    os.nice(_NICENESS)
    # Ray has set one thread. Only torch reads this, and only later.
    os.environ["OMP_NUM_THREADS"] = str(max(1, (os.cpu_count() or 1) // 2))
    stage = "Starting", 0, 0

    def report(*now: Any) -> None:
        nonlocal stage
        stage = now

    job = ThreadPoolExecutor(1).submit(run_job, settings, state, order, report)
    while not wait([job], _REPORT_S).done:
        yield stage
    yield job.result()
