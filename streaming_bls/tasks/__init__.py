"""The tasks, by name."""

from pkgutil import resolve_name

from streaming_bls.spec import Spec
from streaming_bls.tasks.base import Task

# Imported on first use: most programs need one task, and each brings its kernels.
TASKS = {
    "tag": "tag:TagTask",
    "chunk": "chunk:ChunkTask",
    "parse": "parse:ParseTask",
    "rerank": "rerank:RerankTask",
    "translate": "translate:TranslateTask",
}


def build_task(spec: Spec) -> Task:
    return resolve_name(f"{__name__}.{TASKS[spec.task]}")(spec)
