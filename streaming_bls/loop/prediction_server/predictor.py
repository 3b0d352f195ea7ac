"""Turning requests into decisions, with a prediction server's copy of the policy."""

import os
import random
import time
from collections.abc import Sequence
from functools import partial
from itertools import chain

from streaming_bls.encoders.encoder import in_parts
from streaming_bls.errors import EventError
from streaming_bls.events.decision import Decision
from streaming_bls.events.prediction import Request
from streaming_bls.loop.prediction_server.lanes import in_lane
from streaming_bls.loop.prediction_server.replica import Replica
from streaming_bls.protocols import Predicting
from streaming_bls.weights.random import Random, new_random

_ID_RANDOM_BYTES = 8
_QUICK_BYTES = 16 * 1024
_QUICK_BYTES_TO_ENCODE = 512

Decided = list[Decision | EventError]
# Who decides what, and whether it explores.
_Group = tuple[Predicting, list[Decision], Random | None]


class Predictor:
    """Reads `replica` and never changes it.

    A share of what is logged goes to the control group. As many witnesses get the live policy's
    best output, so that the guard can judge even a learner that explores on every sentence.
    """

    def __init__(self, replica: Replica, control_share: float, *seeds: int) -> None:
        self.replica = replica
        self._control_share = control_share
        self._random = new_random(*seeds)
        self._draw_lot = random.Random(int(self._random[0])).random

    @property
    def learner(self) -> Predicting:
        assert self.replica.learner is not None, "a server listens only once it has a policy"
        return self.replica.learner

    def is_slow(self, sizes: Sequence[int]) -> bool:
        """Whether requests of so many bytes could hold up those of other callers."""
        if self.learner.encoder and self.learner.encoder.is_slow:
            return sum(sizes) > _QUICK_BYTES_TO_ENCODE
        return max(sizes) > _QUICK_BYTES or self.learner.task.is_slow

    async def decide_in_thread(self, requests: Sequence[Request], size: int) -> Decided:
        """Deltas go on arriving meanwhile, so it may read some weights of a later version."""
        own = Predictor(self.replica, self._control_share)  # Threads share no random generator.
        return await in_lane(size, partial(own.decide, requests))

    def decide(self, requests: Sequence[Request]) -> Decided:
        """A decision for each request, or the reason why there is none."""
        results, groups = self._read(requests)
        return _with_failures(results, [_decide(*group) for group in groups])

    async def decide_aside(self, requests: Sequence[Request]) -> Decided:
        """Like `decide`, but an encoder works in a thread while the event loop serves others."""
        results, groups = self._read(requests)
        return _with_failures(results, [await _decide_encoded(*group) for group in groups])

    def _read(self, requests: Sequence[Request]) -> tuple[Decided, list[_Group]]:
        learner, trusted, version = self.learner, self.replica.trusted, self.replica.held.version
        live: list[Decision] = []
        calm: list[Decision] = []
        control: list[Decision] = []
        witnesses: list[Decision] = []
        threshold = self.replica.held.threshold
        share = 0.0 if trusted is None or self.replica.held.holding else self._control_share
        for request in requests if threshold is not None else ():
            if request.threshold is request.shown is None:
                request.threshold = threshold
        named = zip(requests, new_ids(len(requests)), strict=True)
        results = learner.read_all(requests, [it.id or new_id for it, new_id in named], version)
        for request, decision in zip(requests, results, strict=True):
            if isinstance(decision, EventError):
                continue
            if request.learn is False:
                calm.append(decision)
            elif not share or decision.own is not None or (lot := self._draw_lot()) >= 2 * share:
                live.append(decision)
            elif lot < share:
                decision.control = True
                control.append(decision)
            else:
                witnesses.append(decision)
        if learner.feedback_kinds[0] == "pairs":
            live += control + witnesses  # They too need the second output of a pair.
        groups = [(learner, live, self._random), (learner, calm + witnesses, None)]
        return results, groups if trusted is None else [*groups, (trusted, control, None)]


def new_ids(count: int) -> list[str]:
    """Ids that cannot be guessed, and that sort by time, so that the join's index only appends."""
    now = f"{time.time_ns() // 1_000_000:011x}"
    digits, width = os.urandom(count * _ID_RANDOM_BYTES).hex(), 2 * _ID_RANDOM_BYTES
    return [now + digits[start : start + width] for start in range(0, len(digits), width)]


def _with_failures(results: Decided, failures: list[dict[int, EventError]]) -> Decided:
    failed = {identity: error for each in failures for identity, error in each.items()}
    return [failed.get(id(result), result) for result in results] if failed else results


async def _decide_encoded(
    learner: Predicting, decisions: list[Decision], random: Random | None
) -> dict[int, EventError]:
    if not (learner.encoder and learner.encoder.is_slow and decisions):
        return _decide(learner, decisions, random)
    failed: dict[int, EventError] = {}
    read = [learner.task.sentences_of(each.input) for each in decisions]
    for part in in_parts([[*chain.from_iterable(each)] for each in read]):
        sentences = [*chain.from_iterable(read[part])]
        encoded = await in_lane(0, partial(learner.encoder.encode, sentences))
        # Other requests may have pushed these out of the cache meanwhile.
        learner.encoder.remember(sentences, encoded)
        failed |= _decide(learner, decisions[part], random)
    return failed


def _decide(
    learner: Predicting, decisions: list[Decision], random: Random | None
) -> dict[int, EventError]:
    """Decide all at once. The decisions that the policy refuses are given by their identity."""
    try:
        learner.decide(decisions, random)
    except EventError as error:
        if len(decisions) == 1:
            return {id(decisions[0]): error}
        half = len(decisions) // 2
        return _decide(learner, decisions[:half], random) | _decide(
            learner, decisions[half:], random
        )
    return {}
