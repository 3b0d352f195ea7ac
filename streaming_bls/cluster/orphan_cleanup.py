"""A small process that ends an embedded Ray when its driver dies, even of SIGKILL.

Ray's agents would otherwise wait a minute for the cluster that died with the driver.
"""

import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def orphan_cleanup(directory: str, processes: Iterable[psutil.Process]) -> Iterator[None]:
    """When the block or this process ends, kill `processes` and remove `directory`."""
    command = [sys.executable, "-m", __name__, directory, *(str(each.pid) for each in processes)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield


def _end_orphans(directory: str, *pids: str) -> None:
    processes = []
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            processes.append(psutil.Process(int(pid)))
    sys.stdin.read()  # The system closes the pipe when the driver dies.
    for process in processes:
        with suppress(psutil.NoSuchProcess):  # Also raised if the id has been reused.
            process.kill()
    shutil.rmtree(directory, ignore_errors=True)


if __name__ == "__main__":
    _end_orphans(*sys.argv[1:])
