"""Replacing actors that hang. Ray notices only those that die."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

import ray
from ray.exceptions import RayError

from streaming_bls.cluster.peers import find_actors

_ROUND_S = 4.0
# Rounds are counted, not seconds, so that a pause of the whole machine condemns no one.
_SILENT_ROUNDS = 4
logger = logging.getLogger(__name__)


def watch(loop: str, is_watched: Callable[[str], bool], stop: threading.Event) -> None:
    """Kill, for Ray to restart, each watched actor that stops answering.

    A start may be slow, so an actor is judged only once it has answered since its last death.
    """
    calls: dict[str, Future[None]] = {}
    silences: dict[str, int] = {}  # Of the actors that have answered.
    pause_s = 0.0
    while not stop.wait(pause_s):
        pause_s = _ROUND_S
        with suppress(RayError):
            actors = {name: it for name, it in find_actors(loop).items() if is_watched(name)}
            calls = {name: call for name, call in calls.items() if name in actors}
            for name, actor in actors.items():
                if name not in calls or calls[name].done():
                    if name in calls and calls[name].exception() is None:
                        silences[name] = 0
                    else:
                        silences.pop(name, None)
                    calls[name] = actor.ping.remote().future()
                elif name in silences:
                    silences[name] += 1
                    if silences[name] % _SILENT_ROUNDS == 0:
                        logger.error("the actor %s has stopped answering; replacing it", name)
                        ray.kill(actor, no_restart=False)
