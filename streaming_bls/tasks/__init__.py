"""The tasks. `TaskName` lists them, and the task `tag` is the class `TagTask` of `tag.py`."""

from collections.abc import Callable
from functools import cache
from pkgutil import resolve_name
from typing import get_args

from streaming_bls.scores import Metric
from streaming_bls.settings.learning import TaskName
from streaming_bls.spec import Spec
from streaming_bls.tasks.base import Task


@cache
def task_named(name: str) -> type[Task]:
    """Imported on first use: most programs need one task, and each brings its kernels."""
    return resolve_name(f"{__name__}.{name}:{name.title()}Task")


def build_task(spec: Spec) -> Task:
    return task_named(spec.task)(spec)


def metric_for(name: str) -> Metric:
    return task_named(name).metric


def tasks_that(fits: Callable[[type[Task]], object]) -> str:
    """Their names, for a message."""
    return ", ".join(name for name in get_args(TaskName) if fits(task_named(name)))
