"""Simulators as Ray actors. Import this inside a `ray_session`."""

import gc
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Any

import ray

from streaming_bls.errors import StreamingBlsError
from streaming_bls.simulation.pacer import Caller
from streaming_bls.simulation.remote import OpenProducer
from streaming_bls.simulation.simulator import Script, Simulator


@ray.remote(num_cpus=0, scheduling_strategy="SPREAD")
class SimulatorActor:
    def __init__(self, script: Script, number: int, open_producer: OpenProducer | None) -> None:
        self._simulator = Simulator(script, number, open_producer() if open_producer else None)
        # The corpus stays for good, and each collection would walk through it.
        gc.freeze()

    def call(self, method: str, *arguments: Any) -> Any:
        """The method's result, or the user's mistake, which Ray would wrap in a traceback."""
        try:
            return getattr(self._simulator, method)(*arguments)
        except StreamingBlsError as error:
            return error


@contextmanager
def simulator_actors(
    script: Script, count: int, open_producer: OpenProducer | None
) -> Iterator[list[Caller]]:
    shared = ray.put(script)
    actors = [SimulatorActor.remote(shared, number, open_producer) for number in range(count)]  # type: ignore[attr-defined]
    try:
        yield [partial(_call, actor) for actor in actors]
    finally:
        for actor in actors:
            ray.kill(actor)


def _call(actor: Any, method: str, *arguments: Any) -> Future[Any]:
    outcome: Future[Any] = Future()

    def finish(call: Future[Any]) -> None:
        result = call.exception() or call.result()
        if isinstance(result, BaseException):
            outcome.set_exception(result)
        else:
            outcome.set_result(result)

    actor.call.remote(method, *arguments).future().add_done_callback(finish)
    return outcome
