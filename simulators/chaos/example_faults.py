"""Kills during `teach`, `retrain` and `forget`. Each returns the moment of its kill."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from random import Random
from typing import Any

import msgspec
import psutil

from simulators.chaos.feedback_faults import admin
from simulators.chaos.loop_under_test import LoopUnderTest, StalledError, kill, wait_for
from streaming_bls.errors import FileError
from streaming_bls.loop.examples.parts import list_parts, read_part
from streaming_bls.storage.snapshots import SnapshotStore


def kill_during_teach(tested: LoopUnderTest, random: Random) -> float:
    """The call is repeated until it is answered, and must count once."""
    victim = _actor(tested, random, random.choice(["parameter_server", "prediction_server"]))
    with ThreadPoolExecutor(1) as thread:
        teaching = thread.submit(_teach, tested, _objects(tested, random, 200))
        time.sleep(random.uniform(0, 0.3))
        kill([victim])
        died_s = time.monotonic()
        teaching.result()
    return died_s


def kill_during_retrain(tested: LoopUnderTest, random: Random) -> float:
    """It must say that it failed, unless it had just ended. The next one must run to its end."""
    _teach(tested, _objects(tested, random, 300))
    begun = admin(tested, "retrain", {})["id"]
    wait_for("the retrain to begin", lambda: _retraining(tested, begun)["stage"] != "Starting")
    _kill_task_or_its_owner(tested, random)
    _ended(tested, begun)
    tested.actors()
    examples = _objects(tested, random, 500)
    ended = _ended(tested, admin(tested, "retrain", {"examples": examples})["id"])
    if ended["state"] == "failed":
        raise StalledError(f"a retrain after a killed one failed: {ended['message']}")
    return time.monotonic()


def kill_during_forget(tested: LoopUnderTest, random: Random) -> float:
    """The loop must finish by itself, and its store must then hold none of their text."""
    subject, examples = uuid.uuid4().hex, _objects(tested, random, 20)
    for example in examples:
        example["subject"], example["tokens"] = subject, [subject, *example["tokens"][1:]]
    _teach(tested, examples)
    admin(tested, "snapshot")
    if not _is_stored(tested, subject):
        raise StalledError("taught examples did not reach the store")
    admin(tested, "forget", {"subject": subject})
    wait_for("the rebuild to begin", _tasks)
    time.sleep(random.uniform(0, 3))
    _kill_task_or_its_owner(tested, random)
    wait_for("forget to be done", lambda: admin(tested, "forget", {"subject": subject})["done"])
    if admin(tested, "forget", {"subject": subject})["examples"] != len(examples):
        raise StalledError("forget miscounted their examples")
    if _is_stored(tested, subject):
        raise StalledError("a forgotten subject's text is still in the store")
    return time.monotonic()


def _objects(tested: LoopUnderTest, random: Random, count: int) -> list[dict[str, Any]]:
    chosen = random.sample(tested.examples, count)
    return [{"tokens": each.input.tokens, "labels": each.labels} for each in chosen]


def _teach(tested: LoopUnderTest, examples: list[dict[str, Any]]) -> None:
    route, body = f"/v1/admin/examples?id={uuid.uuid4().hex}", msgspec.json.encode(examples)
    wait_for("teach to be answered", lambda: b"true" in tested.client.call("POST", route, body))
    tested.taught += len(examples)


def _retraining(tested: LoopUnderTest, retrain_id: str) -> dict[str, Any]:
    return msgspec.json.decode(tested.client.call("GET", f"/v1/admin/retrain?id={retrain_id}"))


def _ended(tested: LoopUnderTest, retrain_id: str) -> dict[str, Any]:
    wait_for("a retrain to end", lambda: _retraining(tested, retrain_id)["state"] != "running")
    return _retraining(tested, retrain_id)


def _actor(tested: LoopUnderTest, random: Random, role: str) -> psutil.Process:
    return psutil.Process(random.choice(tested.actors(role))["pid"])


def _tasks() -> list[psutil.Process]:
    """`serve` and the cluster's nodes are this process's descendants."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            found += [process] * "".join(process.cmdline()).startswith("ray::rebuild")
    return found


def _kill_task_or_its_owner(tested: LoopUnderTest, random: Random) -> None:
    tasks = _tasks()
    kill(tasks if random.random() < 0.5 else [_actor(tested, random, "parameter_server")])
    wait_for("the task to end", lambda: not {*tasks} & {*_tasks()}, 60)


def _is_stored(tested: LoopUnderTest, word: str) -> bool:
    store = SnapshotStore(tested.settings, tested.state)
    while True:
        with suppress(FileError):  # A part has grown meanwhile.
            parts = [read_part(store, name) for name in list_parts(store)]
            return word.encode() in msgspec.msgpack.encode(parts)
