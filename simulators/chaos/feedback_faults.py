"""Faults of applications and operators. Each returns the moment from which the loop could go on."""

import time
import uuid
from collections.abc import Callable, Sequence
from random import Random
from typing import Any

import msgspec
import psutil

from simulators.chaos.loop_under_test import LoopUnderTest, StalledError, kill, wait_for
from simulators.chaos.sabotage import POISON
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.prediction import Prediction, Request

Marks = Callable[[list[bool]], list[int]]  # From whether each token is right, those to cross out.


def break_feedback(tested: LoopUnderTest, random: Random) -> float:
    """Marks are inverted until the guard holds. It must go on holding, then recover by itself."""

    def is_held() -> bool:
        return tested.status()["guard"]["holding"]

    with tested.sending:
        wait_for("a hold", lambda: _send(tested, random, 40, _inverted) and is_held(), 60)
        kill([psutil.Process(each["pid"]) for each in tested.actors("parameter_server")])
        time.sleep(1)
        tested.actors()
        if not is_held():
            raise StalledError("the hold did not outlast the parameter server")
    wait_for("the hold to end", lambda: _send(tested, random, 60, _true) and not is_held(), 120)
    return time.monotonic()


def flood_and_discard(tested: LoopUnderTest, random: Random) -> float:
    def is_drained() -> bool:
        status = tested.status()
        return not (status["backlog"] or status["feedback"]["pending"])

    with tested.sending:
        last = _send(tested, random, 1, _true)[0]
        wait_for("the last event", lambda: tested.client.outcome(last).outcome == "learned")
        time.sleep(1)  # On Kafka, other partitions may still hold some.
        wait_for("the backlog to be read", is_drained)
        snapshot = admin(tested, "snapshot")["id"]
        admin(tested, "pause")
        time.sleep(1)
        flood = _send(tested, random, 200, _inverted)
        tested.promised.difference_update(flood)
        tested.discarded.update(flood)
        wait_for("the backlog to show", lambda: tested.status()["backlog"] >= len(flood), 60)
        admin(tested, "rollback", {"id": snapshot})
        admin(tested, "resume", {"discard": True})
    return time.monotonic()


def burst_of_edits(tested: LoopUnderTest, random: Random) -> float:
    snapshot, phrases = admin(tested, "snapshot")["id"], [f"zq{it}" for it in range(5)]
    label = (tested.examples[0].labels or [""])[0]
    for phrase in phrases:
        admin(tested, "rules", {"add": {phrase: label}})
    admin(tested, "rules", {"remove": phrases})
    if snapshot.encode() not in tested.client.call("GET", "/v1/snapshots"):
        raise StalledError("the edits evicted a snapshot")
    return time.monotonic()


def poison_event(tested: LoopUnderTest, random: Random) -> float:
    """One event in the middle of a batch makes the learner raise an error."""
    ids = [uuid.uuid4().hex for _ in range(21)]
    ids[10] = POISON + ids[10]
    _send(tested, random, len(ids), _true, ids)
    sent_s = time.monotonic()
    wait_for("it to fail", lambda: tested.client.outcome(ids[10]).outcome == "failed", 120)
    return sent_s


def retry_requests(tested: LoopUnderTest, random: Random) -> float:
    _send(tested, random, 20, _true, [uuid.uuid4().hex for _ in range(20)], tries=3)
    return time.monotonic()


def false_reviewer(tested: LoopUnderTest, random: Random) -> float:
    """One reviewer of three also crosses out half of the tokens that are right."""

    def lying(right: list[bool]) -> list[int]:
        return sorted({*_true(right), *_inverted(right)[::2]})

    for name, marks in (("first", _true), ("second", _true), ("third", lying)):
        _send(tested, random, 25, marks, reviewer=name)
    return time.monotonic()


def admin(tested: LoopUnderTest, route: str, body: Any = None) -> Any:
    data = msgspec.json.encode(body or {})
    call = tested.client.call
    return msgspec.json.decode(wait_for(route, lambda: call("POST", f"/v1/admin/{route}", data)))


def _true(right: list[bool]) -> list[int]:
    return [token for token, is_right in enumerate(right) if not is_right]


def _inverted(right: list[bool]) -> list[int]:
    return [token for token, is_right in enumerate(right) if is_right]


def _send(
    tested: LoopUnderTest,
    random: Random,
    count: int,
    marks: Marks,
    ids: list[str] | None = None,
    tries: int = 1,
    reviewer: str | None = None,
) -> list[str]:
    """Have some sentences answered and judged, beside the application's. Gives their ids."""
    examples = random.choices(tested.examples, k=count)
    names: Sequence[str | None] = ids or [None for _ in examples]
    named = zip(examples, names, strict=True)
    requests = [Request(id=name, tokens=each.input.tokens) for each, name in named]
    for _ in range(tries):
        answers = wait_for("answers", lambda: tested.client.predict(requests))
    events = []
    for example, answer in zip(examples, answers, strict=True):
        assert isinstance(answer, Prediction), answer
        right = [a == b for a, b in zip(example.labels or (), answer.labels or (), strict=True)]
        events.append(Feedback(answer.id, wrong=marks(right), reviewer=reviewer))
        tested.promised.update([answer.id] * answer.logged)
    tested.sent |= {event.id: event for event in events}
    wait_for("feedback to be taken", lambda: tested.client.feedback(events))
    return [event.id for event in events]
