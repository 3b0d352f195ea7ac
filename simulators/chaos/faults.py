"""The faults. Each returns the moment from which the loop was free to recover."""

import os
import shutil
import signal
import sqlite3
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from random import Random
from typing import NamedTuple

import psutil

from simulators.chaos.stage import Stage, StalledError, kill, running, wait_for
from streaming_bls.errors import StreamingBlsError
from streaming_bls.loop.ingestor import Ingestor
from streaming_bls.loop.journal import SupersededError

_PAUSE_S = (1.0, 8.0)  # Both sides of the timeout of an append.


def kill_parameter_server(stage: Stage, random: Random) -> float:
    return _kill_one(stage, random, "parameter_server")


def kill_ingestor(stage: Stage, random: Random) -> float:
    return _kill_one(stage, random, "ingestor")


def kill_prediction_server(stage: Stage, random: Random) -> float:
    return _kill_one(stage, random, "prediction_server")


def kill_ingestor_and_its_cache(stage: Stage, random: Random) -> float:
    (ingestor,) = _processes(stage, "ingestor")
    ingestor.suspend()
    shutil.rmtree(stage.state / "join")
    return _kill([ingestor])


def kill_mid_snapshot(stage: Stage, random: Random) -> float:
    (server,) = _processes(stage, "parameter_server")
    for _ in range(10):
        before = set(stage.disk.glob("*/.partial-*"))
        asking = threading.Thread(target=_snapshot, args=[stage])
        asking.start()
        while asking.is_alive():
            if set(stage.disk.glob("*/.partial-*")) - before:
                return _kill([server])
            time.sleep(0.001)
    raise StalledError("no snapshot was caught while it was being written")


def truncate_snapshot(stage: Stage, random: Random) -> float:
    (server,) = _processes(stage, "parameter_server")
    wait_for("a snapshot", lambda: _snapshot(stage))
    server.suspend()
    newest = max(stage.disk.glob("*/*.model"))
    os.truncate(newest, random.randrange(newest.stat().st_size))
    died_s = _kill([server])
    warning = f"snapshot {newest.stem} is damaged"
    wait_for("a warning of the damage", lambda: warning in stage.output.read_text())
    return died_s


def fill_snapshot_disk(stage: Stage, random: Random) -> float:
    filler, size = stage.disk / "filler", shutil.disk_usage(stage.disk).total

    def resize(to: int) -> bool:
        remount = ["mount", "-o", f"remount,size={to}", str(stage.disk)]
        return subprocess.run(remount, capture_output=True).returncode == 0

    # Shrinking the disk first saves writing gigabytes.
    wait_for("a smaller disk", lambda: resize(shutil.disk_usage(stage.disk).used + 2**16))

    def fill_and_fail() -> bool:
        with suppress(OSError), filler.open("ab") as file:  # Pruning may have made room.
            file.write(bytes(shutil.disk_usage(stage.disk).free + 1))
        return not _snapshot(stage)

    wait_for("a snapshot to fail", fill_and_fail)
    wait_for_learning(stage)
    filler.unlink()
    wait_for("room on the disk", lambda: resize(size))
    freed_s = time.monotonic()
    wait_for("a snapshot to succeed again", lambda: _snapshot(stage))
    return freed_s


def kill_serve(stage: Stage, random: Random) -> float:
    """The whole tree at once, or only its root, which must take the rest with it."""
    everything = [*stage.processes(), *_processes(stage)]
    died_s = _kill(everything if random.random() < 0.5 else everything[:1])
    try:
        wait_for("the processes of a killed serve to end", lambda: not running(everything), 60)
    finally:
        kill(everything)
    stage.start_serve()
    return died_s


def second_serve(stage: Stage, random: Random) -> float:
    second = stage.run_second_serve()
    if second.returncode != 2 or "already running" not in second.stderr:
        raise StalledError(f"a second serve was not refused: {second.stderr}")
    return time.monotonic()


