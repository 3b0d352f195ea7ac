"""Moving the actors' clock, poisoning events, and switching a safeguard off to test the checker.

The product has no such switches, so Python's start-up hook patches the actors' processes.
"""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

SAFEGUARDS = ("de-duplication", "recovery")
CLOCK = "clock"  # A link, whose target is the seconds by which the embedded log's clock is ahead.
POISON = "poison-"  # The learner raises an error on reaching an id that begins so.
_HOOK = """
import sys
if any(part.endswith("default_worker.py") for part in sys.orig_argv):
    from simulators.chaos.sabotage import follow_clock, raise_on_poison, switch_off
    raise_on_poison()
    follow_clock({clock!r})
    switch_off({safeguards!r})
"""


def environment_without(safeguards: list[str], folder: Path) -> dict[str, str]:
    hook = _HOOK.format(safeguards=safeguards, clock=str(folder / CLOCK))
    (folder / "sitecustomize.py").write_text(hook)
    return {"PYTHONPATH": os.pathsep.join([str(folder), str(Path(__file__).parents[2])])}


def follow_clock(link: str) -> None:
    from streaming_bls.loop.log import sqlite

    def now_s() -> float:
        with suppress(FileNotFoundError):
            return time.time() + int(Path(link).readlink().name)
        return time.time()

    clock = SimpleNamespace(time=now_s, monotonic=time.monotonic, sleep=time.sleep)
    mock.patch.object(sqlite, "time", clock).start()


def raise_on_poison() -> None:
    from streaming_bls.learners.base import Learner

    learn = Learner.learn

    def learn_until_poison(learner: Learner, events: Sequence[Any]) -> Any:
        good = [*takewhile(lambda each: not each.decision.id.startswith(POISON), events)]
        progress = learn(learner, good)
        if len(good) < len(events):
            raise ValueError("poison")
        return progress

    mock.patch.object(Learner, "learn", learn_until_poison).start()


def switch_off(safeguards: list[str]) -> None:
    if not safeguards:
        return
    from streaming_bls.loop.ingestor import ingestor, join_cache
    from streaming_bls.loop.ingestor.inbox import Inbox
    from streaming_bls.loop.log.event_log import EventLog
    from streaming_bls.loop.log.journal import Cursor, JournalReader, journal_end
    from streaming_bls.loop.log.records import Batch
    from streaming_bls.loop.parameter_server import parameter_server

    # Like a consumer that starts from the latest offset, these skip what they missed.
    def inbox_at_end(log: EventLog, last: Batch, last_ms: int) -> Inbox:
        ends = {p: (end, 0) for p, end in log.ends("feedback")[0].items()}
        return Inbox(log, Batch(positions=ends), 0)

    def reader_at_end(log: EventLog, cursor: Cursor) -> JournalReader:
        return JournalReader(log, Cursor(journal_end(log), parent=None))

    if "de-duplication" in safeguards:
        mock.patch.object(join_cache.JoinCache, "mark", lambda *arguments: None).start()
    if "recovery" in safeguards:
        mock.patch.object(ingestor, "Inbox", inbox_at_end).start()
        mock.patch.object(parameter_server, "JournalReader", reader_at_end).start()
