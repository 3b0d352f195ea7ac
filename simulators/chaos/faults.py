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

from simulators.chaos.loop_under_test import LoopUnderTest, StalledError, kill, running, wait_for
from streaming_bls.errors import StreamingBlsError
from streaming_bls.loop.ingestor.ingestor import Ingestor
from streaming_bls.loop.log.journal import SupersededError

_PAUSE_S = (1.0, 8.0)  # Both sides of the timeout of an append.


def kill_parameter_server(tested: LoopUnderTest, random: Random) -> float:
    return _kill_one(tested, random, "parameter_server")


def kill_ingestor(tested: LoopUnderTest, random: Random) -> float:
    return _kill_one(tested, random, "ingestor")


def kill_prediction_server(tested: LoopUnderTest, random: Random) -> float:
    return _kill_one(tested, random, "prediction_server")


def kill_ingestor_and_its_cache(tested: LoopUnderTest, random: Random) -> float:
    (ingestor,) = _processes(tested, "ingestor")
    ingestor.suspend()
    shutil.rmtree(tested.state / "join")
    return _kill([ingestor])


def kill_mid_snapshot(tested: LoopUnderTest, random: Random) -> float:
    (server,) = _processes(tested, "parameter_server")
    for _ in range(10):
        before = set(tested.disk.glob("*/.partial-*"))
        asking = threading.Thread(target=_snapshot, args=[tested])
        asking.start()
        while asking.is_alive():
            if set(tested.disk.glob("*/.partial-*")) - before:
                return _kill([server])
            time.sleep(0.001)
    raise StalledError("no snapshot was caught while it was being written")


def truncate_snapshot(tested: LoopUnderTest, random: Random) -> float:
    (server,) = _processes(tested, "parameter_server")
    wait_for("a snapshot", lambda: _snapshot(tested))
    server.suspend()
    newest = max(tested.disk.glob("*/*.model"))
    os.truncate(newest, random.randrange(newest.stat().st_size))
    died_s = _kill([server])
    warning = f"snapshot {newest.stem} is damaged"
    wait_for("a warning of the damage", lambda: warning in tested.output.read_text())
    return died_s


def fill_snapshot_disk(tested: LoopUnderTest, random: Random) -> float:
    filler, size = tested.disk / "filler", shutil.disk_usage(tested.disk).total

    def resize(to: int) -> bool:
        remount = ["mount", "-o", f"remount,size={to}", str(tested.disk)]
        return subprocess.run(remount, capture_output=True).returncode == 0

    # Shrinking the disk first saves writing gigabytes.
    wait_for("a smaller disk", lambda: resize(shutil.disk_usage(tested.disk).used + 2**16))

    def fill_and_fail() -> bool:
        with suppress(OSError), filler.open("ab") as file:  # Pruning may have made room.
            file.write(bytes(shutil.disk_usage(tested.disk).free + 1))
        return not _snapshot(tested)

    wait_for("a snapshot to fail", fill_and_fail)
    wait_for_learning(tested)
    filler.unlink()
    wait_for("room on the disk", lambda: resize(size))
    freed_s = time.monotonic()
    wait_for("a snapshot to succeed again", lambda: _snapshot(tested))
    return freed_s


def kill_serve(tested: LoopUnderTest, random: Random) -> float:
    """The whole tree at once, or only its root, which must take the rest with it."""
    everything = [*tested.processes(), *_processes(tested)]
    died_s = _kill(everything if random.random() < 0.5 else everything[:1])
    try:
        wait_for("the processes of a killed serve to end", lambda: not running(everything), 60)
    finally:
        kill(everything)
    tested.start_serve()
    return died_s


def second_serve(tested: LoopUnderTest, random: Random) -> float:
    second = tested.run_second_serve()
    if second.returncode != 2 or "already running" not in second.stderr:
        raise StalledError(f"a second serve was not refused: {second.stderr}")
    return time.monotonic()


def stale_ingestor(tested: LoopUnderTest, random: Random) -> float:
    """A rival takes over, and works on while the actor that it displaced restarts."""
    with closing(Ingestor(tested.settings, tested.state)) as rival, suppress(SupersededError):
        (displaced,) = _processes(tested, "ingestor")
        rival.recover()
        wait_for("the displaced ingestor to retire", lambda: not running([displaced]))
        died_s = time.monotonic()
        wait_for("the rival to be displaced", lambda: rival.step(heartbeat=True))
    return died_s


def pause_log(tested: LoopUnderTest, random: Random) -> float:
    """Freeze the broker, or hold the lock of one of SQLite's files."""
    if tested.broker is not None and tested.broker.process is not None:
        tested.broker.process.send_signal(signal.SIGSTOP)
        time.sleep(random.uniform(*_PAUSE_S))
        tested.broker.process.send_signal(signal.SIGCONT)
    else:
        file = random.choice(sorted(Path(tested.state, "log").glob("*.db")))
        with closing(sqlite3.connect(file, timeout=60)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            time.sleep(random.uniform(*_PAUSE_S))
    return time.monotonic()


def restart_broker(tested: LoopUnderTest, random: Random) -> float:
    assert tested.broker is not None
    tested.broker.stop(random.choice([signal.SIGKILL, signal.SIGTERM]))
    tested.broker.start()
    return time.monotonic()


def remove_node(tested: LoopUnderTest, random: Random) -> float:
    """A node that has an actor, unless Ray has moved them all to the head."""
    actors, workers = tested.actors(), {each.node_id: each for each in tested.cluster.worker_nodes}
    doomed = random.choice([it["node"] for it in actors if it["node"] in workers] or [*workers])
    node = workers[doomed]
    tested.cluster.add_node(num_cpus=1, object_store_memory=2**28)
    orphans = [psutil.Process(actor["pid"]) for actor in actors if actor["node"] == doomed]
    died_s = time.monotonic()
    node.kill_all_processes(check_alive=False, allow_graceful=False, wait=True)
    tested.cluster.worker_nodes.remove(node)
    wait_for("the node's actors to end", lambda: not running(orphans))
    return died_s


class Fault(NamedTuple):
    inflict: Callable[[LoopUnderTest, Random], float]
    weight: int  # Roughly its share of a hundred; the slow ones are rarer.
    stops_answers: bool = False  # Whether it may take down every prediction server.


def faults_for(tested: LoopUnderTest) -> list[Fault]:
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
    if tested.disk.is_mount():
        faults.append(Fault(fill_snapshot_disk, 6))
    if tested.broker is not None:
        faults += [Fault(restart_broker, 4), Fault(remove_node, 4, stops_answers=True)]
    return faults


def wait_for_learning(tested: LoopUnderTest) -> None:
    """Until every actor is up, and after that an event is learned."""
    tested.actors()
    before = tested.status()["feedback"]["learned"]
    wait_for("learning to go on", lambda: tested.status()["feedback"]["learned"] > before)


def _processes(tested: LoopUnderTest, role: str | None = None) -> list[psutil.Process]:
    return [psutil.Process(actor["pid"]) for actor in tested.actors(role)]


def _kill_one(tested: LoopUnderTest, random: Random, role: str) -> float:
    return _kill([random.choice(_processes(tested, role))])


def _kill(processes: list[psutil.Process]) -> float:
    died_s = time.monotonic()
    kill(processes)
    wait_for("a killed process to end", lambda: not running(processes))
    return died_s


def _snapshot(tested: LoopUnderTest) -> bool:
    with suppress(StreamingBlsError):
        return bool(tested.client.call("POST", "/v1/admin/snapshot"))
    return False
