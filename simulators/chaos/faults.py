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

from simulators.chaos import example_faults, feedback_faults, kafka_faults
from simulators.chaos.loop_under_test import (
    LoopUnderTest,
    StalledError,
    kill,
    running,
    wait_for,
    wait_for_learning,
)
from streaming_bls.errors import StreamingBlsError
from streaming_bls.loop.ingestor.ingestor import Ingestor
from streaming_bls.loop.log.journal import SupersededError
from streaming_bls.loop.log.retry import Retry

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
    wait_for("the status to say so", lambda: tested.status()["faults"], 60)
    feedback_faults.admin(tested, "rollback", {"id": max(tested.disk.glob("*/*.model")).stem})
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
    """A rival takes over. The actor must stand by until the rival stops, in order or not."""
    with closing(Ingestor(tested.settings, tested.state)) as rival:
        retry, never = Retry(), threading.Event()
        retry.until_done(rival.recover, never)
        until_s = time.monotonic() + random.uniform(2, 4)
        try:
            while time.monotonic() < until_s:
                retry.until_done(lambda: rival.step(0.2, heartbeat=True), never)
            if random.random() < 0.7:
                rival.drain()
        except SupersededError:
            raise StalledError("the displaced ingestor claimed the journal back") from None
    return time.monotonic()


def freeze_actor(tested: LoopUnderTest, random: Random) -> float:
    """SIGSTOP, until the watchdog has it killed."""
    time.sleep(5)  # An actor that has only just started is not yet watched.
    frozen = random.choice(_processes(tested))
    frozen.suspend()
    wait_for("a frozen actor to be killed", lambda: not running([frozen]), 90)
    return time.monotonic()


def jump_clock(tested: LoopUnderTest, random: Random) -> float:
    """The embedded log's clock runs ahead, by less than the window, and comes back."""
    tested.clock.symlink_to(str(random.choice([5, 20, 7200])))
    time.sleep(random.uniform(0.5, 3))
    tested.clock.unlink()
    return time.monotonic()


def pause_log(tested: LoopUnderTest, random: Random) -> float:
    """Freeze a broker, or hold the lock of one of SQLite's files."""
    if tested.brokers:
        process = random.choice(tested.brokers).process
        assert process is not None
        process.send_signal(signal.SIGSTOP)
        time.sleep(random.uniform(*_PAUSE_S))
        process.send_signal(signal.SIGCONT)
    else:
        file = random.choice(sorted(Path(tested.state, "log").glob("*.db")))
        with closing(sqlite3.connect(file, timeout=60)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            time.sleep(random.uniform(*_PAUSE_S))
    return time.monotonic()


def remove_node(tested: LoopUnderTest, random: Random) -> float:
    """A node that has an actor."""
    actors, workers = tested.actors(), {each.node_id: each for each in tested.cluster.worker_nodes}
    doomed = random.choice([it["node"] for it in actors])
    if doomed not in workers:
        raise StalledError("an actor has moved to the head")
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
        Fault(kill_serve, 2, stops_answers=True),
        Fault(second_serve, 1),
        Fault(stale_ingestor, 3),
        Fault(freeze_actor, 2, stops_answers=True),
        Fault(pause_log, 8),
        Fault(feedback_faults.break_feedback, 3),
        Fault(feedback_faults.flood_and_discard, 3),
        Fault(feedback_faults.burst_of_edits, 2),
        Fault(feedback_faults.poison_event, 4),
        Fault(feedback_faults.retry_requests, 4),
        Fault(feedback_faults.false_reviewer, 2),
        Fault(example_faults.kill_during_teach, 3),
        Fault(example_faults.kill_during_retrain, 2),
        Fault(example_faults.kill_during_forget, 2),
    ]
    if tested.is_isolated:
        faults.append(Fault(fill_snapshot_disk, 6))
    if not tested.brokers:
        return [*faults, Fault(jump_clock, 8)]
    faults += [
        Fault(remove_node, 4, stops_answers=True),
        Fault(kafka_faults.restart_broker, 2),
        Fault(kafka_faults.replace_feedback_topic, 5),
        Fault(kafka_faults.unreadable_header, 5),
        Fault(kafka_faults.open_transaction, 5),
    ]
    if len(tested.brokers) > 1:
        faults.append(Fault(kafka_faults.kill_leader, 8))
    if tested.is_isolated:
        faults += [Fault(kafka_faults.cut_off_leader, 5), Fault(kafka_faults.cut_off_kafka, 3)]
    return faults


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