def stale_ingestor(stage: Stage, random: Random) -> float:
    """A rival takes over, and works on while the actor that it displaced restarts."""
    with closing(Ingestor(stage.settings, stage.state)) as rival, suppress(SupersededError):
        (displaced,) = _processes(stage, "ingestor")
        rival.recover()
        wait_for("the displaced ingestor to retire", lambda: not running([displaced]))
        died_s = time.monotonic()
        wait_for("the rival to be displaced", lambda: rival.step(heartbeat=True))
    return died_s


def pause_log(stage: Stage, random: Random) -> float:
    """Freeze the broker, or hold the lock of one of SQLite's files."""
    if stage.broker is not None and stage.broker.process is not None:
        stage.broker.process.send_signal(signal.SIGSTOP)
        time.sleep(random.uniform(*_PAUSE_S))
        stage.broker.process.send_signal(signal.SIGCONT)
    else:
        file = random.choice(sorted(Path(stage.state, "log").glob("*.db")))
        with closing(sqlite3.connect(file, timeout=60)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            time.sleep(random.uniform(*_PAUSE_S))
    return time.monotonic()


def restart_broker(stage: Stage, random: Random) -> float:
    assert stage.broker is not None
    stage.broker.stop(random.choice([signal.SIGKILL, signal.SIGTERM]))
    stage.broker.start()
    return time.monotonic()


def remove_node(stage: Stage, random: Random) -> float:
    """A node that has an actor, unless Ray has moved them all to the head."""
    actors, workers = stage.actors(), {each.node_id: each for each in stage.cluster.worker_nodes}
    doomed = random.choice([it["node"] for it in actors if it["node"] in workers] or [*workers])
    node = workers[doomed]
    stage.cluster.add_node(num_cpus=1, object_store_memory=2**28)
    orphans = [psutil.Process(actor["pid"]) for actor in actors if actor["node"] == doomed]
    died_s = time.monotonic()
    node.kill_all_processes(check_alive=False, allow_graceful=False, wait=True)
    stage.cluster.worker_nodes.remove(node)
    wait_for("the node's actors to end", lambda: not running(orphans))
    return died_s


class Fault(NamedTuple):
    inflict: Callable[[Stage, Random], float]
    weight: int  # Roughly its share of a hundred; the slow ones are rarer.
    stops_answers: bool = False  # Whether it may take down every prediction server.


def faults_for(stage: Stage) -> list[Fault]:
    faults = [
        Fault(kill_parameter_server, 12),
        Fault(kill_ingestor, 16),
        Fault(kill_prediction_server, 14),
        Fault(kill_ingestor_and_its_cache, 6),
        Fault(kill_mid_snapshot, 8),
        Fault(truncate_snapshot, 6),
        Fault(kill_serve, 4, stops_answers=True),
        Fault(second_serve, 1),
        Fault(stale_ingestor, 6),
        Fault(pause_log, 8),
    ]
    if stage.disk.is_mount():
        faults.append(Fault(fill_snapshot_disk, 6))
    if stage.broker is not None:
        faults += [Fault(restart_broker, 4), Fault(remove_node, 4, stops_answers=True)]
    return faults


def wait_for_learning(stage: Stage) -> None:
    """Until every actor is up, and after that an event is learned."""
    stage.actors()
    before = stage.status()["feedback"]["learned"]
    wait_for("learning to go on", lambda: stage.status()["feedback"]["learned"] > before)


def _processes(stage: Stage, role: str | None = None) -> list[psutil.Process]:
    return [psutil.Process(actor["pid"]) for actor in stage.actors(role)]


def _kill_one(stage: Stage, random: Random, role: str) -> float:
    return _kill([random.choice(_processes(stage, role))])


def _kill(processes: list[psutil.Process]) -> float:
    died_s = time.monotonic()
    kill(processes)
    wait_for("a killed process to end", lambda: not running(processes))
    return died_s


def _snapshot(stage: Stage) -> bool:
    with suppress(StreamingBlsError):
        return bool(stage.client.call("POST", "/v1/admin/snapshot"))
    return False
